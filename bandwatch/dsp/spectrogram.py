"""One short-time Fourier transform of a block, which both the search and the channeliser use."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import TypeVar

import numpy as np

from bandwatch.arrays import Array, Floats, Samples, aligned_copy, aligned_empty
from bandwatch.dsp.sliding import sliding_means, wrapped
from bandwatch.dsp.spectra import column_sums, order_statistic, row_sums
from bandwatch.dsp.stft_kernel import FRAMES_PER_ROW, Transform

MIN_BINS, MAX_BINS = 128, 2048
_HOPS_PER_BLOCK = 576
_DC_STRETCHES = 64
HANN_NOISE_BINS, HANN_POWER = 1.5, 3 / 8

Column = TypeVar("Column", int, Array)


@dataclass(frozen=True)
class Box:
    """Rows [start, stop) and columns [low, high) of a spectrogram."""

    start: int
    stop: int
    low: int
    high: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def columns(self) -> slice:
        return slice(self.low, self.high)

    @property
    def width(self) -> int:
        return self.high - self.low

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def area(self) -> int:
        return self.length * self.width

    def shared_rows(self, other: "Box") -> int:
        return min(self.stop, other.stop) - max(self.start, other.start)

    def shared_columns(self, other: "Box") -> int:
        """Negative for the gap between boxes that share none."""
        return min(self.high, other.high) - max(self.low, other.low)

    def share_within(self, other: "Box") -> float:
        return max(self.shared_rows(other), 0) * max(self.shared_columns(other), 0) / self.area

    def __or__(self, other: "Box") -> "Box":
        return Box(
            min(self.start, other.start),
            max(self.stop, other.stop),
            min(self.low, other.low),
            max(self.high, other.high),
        )


@dataclass(frozen=True)
class Spectrogram:
    """Hann frames overlap by half; frame t is centred on sample t * hop.

    Frequency is a circle. `power` opens it at `first_bin`, a quiet place, so that a signal that
    straddles the band's edge stays in one piece.
    """

    frames: Samples  # (rows * FRAMES_PER_ROW, bins), from the lowest frequency up
    power: Floats  # (rows, bins); a row sums to the mean power of its samples
    first_bin: int
    sample_count: int
    clipped_share: float  # of I and Q
    _courses: dict[Box, Floats] = field(default_factory=dict)

    @cached_property
    def bins(self) -> int:
        return int(self.power.shape[1])

    @property
    def is_clipped(self) -> bool:
        return self.clipped_share > 0

    @property
    def hop(self) -> int:
        return self.bins // 2

    def place(self, column: Column) -> Column:
        """Where a column of `power` lies in `frames`."""
        placed: Column = (column + self.first_bin - self.hop) % self.bins
        return placed

    def columns(self, frames: slice, low: int, count: int) -> Samples:
        """Those frames' values in `count` columns from `low`, which may wrap around."""
        first = self.place(low)
        chosen = self.frames[frames]
        if first + count <= self.bins:
            return chosen[:, first : first + count]
        return np.concatenate([chosen[:, first:], chosen[:, : first + count - self.bins]], axis=1)

    def course(self, box: Box) -> Floats:
        """The power in each of the box's rows."""
        if (course := self._courses.get(box)) is None:
            course = self._courses[box] = row_sums(self.power[box.rows, box.columns])
        return course

    def spectrum(self, box: Box) -> Floats:
        """The energy in each of the box's columns."""
        return column_sums(self.power[box.rows, box.columns])

    def energy(self, box: Box) -> float:
        return float(self.course(box).sum())

    def frequency(self, column: float) -> float:
        """In cycles a sample, from -0.5 to 0.5."""
        return ((column + self.first_bin) / self.bins + 0.5) % 1 - 0.5


