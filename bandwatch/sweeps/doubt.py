"""How much of what stands out in a spectrum the receiver itself might have made.

Gain steps only at the seams between hops. So a band with a clear edge inside a hop is on the air,
and any other must stand higher than the steps that the seams show.
"""

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.compiled import compiled
from bandwatch.sweeps.candidates import Candidates
from bandwatch.sweeps.spectrum import Spectrum
from bandwatch.sweeps.views import Views

# A band's level is a mean, which steadies as it widens. Its floor is a low point, which does not.
BAND_STEPS, FLOOR_STEPS = 5.0, 1.0
BAND_NOISES, FLOOR_NOISES = 3.0, 2.0
MAX_DOUBT_DB, MAX_SAG_DB, MAX_GAIN_SWING_DB = 20.0, 9.0, 3.5
MIN_EDGE_DB, MIN_EDGE_SIGMAS = 1.5, 3.5
MAX_EDGE_BINS = 32  # over more, the antenna's slope would pass for an edge
_LARGE = 0.85  # the share of jumps that are smaller than a large one


def receiver_doubt_db(spectrum: Spectrum, candidates: Candidates, views: Views) -> Array:
    """For each candidate, the SNR that noise, gain steps or sag alone might give it."""
    bounds = np.concatenate([[0], spectrum.seams, [spectrum.level_db.size]])
    return _doubts_db(
        spectrum.level_db,
        spectrum.noise_db,
        bounds,
        candidates.low,
        candidates.high,
        views.swing_db,
        len(spectrum.power),
        _gain_step_db(spectrum),
        _sag_db(spectrum),
    )


def _gain_step_db(spectrum: Spectrum) -> float:
    """How much more the level jumps at seams than within hops, where only noise and signals do."""
    jumps_db = abs(spectrum.level_db[1:] - spectrum.level_db[:-1])
    at_seams = spectrum.seams - 1
    excess = _large(jumps_db[at_seams]) ** 2 - _large(np.delete(jumps_db, at_seams)) ** 2
    return float(np.sqrt(max(excess, 0)))


def _sag_db(spectrum: Spectrum) -> float:
    """How far nearly every seam dips, where there were too few hops to take their shape out."""
    level_db, seams = spectrum.level_db, np.flatnonzero(spectrum.is_seam)
    reach = level_db.size // (4 * seams.size + 4)
    inner_db = np.minimum(*level_db.take([seams - reach, seams + reach], mode="clip"))
    rises_db = np.maximum(level_db[seams - 1], level_db[seams]) - inner_db
    return min(max(-_large(rises_db), 0.0), MAX_SAG_DB)


def _large(values: Floats) -> float:
    rank = int(_LARGE * values.size)
    return float(np.partition(values, rank)[rank]) if values.size else 0.0


@compiled
def _doubts_db(
    level_db: Floats,
    noise_db: Floats,
    bounds: Array,
    lows: Array,
    highs: Array,
    swings_db: Floats,
    sweeps: int,
    step_db: float,
    sag_db: float,
) -> Array:
    """`bounds` holds the bin at which each hop starts, and then the end of the last."""
    hop_bins, doubts_db = level_db.size / (bounds.size - 1), np.empty(lows.size)
    for band in range(lows.size):
        low, high = lows[band], highs[band]
        width, scatter_db = high - low, noise_db[low]
        doubt_db = BAND_NOISES * scatter_db / np.sqrt(width)
        least_db = MIN_EDGE_DB + sag_db
        if not (
            _is_edge(level_db, bounds, low, width, 1, least_db, scatter_db)
            or _is_edge(level_db, bounds, high, width, -1, least_db, scatter_db)
        ):
            doubt_db += FLOOR_NOISES * scatter_db
            beside = max(width // 2, 2)
            next_seam = np.searchsorted(bounds, max(low - beside, 1))
            is_by_seam = next_seam < bounds.size - 1 and bounds[next_seam] <= high + beside
            # No receiver's gain swings as a radar does.
            is_steady = swings_db[band] < MAX_GAIN_SWING_DB + scatter_db * np.sqrt(sweeps / width)
            if is_by_seam and is_steady:
                steps = FLOOR_STEPS + BAND_STEPS / np.sqrt(max(width / hop_bins, 1))
                doubt_db = max(doubt_db, steps * step_db + sag_db * (width > hop_bins / 2))
        doubts_db[band] = min(doubt_db, MAX_DOUBT_DB)
    return doubts_db


@compiled
def _is_edge(
    level_db: Floats,
    bounds: Array,
    at: int,
    width: int,
    sign: int,
    least_db: float,
    scatter_db: float,
) -> bool:
    """Whether the level clearly rises at a bin, or falls if `sign` is -1, within the one hop."""
    hop = np.searchsorted(bounds, at)
    if bounds[hop] == at:
        return False
    reach = 1
    while reach <= min(max(width // 2, 1), MAX_EDGE_BINS):
        before_db = level_db[max(at - reach, bounds[hop - 1]) : at]
        after_db = level_db[at : min(at + reach, bounds[hop])]
        sigma_db = scatter_db * np.sqrt(1 / before_db.size + 1 / after_db.size)
        if sign * (after_db.mean() - before_db.mean()) > least_db + MIN_EDGE_SIGMAS * sigma_db:
            return True
        reach *= 2
    return False
