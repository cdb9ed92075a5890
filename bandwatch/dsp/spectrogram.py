"""One short-time Fourier transform of a block, which both the search and the channeliser use."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.fourier import fft
from bandwatch.dsp.sliding import sliding_means, wrapped
from bandwatch.dsp.spectra import column_sums, order_statistic, row_sums

FRAMES_PER_ROW = 4
MIN_BINS, MAX_BINS = 128, 2048
_HOPS_PER_BLOCK = 576
_CACHED_SAMPLES = 2**17
_DC_STRETCHES = 64
_ROW_WEIGHTS = np.full(FRAMES_PER_ROW, 1 / FRAMES_PER_ROW, np.float32)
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


def spectrogram(components: Array, full_scale: float) -> Spectrogram:
    """Transform a block's I, Q, I, Q ..., of any number type, less their DC offset."""
    count = len(components) // 2
    bins = min(max(1 << round(math.log2(2 * count / _HOPS_PER_BLOCK)), MIN_BINS), MAX_BINS)
    hop = bins // 2
    rows = -(-count // (hop * FRAMES_PER_ROW))
    offset = _dc_offset(components, bins)
    window = _window(bins, full_scale)
    frames = np.empty((rows * FRAMES_PER_ROW, bins), np.complex64)
    power = np.empty((rows, bins), np.float32)
    # A few rows at a time, to stay in the processor's cache.
    step = min(max(_CACHED_SAMPLES // (bins * FRAMES_PER_ROW), 1), rows)
    stretch = np.empty((step * FRAMES_PER_ROW + 1) * hop, np.complex64)
    overlapped = np.ndarray((step * FRAMES_PER_ROW, 2 * bins), np.float32, stretch, 0, (8 * hop, 4))
    windowed = np.empty((len(overlapped), 2 * bins), np.float32)
    for row in range(0, rows, step):
        part = frames[row * FRAMES_PER_ROW :][: step * FRAMES_PER_ROW]
        _load(stretch, components, (row * FRAMES_PER_ROW - 1) * hop, offset, hop)
        np.multiply(overlapped, window, out=windowed)
        fft(windowed[: len(part)].view(np.complex64), out=part)
        squares = np.square(part.view(np.float32), out=windowed[: len(part)])
        means = (_ROW_WEIGHTS @ squares.reshape(-1, FRAMES_PER_ROW, 2 * bins)).ravel()
        np.add(means[::2], means[1::2], out=power[row : row + step].ravel())
    turn = _quiet_column(column_sums(power))
    opened = np.roll(power, -turn, axis=1) if turn else power
    return Spectrogram(frames, opened, hop + turn, count, _clipped_share(components))


@cache
def hann(length: int) -> Floats:
    return np.hanning(length + 1)[:-1].astype(np.float32)


@cache
def _window(bins: int, full_scale: float) -> Floats:
    """For I and Q. Its alternating signs put the negative frequencies first."""
    signs = np.resize(np.array([1, -1], np.float32), bins)
    return np.repeat(hann(bins) * signs / (full_scale * math.sqrt(HANN_POWER)), 2)


def _load(stretch: Samples, components: Array, first: int, offset: np.complex64, fade: int) -> None:
    """Fill `stretch` from sample `first` on, less the offset. Beyond the block it is silent."""
    count, stop = len(components) // 2, first + len(stretch)
    stretch[: max(-first, 0)] = stretch[count - first :] = 0
    inside = stretch[max(-first, 0) : count - first]
    inside.view(np.float32)[:] = components[2 * max(first, 0) : 2 * stop]
    inside -= offset
    # Soften the block's own ends, which would otherwise click across the whole band.
    ramp = hann(2 * fade)[:fade]
    if first < 0:
        inside[:fade] *= ramp
    if stop > count - fade:
        tail = inside[max(count - fade - max(first, 0), 0) :]
        tail *= ramp[::-1][max(first - count + fade, 0) :][: len(tail)]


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
