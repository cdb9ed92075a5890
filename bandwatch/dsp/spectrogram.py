"""One short-time Fourier transform of a block, which both the search and the channeliser use."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from bandwatch.arrays import Floats, Samples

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

    def energy(self, box: Box) -> float:
        return float(self.power[box.rows, box.columns].sum(dtype=np.float64))

    def frequency(self, column: float) -> float:
        """In cycles a sample, from -0.5 to 0.5."""
        return ((column + self.first_bin) / self.bins + 0.5) % 1 - 0.5


def spectrogram(samples: Samples) -> Spectrogram:
    """Transform a block, less its DC offset."""
    bins = int(np.clip(2 ** round(np.log2(2 * len(samples) / _HOPS_PER_BLOCK)), MIN_BINS, MAX_BINS))
    hop = bins // 2
    rows = -(-len(samples) // (hop * FRAMES_PER_ROW))
    window = (np.hanning(bins + 1)[:-1] / (bins * np.sqrt(3 / 8))).astype(np.float32).repeat(2)
    padded = np.zeros((rows * FRAMES_PER_ROW + 1) * hop, np.complex64)
    np.subtract(samples, _dc_offset(samples, bins), out=padded[hop : hop + len(samples)])
    _fade(padded[hop : hop + len(samples)], hop)
    overlapped = np.lib.stride_tricks.sliding_window_view(padded.view(np.float32), 2 * bins)[::bins]
    frames = np.empty((rows * FRAMES_PER_ROW, bins), np.complex64)
    power = np.empty((rows, bins), np.float32)
    step = max(_CACHED_SAMPLES // (bins * FRAMES_PER_ROW), 1)
    for row in range(0, rows, step):
        part = slice(row * FRAMES_PER_ROW, (row + step) * FRAMES_PER_ROW)
        np.multiply(overlapped[part], window, out=frames[part].view(np.float32))
        frames[part] = scipy.fft.fft(frames[part], overwrite_x=True)
        parts = frames[part].view(np.float32).reshape(-1, FRAMES_PER_ROW, 2 * bins)
        squares = np.einsum("rfb,rfb->rb", parts, parts)
        np.add(squares[:, ::2], squares[:, 1::2], out=power[row : row + step])
    power *= np.float32(1 / FRAMES_PER_ROW)
    first_bin = _quiet_bin(power.mean(axis=0))
    return Spectrogram(frames, np.roll(power, -first_bin, axis=1), first_bin, len(samples))


def _fade(samples: Samples, length: int) -> None:
    """Soften the block's own ends, which would otherwise click across the whole band."""
    length = min(length, len(samples) // 2)
    ramp = np.sin(np.linspace(0, np.pi / 2, length, dtype=np.float32)) ** 2
    samples[:length] *= ramp
    samples[len(samples) - length :] *= ramp[::-1]


def _dc_offset(samples: Samples, length: int) -> np.complex64:
    """The median of short averages: unlike the mean, it ignores a burst that is tuned to 0 Hz."""
    length = min(length, len(samples))
    window = np.hanning(length + 2)[1:-1].astype(np.complex64)
    means = samples[: len(samples) // length * length].reshape(-1, length) @ (window / window.sum())
    return np.complex64(complex(np.median(means.real), np.median(means.imag)))


def _quiet_bin(spectrum: Floats) -> int:
    """The band's edge, unless a signal lies across it."""
    smooth = uniform_filter1d(spectrum.astype(np.float64), len(spectrum) // 16, mode="wrap")
    edge = len(spectrum) // 2
    return edge if smooth[edge] <= 2 * smooth.min() else int(smooth.argmin())
