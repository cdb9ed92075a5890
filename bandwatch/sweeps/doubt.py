"""How much of what stands out in a spectrum the receiver itself might have made."""

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.sweeps.candidates import Candidates
from bandwatch.sweeps.spectrum import Spectrum
from bandwatch.sweeps.stitching import MIN_HOP_BINS
from bandwatch.sweeps.views import Views

GAIN_STEPS_TO_CLEAR, MAX_DOUBT_DB = 3.0, 9.0
NOISES_TO_CLEAR, MAX_GAIN_SWING_DB = 3.0, 3.5


def receiver_doubt_db(spectrum: Spectrum, candidates: Candidates, views: Views) -> Array:
    """For each candidate, the SNR that noise, gain steps or sag alone might give it."""
    noise_db = spectrum.noise_db[candidates.low] / np.sqrt(candidates.high - candidates.low)
    is_steady = views.swing_db < MAX_GAIN_SWING_DB  # no receiver's gain swings as a radar does
    hops_db = _hops_doubt_db(spectrum, candidates) * is_steady
    doubt_db: Array = np.minimum(np.maximum(hops_db, NOISES_TO_CLEAR * noise_db), MAX_DOUBT_DB)
    return doubt_db


def _hops_doubt_db(spectrum: Spectrum, candidates: Candidates) -> Array:
    """How high the hops alone might raise each band, by gain steps or by sag that is left."""
    is_seam, level_db = spectrum.is_seam, spectrum.level_db
    seams = np.flatnonzero(is_seam)
    hop_bins = level_db.size / (seams.size + 1)
    if not seams.size or hop_bins < MIN_HOP_BINS - 1:
        return np.zeros(len(candidates))
    jumps_db = abs(np.diff(level_db))
    step_db = _large(jumps_db[seams - 1]) - _large(jumps_db[~is_seam[1:-1]])
    inwards = np.clip([seams - hop_bins / 4, seams + hop_bins / 4], 0, level_db.size - 1).astype(
        int
    )
    dips_db = level_db[inwards].min(axis=0) - np.maximum(level_db[seams - 1], level_db[seams])
    sag_db = -_large(-dips_db)
    doubt_db = GAIN_STEPS_TO_CLEAR * max(step_db, 0) + max(sag_db, 0)
    doubts_db: Array = doubt_db * (candidates.high - candidates.low > hop_bins / 2)
    return doubts_db


def _large(values: Floats) -> float:
    """The value that four fifths lie below."""
    rank = 4 * values.size // 5
    return float(np.partition(values, rank)[rank])
