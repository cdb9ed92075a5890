"""One short-time Fourier transform of a block, which both the search and the channeliser use."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.spectra import order_statistic

FRAMES_PER_ROW = 4
MIN_BINS, MAX_BINS = 64, 2048
_HOPS_PER_BLOCK = 576
_CACHED_SAMPLES = 2**15
HANN_NOISE_BINS = 1.5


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

    frames: Samples  # (rows * FRAMES_PER_ROW, bins), in FFT order
    power: Floats  # (rows, bins); a row sums to the mean power of its samples
    first_bin: int
    sample_count: int

    @property
    def bins(self) -> int:
        return int(self.power.shape[1])

    @property
    def hop(self) -> int:
        return self.bins // 2

    def columns(self, frames: slice, low: int, count: int) -> Samples:
        """Those frames' values in `count` columns from `low`, which may wrap around."""
        first = (self.first_bin + low) % self.bins
        chosen = self.frames[frames]
        if first + count <= self.bins:
            return chosen[:, first : first + count]
        return np.concatenate([chosen[:, first:], chosen[:, : first + count - self.bins]], axis=1)

    def energy(self, box: Box) -> float:
        return float(self.power[box.rows, box.columns].sum())

    def frequency(self, column: float) -> float:
        """In cycles a sample, from -0.5 to 0.5."""
        return ((column + self.first_bin) / self.bins + 0.5) % 1 - 0.5


def spectrogram(components: Array, full_scale: float) -> Spectrogram:
    """Transform a block's I, Q, I, Q ..., of any number type, less their DC offset."""
    count = len(components) // 2
    bins = min(max(1 << round(math.log2(2 * count / _HOPS_PER_BLOCK)), MIN_BINS), MAX_BINS)
    hop = bins // 2
    rows = -(-count // (hop * FRAMES_PER_ROW))
    padded = np.empty((rows * FRAMES_PER_ROW + 1) * hop, np.complex64)
    padded[:hop] = padded[hop + count :] = 0
    samples = padded[hop : hop + count]
    samples.view(np.float32)[:] = components
    samples -= _dc_offset(samples, bins)
    _fade(samples, hop)
    window = _hann(bins) * np.float32(1 / (full_scale * bins * np.sqrt(3 / 8)))
    window = window.repeat(2)
    overlapped = np.lib.stride_tricks.sliding_window_view(padded.view(np.float32), 2 * bins)[::bins]
    frames = np.empty((rows * FRAMES_PER_ROW, bins), np.complex64)
    power = np.empty((rows, bins), np.float32)
    step = max(_CACHED_SAMPLES // (bins * FRAMES_PER_ROW), 1)
    for row in range(0, rows, step):  # a little at a time, to stay in the processor's cache
        part = slice(row * FRAMES_PER_ROW, (row + step) * FRAMES_PER_ROW)
        np.multiply(overlapped[part], window, out=frames[part].view(np.float32))
        frames[part] = scipy.fft.fft(frames[part], overwrite_x=True)
        parts = frames[part].view(np.float32).reshape(-1, FRAMES_PER_ROW, 2 * bins)
        squares = np.einsum("rfb,rfb->rb", parts, parts)
        np.add(squares[:, ::2], squares[:, 1::2], out=power[row : row + step])
    power *= np.float32(1 / FRAMES_PER_ROW)
    first_bin = _quiet_bin(power.mean(axis=0))
    return Spectrogram(frames, np.roll(power, -first_bin, axis=1), first_bin, count)


@cache
def _hann(length: int) -> Floats:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def _fade(samples: Samples, length: int) -> None:
    """Soften the block's own ends, which would otherwise click across the whole band."""
    length = min(length, len(samples) // 2)
    ramp = np.sin(np.linspace(0, np.pi / 2, length, dtype=np.float32)) ** 2
    samples[:length] *= ramp
    samples[len(samples) - length :] *= ramp[::-1]


def _dc_offset(samples: Samples, length: int) -> np.complex64:
    """The median of short averages: unlike the mean, it ignores a burst that is tuned to 0 Hz."""
    stretches = samples[: len(samples) // length * length].reshape(-1, length)
    means = stretches[::2] @ (_hann(length) * np.complex64(2 / length))
    median = complex(*order_statistic(np.stack([means.real, means.imag]), 0.5))
    # An offset never switches off. What does is a keyed carrier, tuned exactly.
    is_off, is_on = (np.abs(means - level) < 0.4 * abs(median) for level in (0, median))
    is_keyed = is_off.mean() > 0.04 and (is_off | is_on).mean() > 0.85
    return np.complex64(0 if is_keyed else median)


def _quiet_bin(spectrum: Floats) -> int:
    """The band's edge, unless a signal lies across it."""
    smooth = uniform_filter1d(spectrum.astype(np.float64), len(spectrum) // 16, mode="wrap")
    edge = len(spectrum) // 2
    return edge if smooth[edge] <= 2 * smooth.min() else int(smooth.argmin())
