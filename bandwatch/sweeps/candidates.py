"""Candidates: every band of a spectrum that might be one emission.

No threshold above a floor survives gain steps, echoes that notch a signal down to the noise, and
neighbours a guard band apart. So the search pairs rising with falling edges at every scale, and
offers readings that overlap: a whole signal, its lobes, it and its neighbour. `choice` picks.
"""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.compiled import compiled
from bandwatch.sweeps.spectrum import Spectrum

MAX_WIDTH_HZ = 45e6
MIN_EDGE_DB, MIN_EDGE_SIGMAS = 1.2, 2.2
MIN_CONTRAST_DB, MIN_CONTRAST_SIGMAS = 2.5, 4.5
MAX_GAIN_STEP_DB = 10.0
MAX_SCALES_WIDE = 24  # a band is at most this many times as wide as its edges are sharp
READINGS_PER_EDGE = 3
# Channels that lie side by side with no gap that coarse bins can show.
RASTERS_HZ = (25e3, 200e3, 1.712e6, 5e6, 6e6, 7e6, 8e6, 10e6)
# Flat signals of standard widths: one clear edge is enough to propose them.
FLAT_WIDTHS_HZ = (1.536e6, 4.5e6, 5.71e6, 6.66e6, 7.61e6, 9e6, 13.5e6, 18e6)
MAX_CHANNELS_IN_A_ROW = 8
MIN_SPLIT_CONTRAST_DB, MIN_SHELF_DB = 4.0, 3.0
MAX_SPLIT_CHANNEL_BINS = 28
_NO_READING = 0.0, 0, 0.0, 0.0
_GRAIN = 0.07  # readings whose edges differ by less of their width than this are the same


@dataclass(frozen=True)
class Candidates:
    """Bands from bin `low` up to but not including bin `high`, in order of frequency."""

    low: Array
    high: Array
    salience: Array  # how well a band stands alone, in dB times decades of width; 0 if it does not

    def __len__(self) -> int:
        return self.low.size

    def __getitem__(self, rows: Array | slice) -> "Candidates":
        return Candidates(self.low[rows], self.high[rows], self.salience[rows])


def find_candidates(spectrum: Spectrum) -> Candidates:
    most_bins = max(int(MAX_WIDTH_HZ / spectrum.bin_hz), 1)
    flat_bins = np.rint(np.divide(FLAT_WIDTHS_HZ, spectrum.bin_hz)).astype(np.int64)
    bands = _search(spectrum.level_db, spectrum.noise_db, spectrum.is_seam, most_bins, flat_bins)
    bands = _distinct(bands)
    bands = _distinct(np.concatenate([bands, _channels(bands, spectrum.bin_hz)]))
    return Candidates(bands[:, 0].astype(np.int64), bands[:, 1].astype(np.int64), bands[:, 3])


def _distinct(bands: Array) -> Array:
    """Keep the most salient of each group of nearly equal rows (low, high, contrast, salience)."""
    bands = bands[np.argsort(-bands[:, 3], kind="stable")]
    octave = np.log2(bands[:, 1] - bands[:, 0]).astype(np.int64)
    low, high = (bands[:, :2].T / np.maximum(_GRAIN * 2.0**octave, 1)).astype(np.int64)
    kept = bands[np.unique((octave << 48) + (low << 24) + high, return_index=True)[1]]
    ordered: Array = kept[np.lexsort((kept[:, 1], kept[:, 0]))]
    return ordered


@compiled
def _channels(bands: Array, bin_hz: float) -> Array:
    """Split the bands that are as wide as a row of standard channels."""
    pieces = [(0.0, 0.0, 0.0, 0.0)]  # tells the compiler the type
    for low, high, contrast_db, _ in bands:
        for raster_hz in RASTERS_HZ:
            step = raster_hz / bin_hz
            count = round((high - low) / step)
            if (
                contrast_db >= MIN_SPLIT_CONTRAST_DB
                and 1.5 <= step <= MAX_SPLIT_CHANNEL_BINS
                and 2 <= count <= MAX_CHANNELS_IN_A_ROW
                and abs(high - low - count * step) <= max(1.0, 0.13 * step)
            ):
                first = (low + high - count * step) / 2
                for channel in range(count):
                    start = max(np.rint(first + channel * step), low)
                    end = min(np.rint(first + (channel + 1) * step), high)
                    if start < end:
                        pieces.append((start, end, contrast_db, 0.0))
    return np.array(pieces)[1:]


