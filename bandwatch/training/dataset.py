"""Labelled examples, split three ways, in the one form that training and evaluation take."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.framing import Framing
from bandwatch.errors import BandwatchError
from bandwatch.training.augmentation import Augmentation

MAX_CLASSES = 1000


class DataSetError(BandwatchError):
    """A data set that cannot be read or learned from."""


class Frames(Protocol):
    """An array (n, frames, length), in memory or on disk, read by ascending row numbers."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Array, /) -> Array: ...


@dataclass(frozen=True)
class DataSet:
    """An example is one ready-cut frame, or the frames and measures of one emission."""

    name: str
    labels: tuple[str, ...]
    families: tuple[str, ...]  # one for each label
    framing: Framing  # what the bundle will cut from raw air
    frames: Frames  # complex64; float32 where input_kind is "psd"
    targets: Array  # (n,) positions in `labels`
    snr_db: Floats  # (n,), NaN where unknown
    train: Array  # ascending rows
    validation: Array
    test: Array
    measures: Floats | None = None  # (n, m); with them an emission head is trained too
    augmentations: tuple[Augmentation, ...] = ()  # changes that keep every label true
    input_kind: str = "iq"
    front_end: int = 1  # the version that made its emissions; ready-cut frames need none

    def __post_init__(self) -> None:
        if len(self.labels) > MAX_CLASSES:
            raise DataSetError(f"{self.name} has {len(self.labels)} classes; at most {MAX_CLASSES}")

    def batches(self, rows: Array, max_samples: int = 2**15) -> Iterator[Array]:
        """Cut rows into runs that hold at most so many samples, or else one example."""
        size = max(max_samples // int(np.prod(self.frames.shape[1:])), 1)
        return (rows[start : start + size] for start in range(0, len(rows), size))


def thinned(rows: Array, limit: int) -> Array:
    """At most `limit` of the rows, evenly spread."""
    kept: Array = rows[np.linspace(0, len(rows) - 1, min(limit, len(rows))).astype(int)]
    return kept
