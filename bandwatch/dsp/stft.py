"""A block's short-time Fourier transforms: a long one for frequency, and a short one for time."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.spectra import column_sums, power_of

LONG_FRAMES_PER_BLOCK = 72  # side by side: 293 Hz bins at 2.4 MS/s, and 188 Hz at 192 kS/s
MIN_LONG_BINS = 128
MAX_SHORT_BINS = 128  # 6.4 microseconds at 20 MS/s
_MIN_RATIO = 8  # of the two resolutions, or the second would show nothing new
HANN_POWER, HANN_NOISE_BINS = 3 / 8, 1.5


class Box(NamedTuple):
    """Samples [start, stop) of a block, and columns [low, high) of its long spectrogram."""

    start: int
    stop: int
    low: int
    high: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def width(self) -> int:
        return self.high - self.low


@dataclass(frozen=True)
class Spectrogram:
    """Power spectral density: noise of power p reads p in every cell, at either resolution."""

    power: Floats  # (rows, bins)
    hop: int  # samples a row
    lead: int  # row r stands for the samples from r * hop - lead
    span: int  # columns of the long spectrogram in each of these

    def rows(self, box: Box) -> slice:
        first = min((box.start + self.lead) // self.hop, len(self.power) - 1)
        return slice(first, min(-(-(box.stop + self.lead) // self.hop), len(self.power)))

    def columns(self, box: Box) -> slice:
        return slice(box.low // self.span, -(-box.high // self.span))

    def cells(self, box: Box) -> Floats:
        return self.power[self.rows(box), self.columns(box)]

    def box(self, rows: slice, columns: slice, within: Box) -> Box:
        """The part of `within` that those cells cover."""
        is_last = rows.stop >= len(self.power)
        return Box(
            max(rows.start * self.hop - self.lead, within.start),
            within.stop if is_last else min(rows.stop * self.hop - self.lead, within.stop),
            max(columns.start * self.span, within.low),
            min(columns.stop * self.span, within.high),
        )


@dataclass(frozen=True)
class Stft:
    """Frequency is a circle. The spectrograms open it at `first_bin`, a quiet place, so that a
    signal that straddles the band's edge stays in one piece."""

    frames: Samples  # (rows, bins) in FFT order: Hann, half overlapped, frame r centred on r * hop
    long: Spectrogram
    short: Spectrogram
    first_bin: int
    sample_count: int

    @property
    def bins(self) -> int:
        return int(self.frames.shape[1])

    @property
    def whole(self) -> Box:
        return Box(0, self.sample_count, 0, self.bins)

    def frequency(self, column: Array | float) -> Array:
        """In cycles a sample, from -0.5 to 0.5."""
        return np.asarray(((column + self.first_bin) / self.bins + 0.5) % 1 - 0.5)


def stft(samples: Samples) -> Stft:
    count = len(samples)
    bins = max(1 << round(math.log2(count / LONG_FRAMES_PER_BLOCK)), MIN_LONG_BINS)
    hop, short_bins = bins // 2, min(bins // _MIN_RATIO, MAX_SHORT_BINS)
    padded = np.zeros((-(-count // hop) + 2) * hop, np.complex64)
    padded[hop : hop + count] = samples
    frames = _spectra(sliding_window_view(padded, bins)[::hop], _window(bins))
    long = power_of(frames)
    # The frames that hang over the block's ends would show its cut edges as clicks.
    last = count // hop - 1
    long[0], long[last + 1 :] = long[1], long[last]

    # Half a short bin of shift lines each short bin up with a run of long ones.
    span = bins // short_bins
    shift = np.exp(-1j * np.pi * (span - 1) / bins * np.arange(short_bins)).astype(np.complex64)
    stretches = samples[: count // short_bins * short_bins].reshape(-1, short_bins)
    short = power_of(_spectra(stretches, _window(short_bins) * shift))
    first = _quiet_column(column_sums(short))
    return Stft(
        frames,
        Spectrogram(np.roll(long, -first * span, axis=1), hop, hop // 2, 1),
        Spectrogram(np.roll(short, -first, axis=1), short_bins, 0, span),
        first * span,
        count,
    )


@cache
def _window(length: int) -> Floats:
    """Hann, at unit energy."""
    return (np.hanning(length + 1)[:-1] / math.sqrt(HANN_POWER * length)).astype(np.float32)


def _spectra(frames: Samples, window: Array) -> Samples:
    return np.asarray(scipy.fft.fft(frames * window, overwrite_x=True))


def _quiet_column(spectrum: Floats) -> int:
    """The band's edge, unless a signal lies across it."""
    edge, smooth = len(spectrum) // 2, spectrum + np.roll(spectrum, 1)
    return edge if smooth[edge] <= 2 * smooth.min() else int(smooth.argmin())