@compiled
def _mean(sums: Array, start: int, end: int) -> float:
    start, end = max(start, 0), min(end, sums.size - 1)
    return float(sums[end] - sums[start]) / (end - start)


@compiled
def _edges(sums: Array, noise_db: Floats, scale: int) -> tuple[Array, Array]:
    """Where the level rises, and where it falls, between means of `scale` bins.

    The ends of the spectrum count too, for the emissions that run off them.
    """
    bins, stride = noise_db.size, max(scale // 4, 1)
    steps_db = np.zeros(bins // stride + 2)
    for index in range(1, (bins - 1) // stride + 1):
        at = index * stride
        steps_db[index] = _mean(sums, at, at + scale) - _mean(sums, at - scale, at)
    rises, falls = [0], [bins for _ in range(0)]
    sigmas = MIN_EDGE_SIGMAS * np.sqrt(2 / scale)
    for index in range(1, (bins - 1) // stride + 1):
        at, step_db = index * stride, steps_db[index]
        if abs(step_db) >= max(MIN_EDGE_DB, sigmas * noise_db[at]):
            if steps_db[index - 1] < step_db >= steps_db[index + 1] and step_db > 0:
                rises.append(at)
            elif steps_db[index - 1] > step_db <= steps_db[index + 1] and step_db < 0:
                falls.append(at)
    falls.append(bins)
    return np.array(rises), np.array(falls)


@compiled
def _sharpen(sums: Array, at: int, scale: int, sign: int) -> int:
    """Move an edge, found on a coarse stride, to its very bin."""
    bins, reach = sums.size - 1, scale // 4
    best, best_db = at, -np.inf
    if 0 < at < bins:
        for trial in range(max(at - reach, 1), min(at + reach + 1, bins)):
            step_db = sign * (_mean(sums, trial, trial + scale) - _mean(sums, trial - scale, trial))
            if step_db > best_db:
                best, best_db = trial, step_db
    return best


@compiled
def _sunken_share(sums: Array, low: int, high: int, level_db: float) -> float:
    """The share of a band's eighths that lie below a level."""
    width, sunken = high - low, 0
    parts = min(width, 8)
    for part in range(parts):
        start, end = low + width * part // parts, low + width * (part + 1) // parts
        sunken += _mean(sums, start, end) < level_db
    return sunken / parts


@compiled
def _is_shelf(sums: Array, noise_db: Floats, edge: int, far: int, scale: int) -> bool:
    """Whether the level steps up at `edge` and stays up as far as `far`, on either side of it."""
    low, high = min(edge, far), max(edge, far)
    if low < 1 or high >= noise_db.size:
        return False
    inside_db = _mean(sums, low, high)
    beside_db = _mean(sums, low - scale, low) if edge == low else _mean(sums, high, high + scale)
    step_db = inside_db - beside_db
    return (
        step_db >= max(MIN_SHELF_DB, MIN_CONTRAST_SIGMAS * noise_db[edge] / np.sqrt(scale))
        and _sunken_share(sums, low, high, inside_db - 0.6 * step_db) < 0.2
    )


@compiled
def _judge(sums: Array, noise_db: Floats, low: int, high: int, scale: int) -> tuple[float, float]:
    """A band's contrast with what lies beside it, and its salience; no contrast if it fails."""
    bins, width = sums.size - 1, high - low
    if width == bins:
        return 0.0, 0.0
    inside_db = _mean(sums, low, high)
    below_db = inside_db - _mean(sums, low - scale, low) if low else np.nan
    above_db = inside_db - _mean(sums, high, high + scale) if high < bins else below_db
    below_db = below_db if low else above_db
    contrast_db, least_db = (below_db + above_db) / 2, min(below_db, above_db)
    sigma_db = noise_db[low] * np.sqrt(1 / width + 0.5 / scale)
    if contrast_db < max(MIN_CONTRAST_DB, MIN_CONTRAST_SIGMAS * sigma_db):
        return 0.0, 0.0
    if least_db < max(0.1 * contrast_db, sigma_db):
        return 0.0, 0.0
    # Two signals and the floor between them are not one: most of a band must be raised.
    sunken = _sunken_share(sums, low, high, inside_db - 0.7 * contrast_db)
    if sunken > 0.25:
        return 0.0, 0.0
    # The gap between two signals makes either look raised; standing alone takes a wider view.
    reach = max(width // 2, scale)
    if low:
        least_db = min(least_db, inside_db - _mean(sums, low - reach, low))
    if high < bins:
        least_db = min(least_db, inside_db - _mean(sums, high, high + reach))
    clear_db = max(least_db - 2 * sigma_db, 0.0)
    return contrast_db, clear_db * np.log10(3 * width) * (1 - sunken) ** 2


@compiled
def _is_at_seam(is_seam: Array, at: int) -> bool:
    return at == 0 or at == is_seam.size - 1 or is_seam[at - 1] or is_seam[at] or is_seam[at + 1]


@compiled
def _search(
    level_db: Floats, noise_db: Floats, is_seam: Array, most_bins: int, flat_bins: Array
) -> Array:
    """Rows of (low, high, contrast, salience)."""
    bins = level_db.size
    sums = np.zeros(bins + 1)
    for index in range(bins):
        sums[index + 1] = sums[index] + level_db[index]
    bands = [(0.0, 0.0, 0.0, 0.0)]  # tells the compiler the type
    readings = [_NO_READING] * READINGS_PER_EDGE  # (worth, fall, contrast, salience), best first
    scale = 1
    while 2 * scale <= max(min(bins, most_bins), 2):
        rises, falls = _edges(sums, noise_db, scale)
        narrowest = 1 if scale == 1 else 3 * scale // 2
        widest = min(MAX_SCALES_WIDE * scale, most_bins)
        for rise in rises:
            for place in range(READINGS_PER_EDGE):
                readings[place] = _NO_READING
            for fall in falls[np.searchsorted(falls, rise + narrowest) :]:
                if fall - rise > widest:
                    break
                contrast_db, salience = _judge(sums, noise_db, rise, fall, scale)
                worth = contrast_db * np.log10(3 * (fall - rise))
                if worth > readings[-1][0]:
                    place = READINGS_PER_EDGE - 1
                    while place and worth > readings[place - 1][0]:
                        readings[place], place = readings[place - 1], place - 1
                    readings[place] = worth, fall, contrast_db, salience
            for worth, fall, contrast_db, salience in readings:
                if worth:
                    low, high = _sharpen(sums, rise, scale, 1), _sharpen(sums, fall, scale, -1)
                    # A hop with more gain than its neighbours looks just like an emission.
                    is_end = low == 0 or high == bins
                    is_hop = _is_at_seam(is_seam, low) and _is_at_seam(is_seam, high)
                    if (is_end or (is_hop and high - low > 3)) and contrast_db < MAX_GAIN_STEP_DB:
                        salience = 0.0
                    bands.append((float(low), float(high), contrast_db, salience))
        for width in flat_bins:
            if (8 * scale if scale > 1 else 4) <= width < 16 * scale:
                for edges, sign in ((rises, 1), (falls, -1)):
                    for edge in edges:
                        if _is_shelf(sums, noise_db, edge, edge + sign * width, scale):
                            at = _sharpen(sums, edge, scale, sign)
                            low = min(max(at if sign > 0 else at - width, 0), bins - width)
                            bands.append((float(low), float(low + width), 0.0, 0.0))
        scale *= 2
    return np.array(bands)[1:]
