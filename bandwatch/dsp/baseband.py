"""The channeliser: many boxes of one STFT, each filtered, moved to 0 Hz and decimated at once."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.fft

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.stft import HANN_POWER, Stft

NO_NOTCHES = np.empty((0, 5), np.int64)
_WIDTH_TO_EDGE = 10  # so that a filter passes little of the next channel
_MIN_EDGE_BINS = 2  # a sharper filter would ring for longer than a frame


@dataclass(frozen=True)
class Basebands:
    """Sample k of box i is `samples[origins[i] + k]`, at sample `k * steps[i]` of the block.

    Steps are powers of two, so any two boxes have samples at the same instants.
    """

    samples: Samples
    origins: Array
    steps: Array
    firsts: Array  # box i has the samples k from firsts[i] to lasts[i], exclusive
    lasts: Array
    centres: Array  # the frequency that was moved to 0, in cycles a sample of the block
    noise_widths: Array  # of the filters, in the same unit
    filters: list[tuple[Array, Floats]]  # each one's columns and their gains, in FFT order

    def __getitem__(self, box: int) -> Samples:
        origin = self.origins[box]
        return self.samples[origin + self.firsts[box] : origin + self.lasts[box]]

    def passed(self, box: int, spectrum: Floats) -> Array:
        """What the box's filter leaves of a spectrum (bins,), from -1/2 to 1/2 of its rate."""
        columns, gains = self.filters[box]
        return np.fft.fftshift(spectrum[columns] * gains**2)


def basebands(stft: Stft, boxes: Array, notches: Array = NO_NOTCHES) -> Basebands:
    """From boxes (n, 4). Each row of `notches` (m, 5) is a box's index, and a box to leave out."""
    starts, stops, lows, highs = boxes.T
    bins, hop, widths = stft.bins, stft.long.hop, highs - lows
    edges = np.minimum(np.maximum(widths // _WIDTH_TO_EDGE, _MIN_EDGE_BINS), (bins - widths) // 2)
    sizes = np.minimum(1 << np.ceil(np.log2(widths + 2 * edges + 2)).astype(np.int64), bins)
    middles = (lows + highs) // 4 * 2  # an odd bin would turn half a cycle every hop
    first_rows, last_rows = starts // hop, -(-stops // hop) + 1
    shapes = np.column_stack([lows - middles, highs - middles, edges, sizes]).tolist()
    filters = [
        ((_offsets(shape[-1]) + middle) % bins, _gains(*shape, shape[-1] == bins))
        for middle, shape in zip(middles.tolist(), shapes, strict=True)
    ]

    # Overlap-add leaves a spare row after each box, so each size is transformed in one call.
    halves, counts = sizes // 2, last_rows - first_rows
    order, places = np.argsort(sizes, kind="stable"), np.empty_like(sizes)
    places[order] = (counts * halves)[order].cumsum() - (counts * halves)[order]
    samples = np.empty((counts * halves).sum(), np.complex64)
    for size in np.unique(sizes).tolist():
        group, half = np.flatnonzero(sizes == size), size // 2
        spectra, done = np.zeros((counts[group].sum() + 1, size), np.complex64), 0
        for box, first, last in zip(group, first_rows[group], last_rows[group], strict=True):
            (columns, gains), own = filters[box], spectra[done : done + last - first]
            stft.frames[first:last].take(columns + stft.first_bin, axis=1, out=own, mode="wrap")
            own *= gains * np.float32(math.sqrt(HANN_POWER / bins))
            for _, start, stop, low, high in notches[notches[:, 0] == box].tolist():
                rows = slice(max(start // hop - first, 0), -(-stop // hop) + 1 - first)
                own[rows, (np.arange(low, high) - middles[box]) % size] = 0
            done += last - first
        frames = scipy.fft.ifft(spectra, norm="forward", overwrite_x=True)
        out = samples[places[group[0]] :][: done * half].reshape(done, half)
        np.add(frames[:-1, half:], frames[1:, :half], out=out)
    steps = bins // sizes
    return Basebands(
        samples,
        places - first_rows * halves,
        steps,
        starts // steps,
        -(-stops // steps),
        stft.frequency(middles),
        (widths + 2 * HANN_POWER * edges) / bins,
        filters,
    )


@lru_cache(maxsize=16)
def _offsets(size: int) -> Array:
    return np.fft.ifftshift(np.arange(size) - size // 2)


@lru_cache(maxsize=256)
def _gains(low: int, high: int, edge: int, size: int, wraps: bool) -> Floats:
    """1 from `low` to `high`, which count from the middle, and falling to 0 over `edge` more."""
    offsets = _offsets(size)
    offsets = (offsets - low + edge) % size + low - edge if wraps else offsets
    inside = np.minimum(offsets - low + edge + 1, high + edge - offsets) / (edge + 1)
    return np.asarray(np.sin(np.pi / 2 * inside.clip(0, 1)) ** 2, np.float32)
