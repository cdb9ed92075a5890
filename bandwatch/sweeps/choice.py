"""The second half of the work on a PSD block: name the candidates, and choose among them."""

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.emissions import emission_id
from bandwatch.models.model import Model
from bandwatch.models.verdict import MIN_CONFIDENCE
from bandwatch.results import UNKNOWN, Cut, Emission
from bandwatch.sweeps.band_plan import BandPlan
from bandwatch.sweeps.features import SweepFeatures

MIN_UNKNOWN_SNR_DB, MIN_UNKNOWN_SALIENCE = 3.0, 2.5
MAX_SHARED = 0.25  # of the narrower of two neighbours
WIDTH_PREFERENCE = 1.5  # in log odds for each doubling: a whole is chosen before its parts


def choose(
    features: SweepFeatures, model: Model, plan: BandPlan | None
) -> tuple[list[Emission], Floats, Array]:
    """The emissions of the block's core, their probabilities (n, classes), and for each label
    whether the plan would find them out of band (n, classes)."""
    bands = features.bands
    centers_hz = features.first_hz + (bands["low"] + bands["high"] - 1) / 2 * features.bin_hz
    probabilities = model.probabilities(features.inputs, features.measures)
    placement = np.zeros(probabilities.shape, np.int8)
    if plan:
        placement = plan.placement(model.labels, centers_hz)
        probabilities = plan.weigh(probabilities, placement)
    confidence = (probabilities * np.not_equal(model.labels, UNKNOWN)).max(axis=1)
    rows = _side_by_side(bands, _preferred(bands, confidence))
    rows = rows[bands["is_in_core"][rows]]
    emissions = [
        _emission(features, center_hz, *band)
        for center_hz, band in zip(centers_hz[rows].tolist(), bands[rows].tolist(), strict=True)
    ]
    return emissions, probabilities[rows], placement[rows] < 0


def _preferred(bands: Array, confidence: Floats) -> Array:
    """The rows worth reporting, best first: the named, then those that merely stand out."""
    is_named = confidence >= MIN_CONFIDENCE
    is_clear = (bands["snr_db"] >= MIN_UNKNOWN_SNR_DB) & (bands["salience"] >= MIN_UNKNOWN_SALIENCE)
    sure = confidence.clip(MIN_CONFIDENCE, 0.999)
    merit = np.log(sure / (1 - sure)) + WIDTH_PREFERENCE * np.log2(bands["high"] - bands["low"])
    order = np.lexsort((-np.where(is_named, merit, bands["salience"]), ~is_named))
    preferred: Array = order[(is_named | is_clear)[order]]
    return preferred


def _side_by_side(bands: Array, rows: Array) -> Array:
    """Take each row in turn unless it overlaps one already taken. Return them in rising order."""
    is_taken = bytearray(int(bands["high"].max()))
    kept = []
    lows, highs = bands["low"][rows].tolist(), bands["high"][rows].tolist()
    for row, low, high in zip(rows.tolist(), lows, highs, strict=True):
        # Neighbours may share their skirts; only the middle of each band is its own.
        skirt = int(MAX_SHARED * (high - low) / 2 + 0.5) if high - low > 2 else 0
        if is_taken.find(1, low + skirt, high - skirt) < 0:
            is_taken[low + skirt // 2 : high - skirt // 2] = b"\1" * (high - low - skirt // 2 * 2)
            kept.append(row)
    return np.array(sorted(kept), np.int64)


def _emission(
    features: SweepFeatures,
    center_hz: float,
    low: int,
    high: int,
    _salience: float,
    snr_db: float,
    power_db: float,
    start_s: float,
    end_s: float,
    occupancy: float,
    cut: int,
    _is_in_core: bool,
) -> Emission:
    stream = features.stream
    position = features.first_sweep, round(center_hz * 100), high - low
    return Emission(
        emission_id(stream.source, stream.stream_id, *position),
        stream.source,
        stream.stream_id,
        start_s,
        end_s - start_s,
        None
        if stream.start_unix_ns is None
        else stream.start_unix_ns + round(start_s * 1e6) * 1000,
        center_hz,
        0.0,  # a sweep has no one tuning to be offset from
        (high - low) * features.bin_hz,
        snr_db,
        power_db,
        Cut(cut),
        occupancy=occupancy,
    )
