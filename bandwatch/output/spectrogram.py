"""A spectrogram of fixed size, built block by block from a recording of any length."""

import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.blocks import Stream
from bandwatch.errors import BandwatchError

MAX_COLUMNS = 2048
_MIN_BINS, _MAX_BINS = 64, 512


class Spectrogram:
    """Each column is a mean of spectra. When the columns run out, neighbours merge."""

    def __init__(self, sample_count: int | None) -> None:
        # A short recording gets about as many bins as columns.
        bins = 1 << (sample_count or 2**30).bit_length() // 2
        self._bins = min(max(bins // 2, _MIN_BINS), _MAX_BINS)
        self._window = np.hanning(self._bins + 2)[1:-1].astype(np.float32)
        self._window /= self._window.sum()
        self._power = np.zeros((MAX_COLUMNS, self._bins))
        self._counts = np.zeros(MAX_COLUMNS)
        self._column_samples = self._bins
        self.sample_count = 0
        self.rate_hz = 0.0
        self.centers_hz: set[float | None] = set()

    def add(self, stream: Stream, samples: Samples) -> None:
        """Append samples: (n,)."""
        if self.rate_hz not in (0, stream.rate_hz):
            raise BandwatchError("one plot cannot show two sample rates; unpack the archive")
        self.rate_hz = stream.rate_hz
        self.centers_hz.add(stream.center_hz)
        first = self.sample_count
        self.sample_count += len(samples)
        while self.sample_count > MAX_COLUMNS * self._column_samples:
            self._merge_columns()
        frames = np.pad(samples, (0, -len(samples) % self._bins)).reshape(-1, self._bins)
        power = np.square(np.abs(np.fft.fft(frames * self._window)), dtype=np.float64)
        columns = (first + self._bins * np.arange(len(frames))) // self._column_samples
        columns, starts, counts = np.unique(columns, return_index=True, return_counts=True)
        self._power[columns] += np.add.reduceat(power, starts)
        self._counts[columns] += counts

    def _merge_columns(self) -> None:
        for totals in (self._power, self._counts):
            totals[: MAX_COLUMNS // 2] = totals[0::2] + totals[1::2]
            totals[MAX_COLUMNS // 2 :] = 0
        self._column_samples *= 2

    @property
    def column_s(self) -> float:
        return self._column_samples / self.rate_hz

    def levels_dbfs(self) -> Array:
        """(bins, columns), from the lowest frequency up. A full-scale tone reads 0."""
        used = np.flatnonzero(self._counts)[-1] + 1
        mean = self._power[:used] / np.maximum(self._counts[:used, None], 1)
        levels: Array = 10 * np.log10(np.fft.fftshift(mean, axes=1).T + 1e-30)
        return levels.astype(np.float32)
