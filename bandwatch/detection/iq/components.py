"""Connected components: boxes that each hold one signal, or a part of one, but never two.

Cutting too finely does no harm, since association joins the parts again.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage

from bandwatch.arrays import Array, Floats
from bandwatch.compiled import compiled
from bandwatch.detection.iq.cfar import TILE, cfar, independent_cells, threshold
from bandwatch.detection.iq.floor import LASTING_LEVEL, ON_TOP, Floor, quantiles_over_time
from bandwatch.dsp.spectra import column_sums, noise_quantile, occupied_band, runs
from bandwatch.dsp.stft import Box, Spectrogram, Stft

# CFAR windows, in rows and columns of tiles, from the narrow and long to the wide and brief.
_LONG_WINDOWS = [(1, 1), (2, 2), (8, 1), (1, 16), (4, 8), (2, 64)]
_SHORT_WINDOWS = [(1, 2), (1, 8), (4, 2), (1, 32)]
_LASTING_EDGE = 0.75  # of the lasting level, where a lasting signal ends
_FADING = 1.5  # a usual level that is further over the steady one is that of bursts
_OVER_WIDEBAND = 6.0  # fading ripples a wideband signal by less
_VALLEY = 4.0  # 6 dB on both sides parts two signals
_VALLEY_RATE = 0.005  # of noise, in one column, both for a peak and for a trough
_VALLEY_MARGIN, _MIN_TROUGH = 1.5, 0.03  # over that ripple; and its deepest trough
_SKIRT = 1e-3  # of a signal's peak, where its box ends
_BOX_SHARE = 0.998  # of its power, so that a stray column does not stretch the box
_EDGE_RATE = 1e-4  # the false-alarm rate when the edges of what CFAR has found are sought
_SMOOTHING_CELLS = 64  # the ripple of noise is then 0.5 dB, far less than a valley
_PAUSE_CELLS = 8  # the fewest in which a faint signal is told from a pause
_RESOLVED = 4  # cells across a box, for a spectrogram to show what is inside
_PAUSE_ROWS = 8  # of the long spectrogram: a longer pause always parts two bursts
_PAUSE_CYCLES = 30  # pause times bandwidth: the spaces of on-off keying are shorter
_ALIKE = 0.7  # the cosine of two bursts' spectra, above which they stay one train
_CUTS = 3  # how often a box is cut in time and then in frequency


@dataclass(frozen=True)
class _Layer:
    """A spectrogram, and what it would show without the signals that are sought."""

    cells: Spectrogram
    background: Floats  # (bins,)
    gain: Floats  # (rows,)
    windows: list[tuple[int, int]]

    def snr(self, box: Box) -> Floats:
        rows, columns = self.cells.rows(box), self.cells.columns(box)
        scaled = self.cells.power[rows, columns] / self.background[columns]
        return np.asarray(scaled / self.gain[rows, None] if self.gain.max() > 1 else scaled)

    @cached_property
    def mask(self) -> Array:
        return cfar(self.cells.power, self.background, self.gain, self.windows)

    def lit_rows(self, box: Box) -> Array:
        """In which of the box's rows CFAR has found anything."""
        rows, columns = self.cells.rows(box), self.cells.columns(box)
        tiles = self.mask[:, columns.start // TILE : -(-columns.stop // TILE)]
        return np.asarray(tiles[np.arange(rows.start, rows.stop) // TILE].any(axis=1))

    def components(self, whole: Box) -> list[Box]:
        # Grown by a tile in time, the pulses of one train touch.
        grown = self.mask.copy()
        grown[1:] |= self.mask[:-1]
        grown[:-1] |= self.mask[1:]
        found = ndimage.find_objects(ndimage.label(grown)[0]) if grown.any() else []
        return [self.cells.box(_in_cells(rows), _in_cells(band), whole) for rows, band in found]


def _in_cells(tiles: slice) -> slice:
    return slice(TILE * tiles.start, TILE * tiles.stop)


def find_components(stft: Stft, floor: Floor) -> Array:
    """Boxes (n, 4): the lasting signals against the floor, then the bursts against those."""
    boxes, background, is_lasting = [], floor.plateau.copy(), np.zeros(stft.bins, bool)
    search = _Search(stft, floor, floor.noise, np.zeros(1, np.float32))
    for box in [*_wideband(floor), *_lasting(stft, floor)]:
        if len(spans := search.bursts(box)) == 1:  # else it is busy rather than lasting
            boxes += spans
            is_lasting[max(box.low - 2, 0) : box.high + 2] = True
    # A lasting signal too faint to report must not flicker over the threshold either.
    faint = np.minimum(np.minimum(floor.usual, _FADING * floor.steady), LASTING_LEVEL * background)
    usual = np.where(is_lasting, np.maximum(floor.usual, floor.mean), faint)
    background = np.maximum(background, ndimage.uniform_filter1d(usual, 3))

    search = _Search(stft, floor, background, quantiles_over_time(stft.short.power)[0])
    bursts = search.long.components(stft.whole)
    for box in search.short.components(stft.whole):
        if is_lasting[box.low : box.high].mean() < 0.5 and not search.long.lit_rows(box).any():
            bursts.append(box)
    boxes += [part for box in bursts for part in search.cut(box, _CUTS)]
    return np.array(boxes, np.int64).reshape(-1, 4)


def _wideband(floor: Floor) -> list[Box]:
    """The floor's wideband signals, parted where a guard band dips under their plateau."""
    # Cut off at this height, what stands on a plateau makes no valleys in it.
    levels = ndimage.uniform_filter1d(floor.usual / floor.plateau, 2).clip(_SKIRT, ON_TOP)
    return [
        box._replace(low=box.low + low, high=box.low + high)
        for box in floor.wideband
        for low, high in pairwise([0, *_valleys(levels[box.low : box.high], _VALLEY), box.width])
    ]


def _lasting(stft: Stft, floor: Floor) -> list[Box]:
    """The peaks of the usual spectrum that the steady one has too."""
    limit = np.where(floor.plateau > floor.noise, _OVER_WIDEBAND, LASTING_LEVEL) * floor.plateau
    steady, usual = (ndimage.uniform_filter1d(s / limit, 3) for s in (floor.steady, floor.usual))
    snr, boxes = ndimage.uniform_filter1d(floor.usual / floor.plateau, 2), []
    for first, last in runs(usual > _LASTING_EDGE, 1):
        for low, high in _peaks(snr[first:last], len(stft.long.power), 1):
            if steady[first + low : first + high].max() > 1:
                boxes.append(Box(0, stft.sample_count, first + low, first + high))
    return boxes


class _Search:
    """Searches again inside a box, at whichever resolution suits its shape."""

    def __init__(self, stft: Stft, floor: Floor, background: Floats, steady: Floats) -> None:
        long, short = stft.long, stft.short
        pooled = background.reshape(-1, short.span).mean(axis=1)
        pooled = np.convolve(np.pad(pooled, 1, "wrap"), [1 / 6, 2 / 3, 1 / 6], "valid")  # Hann's
        rows = (np.arange(len(short.power)) * short.hop + long.lead) // long.hop
        self.long = _Layer(long, background, floor.gain, _LONG_WINDOWS)
        pooled = np.maximum(pooled, steady, dtype=np.float32)
        self.short = _Layer(short, pooled, floor.gain[rows], _SHORT_WINDOWS)

    def cut(self, box: Box, depth: int) -> list[Box]:
        parts = []
        for burst in self.bursts(box, by_cfar=True):
            bands = self._bands(burst)
            if (len(bands) == 1 and burst.width < 2 * bands[0].width) or depth == 1:
                parts += bands
            else:
                parts += [part for band in bands for part in self.cut(band, depth - 1)]
        return parts

    def bursts(self, box: Box, by_cfar: bool = False) -> list[Box]:
        """The box, cut at long pauses, and at short ones between bursts of unlike spectra.

        `by_cfar` also keeps the bursts that are too narrow to lift the power of the whole box.
        """
        layer = self.short if box.width >= _RESOLVED * self.short.cells.span else self.long
        cells, snr = layer.cells, layer.snr(box)
        # As a matched filter does, weigh each column by what it holds.
        spectrum = np.maximum(column_sums(snr) / len(snr) - 1, 1e-6)
        weights = np.minimum(spectrum, 1)
        weights /= weights.sum()
        columns = round(1 / float(weights @ weights))
        smoothing = math.ceil(_PAUSE_CELLS / independent_cells(1, columns))
        level = ndimage.uniform_filter1d(snr @ weights, smoothing)
        limit = max(threshold(smoothing, columns, _EDGE_RATE), _SKIRT * float(level.max()))
        if (mean := float(level.mean())) < limit and np.median(level) > (1 + mean) / 2:
            return [box]  # too faint to show its pauses
        bandwidth = spectrum.sum() / spectrum.max() / cells.power.shape[1]
        longest = _PAUSE_ROWS * self.long.cells.hop // cells.hop
        is_on = level > limit
        if by_cfar and layer is self.short:
            is_on |= layer.lit_rows(box)
        spans = runs(is_on, min(int(_PAUSE_CYCLES / bandwidth / cells.hop), longest))
        if not spans:
            return [box]
        starts, stops = np.array(spans).T
        if len(spans) > 1:
            sums = np.add.reduceat(np.pad(snr, ((0, 1), (0, 0))), np.ravel(spans))[::2]
            shapes = np.log(np.maximum(sums / (stops - starts)[:, None], 1)) + _SKIRT
            shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
            is_cut = np.vecdot(shapes[1:], shapes[:-1]) < _ALIKE
            is_cut |= starts[1:] - stops[:-1] > longest
            starts, stops = starts[np.r_[True, is_cut]], stops[np.r_[is_cut, True]]
        first, band = cells.rows(box).start, cells.columns(box)
        return [
            cells.box(slice(first + start, first + stop), band, box)
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
        ]

    def _bands(self, box: Box) -> list[Box]:
        """The box, cut at the valleys of its spectrum."""
        is_brief = box.length < _RESOLVED * self.long.cells.hop
        is_wide = box.width >= 2 * _RESOLVED * self.short.cells.span
        layer = self.short if is_brief and is_wide else self.long
        cells, snr = layer.cells, layer.snr(box)
        least = math.ceil(2 * _SMOOTHING_CELLS / len(snr))
        # A wide box has more chances of a false valley, and so is smoothed more.
        most = min(_RESOLVED * least, snr.shape[1] // (2 * _RESOLVED))
        smoothing = min(max(snr.shape[1] // _SMOOTHING_CELLS, least), most) | 1
        spectrum = ndimage.uniform_filter1d(column_sums(snr) / len(snr), smoothing)
        rows, first = cells.rows(box), cells.columns(box).start
        return [
            cells.box(rows, slice(first + low, first + high), box)
            for low, high in _peaks(spectrum, len(snr), smoothing)
        ]


def _peaks(snr: Floats, rows: int, columns: int) -> list[tuple[int, int]]:
    """The columns [low, high) of each peak of a spectrum, without its skirts.

    Each of its values is the mean of that many cells. With few, a valley must be deeper.
    """
    cells, limit, peaks = independent_cells(rows, columns), threshold(rows, columns, _EDGE_RATE), []
    trough = max(noise_quantile(cells, _VALLEY_RATE), _MIN_TROUGH)
    ripple = noise_quantile(cells, 1 - _VALLEY_RATE) / trough
    valleys = _valleys(np.maximum(snr, 1), max(_VALLEY, _VALLEY_MARGIN * ripple))
    for low, high in pairwise([0, *valleys, len(snr)]):
        part = snr[low:high]
        peak = float(part.max())
        is_own = part >= min(max(limit, _SKIRT * peak), (1 + peak) / 2, peak)
        first, last = occupied_band(np.abs(part - 1) * is_own + 1e-20, _BOX_SHARE)
        peaks.append((low + first, low + last))
    return peaks


@compiled
def _valleys(levels: Floats, depth: float) -> list[int]:
    """The lowest points that lie `depth` times under a peak on either side."""
    found, peak, lowest = [0][:0], levels[0], 0
    for place, level in enumerate(levels):
        if min(peak, level) >= depth * levels[lowest]:
            found.append(lowest)
            peak, lowest = level, place
        elif level > peak:
            peak, lowest = level, place
        elif level < levels[lowest]:
            lowest = place
    return found
