"""Group emissions that look like those of one transmitter.

A group is labelled as one, so it is better split in two than mixed.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.measures import BASIC_COUNT

# The first measures are of strength, width and length, which vary with range and block edges.
_SHAPE = slice(6, BASIC_COUNT)
_MAX_SHAPE_GAP = 0.16  # the mean difference of two shapes' measures, each of order 1
_MAX_WIDTH_OCTAVES = 0.6
_DRIFT = 30e-6  # of the frequency: cheap transmitters wander by more than their width


@dataclass(frozen=True)
class Look:
    """What is compared. Emissions of different kinds are never alike."""

    kind: tuple[object, ...]
    frequency_hz: float
    bandwidth_hz: float
    measures: Floats | None  # (measures,); sweeps and ready-cut frames have none
    sure_label: str | None  # two that the model is sure of, and names differently, are not alike


def similar_groups(looks: Sequence[Look], max_size: int) -> list[list[int]]:
    """Indices into `looks`, each once. A group's most typical member comes first."""
    kinds: dict[tuple[object, ...], int] = {}
    kind_of = [kinds.setdefault((*look.kind, look.measures is None), len(kinds)) for look in looks]
    rows = np.zeros((len(looks), 2 + _SHAPE.stop - _SHAPE.start))
    for row, look in zip(rows, looks, strict=True):
        row[:2] = look.frequency_hz, max(look.bandwidth_hz, 1e-3)
        if look.measures is not None:
            row[2:] = look.measures[_SHAPE]
    groups = []
    for kind in kinds.values():
        left = np.flatnonzero(np.equal(kind_of, kind))
        while len(left):
            members = _group_around_first(rows[left])
            members = members[_agree([looks[place].sure_label for place in left[members]])]
            members = members[:max_size]
            groups.append(left[members].tolist())
            left = np.delete(left, members)
    return groups


def _group_around_first(rows: Array) -> Array:
    """The first row may be an odd one, so the group is drawn around its neighbours' middle."""
    neighbours, _ = _near(rows, rows[0])
    members, gaps = _near(rows, np.median(rows[neighbours], axis=0))
    return members[np.argsort(gaps, kind="stable")] if len(members) else neighbours


def _agree(sure_labels: list[str | None]) -> list[bool]:
    votes = Counter(filter(None, sure_labels))
    return [label is None or label == votes.most_common(1)[0][0] for label in sure_labels]


def _near(rows: Array, middle: Array) -> tuple[Array, Array]:
    """The rows that are within every tolerance of `middle`, and how far off they are in all."""
    reach_hz = np.maximum(np.maximum(rows[:, 1], middle[1]) / 2, _DRIFT * abs(middle[0]))
    apart = np.abs(rows[:, 0] - middle[0]) / reach_hz
    unlike = np.abs(np.log2(rows[:, 1] / middle[1])) / _MAX_WIDTH_OCTAVES
    in_band = np.flatnonzero((apart <= 1) & (unlike <= 1))
    misshapen = np.abs(rows[in_band, 2:] - middle[2:]).mean(axis=1) / _MAX_SHAPE_GAP
    gaps = (apart + unlike)[in_band] + misshapen
    return in_band[misshapen <= 1], gaps[misshapen <= 1]
