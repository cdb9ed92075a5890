"""A block's sweeps averaged into one spectrum, with its gaps filled and its noise measured."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.sweeps.blocks import PsdBlock
from bandwatch.sweeps.stitching import MIN_HOP_BINS

NEPERS_PER_DB = np.float32(np.log(10) / 10)
_NOISE_SPAN_BINS = 256
_LONGEST_BRIDGED_BINS = 4
# Two fifths of the differences between independent normal values are within 0.742 sigma.
_NOISE_QUANTILE, _SIGMAS_AT_QUANTILE = 0.4, 0.742


@dataclass(frozen=True)
class Spectrum:
    """Every array is (bins,) but `power`, which is (sweeps, bins), linear, and NaN if missing."""

    bin_hz: float
    power: Floats
    level_db: Floats  # of the mean power
    flicker_db: Floats  # how far that lies above the mean level: large for pulses and bursts
    noise_db: Floats  # the scatter of `level_db` from bin to bin
    is_blind: Array  # in a long run of bins that no sweep saw
    seams: Array  # the bins at which a new hop starts
    is_seam: Array  # (bins + 1,) the same, but only where hops are wide enough to have a shape


def average_sweeps(block: PsdBlock) -> Spectrum | None:
    """None if the block holds next to nothing but missing bins."""
    levels_db = block.levels_db()
    power = np.exp(levels_db * NEPERS_PER_DB)
    is_seen = ~np.isnan(levels_db)
    sweeps = is_seen.sum(axis=0, dtype=np.float32)
    seen = np.flatnonzero(sweeps)
    if seen.size < 3:
        return None
    where = True if is_seen.all() else is_seen
    level_db = np.log(power.sum(axis=0, where=where)[seen] / sweeps[seen]) / NEPERS_PER_DB
    flicker_db = level_db - levels_db.sum(axis=0, where=where)[seen] / sweeps[seen]
    rows = [level_db, flicker_db, _scatter_db(level_db)]
    is_blind = np.zeros(block.bin_count, bool)
    if seen.size < block.bin_count:
        bins = np.arange(block.bin_count)
        rows = [np.interp(bins, seen, row).astype(np.float32) for row in rows]
        gaps = np.diff(seen, prepend=-1, append=block.bin_count) - 1
        is_blind = (sweeps == 0) & (gaps[np.searchsorted(seen, bins)] > _LONGEST_BRIDGED_BINS)
    is_seam = np.zeros(block.bin_count + 1, bool)
    is_seam[list(block.seams)] = True
    seams = np.flatnonzero(is_seam)
    is_seam &= block.bin_count > (MIN_HOP_BINS - 0.5) * seams.size
    return Spectrum(block.bin_hz, power, rows[0], rows[1], rows[2], is_blind, seams, is_seam)


def _scatter_db(level_db: Floats) -> Floats:
    """Bins two apart are compared, because a window makes neighbours alike."""
    steps_db = abs(level_db[2:] - level_db[:-2])
    spans = max(steps_db.size // _NOISE_SPAN_BINS, 1)
    length = steps_db.size // spans
    rank = int(_NOISE_QUANTILE * length)
    typical_db = np.partition(steps_db[: spans * length].reshape(spans, -1), rank)[:, rank]
    lengths = np.diff(np.arange(spans) * length, append=level_db.size)
    return np.repeat(typical_db / np.float32(_SIGMAS_AT_QUANTILE), lengths)
