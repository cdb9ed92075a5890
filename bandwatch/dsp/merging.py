"""Make one box of those that, by where they lie and how strong they are, show one signal."""

from dataclasses import dataclass, replace

import numpy as np

from bandwatch.arrays import Floats
from bandwatch.dsp.spectra import occupied_band, order_statistic
from bandwatch.dsp.spectrogram import Box, Spectrogram

_SCRAP = 0.06  # of the whole's energy
_SCRAP_REACH = 0.35  # of the whole's width
_NOTCH = 0.09  # of two parts' widths together: less than the guard band between two signals
_TONE_BINS, _LASTING_ROWS = 5, 10


@dataclass(frozen=True)
class _Part:
    box: Box
    core: Box  # the columns that hold nearly all of its power
    level: float  # its power in a typical row

    @property
    def energy(self) -> float:
        return self.level * self.box.length

    def is_scrap_of(self, whole: "_Part") -> bool:
        """A bit of its sidebands or skirts, or a faint line that runs through it."""
        gap = -whole.box.shared_columns(self.box)
        if whole.box.shared_rows(self.box) < self.box.length - 2:
            is_cut_off = whole.box.shared_rows(self.box) >= -3 and gap <= -0.7 * self.core.width
            return (is_cut_off or self._overlaps(whole)) and self.level < _SCRAP * whole.level
        if gap >= 0 and _LASTING_ROWS <= self.box.length < 0.85 * whole.box.length:
            return False  # a neighbour, which keeps its own time
        reach = max(_SCRAP_REACH * whole.core.width, 3 * (self.energy < _SCRAP / 2 * whole.energy))
        is_small = self.box.width < 0.7 * whole.box.width and self.energy < _SCRAP * whole.energy
        return is_small and gap < reach

    def joins(self, other: "_Part") -> bool:
        a, b = self.core, other.core
        if -self.box.shared_columns(other.box) > _NOTCH * (a.width + b.width):
            return False
        is_during = a.shared_rows(b) >= 0.8 * min(a.length, b.length)
        gap = -a.shared_columns(b)
        is_notch = gap < _NOTCH * (a.width + b.width) and min(a.width, b.width) >= 4
        is_split = is_during and (
            is_notch or (gap <= 3 and self.box.shared_columns(other.box) >= 0)
        )
        return is_split or self._overlaps(other) or self._opens(other) or other._opens(self)

    def _overlaps(self, other: "_Part") -> bool:
        return max(self.core.share_within(other.core), other.core.share_within(self.core)) > 0.3

    def _opens(self, other: "_Part") -> bool:
        """The start of the same transmission, such as the plain tone before its data."""
        is_just_before = -4 <= other.box.start - self.box.stop <= 3
        is_within = other.box.shared_columns(self.core) >= self.core.width - 2
        is_alike = self.core.width <= _TONE_BINS or self.core.width > 0.7 * other.core.width
        return is_just_before and is_within and is_alike and 0.2 < self.level / other.level < 5


def merge_boxes(view: Spectrogram, floor: Floats, boxes: list[Box]) -> list[Box]:
    """Each box takes in the weaker ones that are its parts. The strongest comes first."""

    def measured(box: Box) -> _Part:
        course = view.course(box) - floor[box.columns].sum()
        spectrum = view.spectrum(box) - floor[box.columns] * box.length
        low, high = occupied_band(np.maximum(spectrum, np.float32(1e-30)), 0.99)
        # Another signal that crosses the box for a while must not count as its own power. Sparse
        # pulses, which are off in most rows, must.
        mean = float(course.sum()) / box.length
        level = min(mean, max(3 * float(order_statistic(course, 0.75)), mean / 10))
        return _Part(box, replace(box, low=box.low + low, high=box.low + high), level)

    parts = [part for part in map(measured, boxes) if part.level > 0]
    parts.sort(key=lambda part: -part.energy)
    wholes = []
    while parts:
        whole = parts.pop(0)
        while True:
            parts = [part for part in parts if not part.is_scrap_of(whole)]
            if (own := next(filter(whole.joins, parts), None)) is None:
                break
            parts.remove(own)
            whole = measured(whole.box | own.box)
        wholes.append(whole.box)
    return wholes