def spectrogram(components: Array, full_scale: float, transform: Transform) -> Spectrogram:
    """Transform a block's I, Q, I, Q ..., integers or float32, less their DC offset."""
    count = len(components) // 2
    bins = min(max(1 << round(math.log2(2 * count / _HOPS_PER_BLOCK)), MIN_BINS), MAX_BINS)
    frames, power = _frames_and_power(components, full_scale, bins, transform)
    turn = _quiet_column(column_sums(power))
    opened = np.roll(power, -turn, axis=1) if turn else power
    return Spectrogram(frames, opened, bins // 2 + turn, count, _clipped_share(components))


def _frames_and_power(
    components: Array, full_scale: float, bins: int, transform: Transform
) -> tuple[Samples, Floats]:
    count, hop, offset = len(components) // 2, bins // 2, _dc_offset(components, bins)
    span = FRAMES_PER_ROW * hop
    rows = -(-count // span)
    frames = aligned_empty((rows, FRAMES_PER_ROW, bins), np.complex64)
    power = aligned_empty((rows, bins), np.float32)
    inner = slice(1, max((count - hop) // span, 1))  # the rows that keep clear of the block's ends
    windows = _windows(bins, full_scale, hop, span + 2 * hop)
    transform(components[2 * (span - hop) :], offset, windows, frames[inner], power[inner])
    for row in 0, *range(inner.stop, rows):
        first, own = row * span - hop, slice(row, row + 1)
        inside = components[2 * max(first, 0) : 2 * (first + span + hop)]
        stretch = np.zeros(2 * (span + hop), components.dtype)
        stretch[2 * max(-first, 0) :][: len(inside)] = inside
        windows = _windows(bins, full_scale, min(first, hop), count - first)
        transform(stretch, offset, windows, frames[own], power[own])
    return frames.reshape(-1, bins), power


@cache
def hann(length: int) -> Floats:
    return np.hanning(length + 1)[:-1].astype(np.float32)


@lru_cache(maxsize=32)
def _windows(bins: int, full_scale: float, before: int, left: int) -> Floats:
    """For the I and Q of a row's frames, with so many samples of the block `before` and `left`.

    They soften the block's own ends, which would otherwise click across the whole band. Their
    alternating signs put the negative frequencies first.
    """
    hop = bins // 2
    places = np.add.outer(hop * np.arange(FRAMES_PER_ROW), np.arange(bins))
    fade_in, fade_out = (hann(bins)[n.clip(0, hop)] for n in (before + places, left - 1 - places))
    gains = np.resize([1, -1], bins) / (bins * full_scale * math.sqrt(HANN_POWER))
    return aligned_copy((hann(bins) * gains * fade_in * fade_out).repeat(2, axis=1), np.float32)


def _dc_offset(components: Array, length: int) -> np.complex64:
    """The median of short averages: unlike the mean, it ignores a burst that is tuned to 0 Hz."""
    stretches = components[: len(components) // (2 * length) * 2 * length].reshape(-1, 2 * length)
    some = stretches[:: max(len(stretches) // _DC_STRETCHES, 1)].astype(np.float32)
    means = some.view(np.complex64) @ (hann(length) * np.complex64(2 / length))
    median = complex(*order_statistic(np.stack([means.real, means.imag]), 0.5))
    # An offset never switches off. What does is a keyed carrier, tuned exactly.
    is_off, is_on = (np.abs(means - level) < 0.4 * abs(median) for level in (0, median))
    if is_off.mean() > 0.04 and (is_off | is_on).mean() > 0.85:
        # A burst that clips squashes the offset too, but it does not leave the stretch quieter.
        loudness = np.vecdot(some, some)
        if loudness[is_off].mean() < order_statistic(loudness, 0.5):
            return np.complex64(0)
    return np.complex64(median)


def _clipped_share(components: Array) -> float:
    """Going by the upper limit. It is 0 for as few as could meet their peak by chance."""
    some = components[:: len(components) // 4096 | 1]
    at_top = int(np.count_nonzero(some == some.max()))
    return 2 * at_top / len(some) if at_top > len(some) // 200 + 2 else 0


def _quiet_column(spectrum: Floats) -> int:
    """The band's edge, unless a signal lies across it."""
    width = len(spectrum) // 16
    smooth = sliding_means(wrapped(spectrum, width - 1), width)
    return 0 if smooth[0] <= 2 * smooth.min() else int(smooth.argmin())
