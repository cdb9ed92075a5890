"""A band plan: it weighs a model's evidence by where each technology is allocated."""

import functools
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.errors import BandwatchError

FORMAT_VERSION = 1
SHIPPED_PLAN = Path(__file__).with_suffix(".toml")
PLAN_VARIABLE = "BANDWATCH_BAND_PLAN"
TECHNOLOGIES = ("WFM", "TETRA", "DVB", "RADAR", "LTE", "GSM", "DAB")
MAX_WEIGHT = 100  # more would let the plan overrule any evidence


class BandPlanError(BandwatchError):
    """A band plan that cannot be read."""


@dataclass(frozen=True)
class BandPlan:
    bands_hz: dict[str, Array]  # by label in upper case: (bands, 2)
    inside_weight: float
    outside_weight: float

    def placement(self, labels: Sequence[str], centers_hz: Array) -> Array:
        """(centres, labels): 1 inside a label's bands, -1 outside, and 0 if it has none."""
        placement = np.zeros((centers_hz.size, len(labels)), np.int8)
        for column, label in enumerate(labels):
            if (bands_hz := self.bands_hz.get(label.upper())) is not None:
                is_inside = (bands_hz[:, :1] <= centers_hz) & (centers_hz <= bands_hz[:, 1:])
                placement[:, column] = 2 * is_inside.any(axis=0) - 1
        return placement

    def weigh(self, probabilities: Floats, placement: Array) -> Floats:
        weights = np.array([1, self.inside_weight, self.outside_weight], np.float32)
        odds: Floats = probabilities * weights[placement]
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


def default_band_plan() -> BandPlan:
    return read_band_plan(Path(os.environ.get(PLAN_VARIABLE) or SHIPPED_PLAN))


@functools.cache
def read_band_plan(path: Path) -> BandPlan:
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BandPlanError(f"cannot read the band plan {path}: {error}") from None
    if fields.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise BandPlanError(f"{path}: this Bandwatch reads only format_version {FORMAT_VERSION}")
    inside, outside = fields.pop("inside_weight", 3), fields.pop("outside_weight", 0.12)
    bands = fields.pop("bands", None)
    if fields or not isinstance(bands, dict):
        raise BandPlanError(f"{path}: {next(iter(fields), 'bands')!r} is misplaced or missing")
    if not (_are_numbers([inside, outside]) and 1 / MAX_WEIGHT <= outside <= inside <= MAX_WEIGHT):
        raise BandPlanError(
            f"{path}: the weights must be from {1 / MAX_WEIGHT} to {MAX_WEIGHT}, inside the higher"
        )
    bands_hz: dict[str, Array] = {}
    for label, pairs in bands.items():
        if label.upper() not in TECHNOLOGIES:
            raise BandPlanError(f"{path}: {label!r} is none of {', '.join(TECHNOLOGIES)}")
        if label.upper() in bands_hz:
            raise BandPlanError(f"{path}: {label!r} is listed twice")
        if not isinstance(pairs, list) or not all(map(_is_band, pairs)):
            raise BandPlanError(f"{path}: write {label!r} in MHz, like [[87.5, 108], [174, 230]]")
        bands_hz[label.upper()] = np.reshape(pairs, (-1, 2)) * 1e6
    return BandPlan(bands_hz, inside, outside)


def _are_numbers(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, int | float) for value in values)


def _is_band(pair: list[float]) -> bool:
    return _are_numbers(pair) and len(pair) == 2 and 0 <= pair[0] < pair[1] <= 1e6
