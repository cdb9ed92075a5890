"""The second half of the work on a PSD block: name the candidates, and choose among them."""

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.emissions import emission_id
from bandwatch.evidence import pack
from bandwatch.models.model import Model
from bandwatch.models.verdict import MIN_CONFIDENCE
from bandwatch.results import UNKNOWN, Cut, Emission
from bandwatch.sweeps.band_plan import BandPlan
from bandwatch.sweeps.features import MIN_CLEAR_SALIENCE, SweepFeatures, prominence
from bandwatch.sweeps.views import MIN_SNR

MIN_UNKNOWN_SNR_DB = 3.0
SWELL_HZ, MAX_SWELL_DB = 10e6, 10.0  # anything so wide and so low is the antenna's own response
MIN_NAMED_SNR_DB = 2.0
DOUBT_MARGIN_DB, MIN_DOUBTFUL_CONFIDENCE = 3.0, 0.9
MAX_CONFIDENCE = 0.99999  # a lower cap lets a loose reading tie with an exact one, and win on width
# Technologies whose channels come in crowds, which bins wider than this blur into one flat band.
CROWDING_LABELS, BLURRING_BIN_HZ = ("WFM", "GSM", "TETRA"), 200e3 / 3
SKIRT_SHARE = 0.08  # of a band's width, at each side
WIDTH_EXPONENT = 0.6  # the higher, the more a whole is preferred to its parts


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
        if features.bin_hz > BLURRING_BIN_HZ:
            is_crowd = (plan.placement(CROWDING_LABELS, centers_hz) > 0).any(axis=1, keepdims=True)
            probabilities = _ruled_out(probabilities, is_crowd & (placement < 0), model)
    confidence = (probabilities * np.not_equal(model.labels, UNKNOWN)).max(axis=1)
    rows = _best_reading(bands, features.bin_hz, confidence)
    rows = rows[bands["is_in_core"][rows]]
    measures = None if features.measures is None else features.measures[rows]
    evidence = pack(features.inputs[rows, 0], measures, None)
    reported = _while_on(features)[rows].tolist()
    chosen = zip(evidence, _anchors(bands, rows), centers_hz[rows].tolist(), reported, strict=True)
    emissions = [_emission(features, own, anchor, hz, *band) for own, anchor, hz, band in chosen]
    return emissions, probabilities[rows], placement[rows] < 0


def _ruled_out(probabilities: Floats, is_ruled_out: Array, model: Model) -> Floats:
    """The chance of a label that is ruled out goes to `unknown`, and to no other name."""
    lost = probabilities.sum(axis=1, keepdims=True, where=is_ruled_out)
    left: Floats = probabilities * ~is_ruled_out + lost * np.equal(model.labels, UNKNOWN)
    return left


def _while_on(features: SweepFeatures) -> Array:
    """The bands, with the power and the SNR that each has while it is on."""
    bands, gains_db = features.bands.copy(), np.array(features.on_gains_db or 0.0)
    over_floor = (1 + 10 ** (bands["snr_db"].astype(float) / 10)) * 10 ** (gains_db / 10)
    bands["snr_db"] = 10 * np.log10(np.maximum(over_floor - 1, MIN_SNR))
    bands["power_db"] += gains_db
    return bands


def _anchors(bands: Array, rows: Array) -> list[int]:
    """The bin that gives each of these rows its id: the centre of the most prominent candidate
    that lies there and is at most twice as wide. Models differ on edges, but seldom on that."""
    low, high = bands["low"], bands["high"]
    skirt = _skirts(high - low)
    order = np.argsort(-prominence(bands["salience"], high - low), kind="stable")
    centres, widths = ((low + high) // 2)[order], (high - low)[order]
    # Chosen bands share no more than their skirts, so no two have the same anchor.
    is_within = (centres >= (low + skirt)[rows, None]) & (centres < (high - skirt)[rows, None])
    is_within &= widths <= 2 * (high - low)[rows, None]
    anchors: list[int] = centres[is_within.argmax(axis=1)].tolist()
    return anchors


def _skirts(bins: Array) -> Array:
    """How many bins at each side of a band it may share with a neighbour."""
    return np.where(bins > 3, np.rint(SKIRT_SHARE * bins), 0)


def _best_reading(bands: Array, bin_hz: float, confidence: Floats) -> Array:
    """The rows, in rising order, that explain most of the spectrum without overlapping.

    Named bands are worth their log odds, more so the wider they are. Bands that merely stand out
    are worth so little that they only fill what is left.
    """
    low, high = bands["low"], bands["high"]
    is_named = (confidence >= MIN_CONFIDENCE) & (bands["snr_db"] >= MIN_NAMED_SNR_DB)
    is_clear = (bands["snr_db"] >= MIN_UNKNOWN_SNR_DB) & (bands["salience"] >= MIN_CLEAR_SALIENCE)
    is_clear &= ((high - low) * bin_hz < SWELL_HZ) | (bands["snr_db"] > MAX_SWELL_DB)
    # What the receiver alone might have made is passed over; just above that, a name must be sure.
    is_doubtful = bands["snr_db"] < bands["doubt_db"] + DOUBT_MARGIN_DB * (bands["doubt_db"] > 1)
    is_named &= ~is_doubtful | (confidence >= MIN_DOUBTFUL_CONFIDENCE)
    is_clear &= confidence < MIN_CONFIDENCE
    sure = confidence.clip(MIN_CONFIDENCE, MAX_CONFIDENCE).astype(np.float64)
    worth = np.log(sure / (1 - sure)) * (high - low) ** WIDTH_EXPONENT
    worth = np.where(is_named, worth, 1e-9 * bands["salience"].astype(np.float64) ** 2)
    skirt = _skirts(high - low)
    rows = np.flatnonzero((is_named | is_clear) & (bands["snr_db"] >= bands["doubt_db"]))
    rows = rows[np.argsort((high - skirt)[rows], kind="stable")]
    ended_before = np.searchsorted((high - skirt)[rows], (low + skirt)[rows], "right").tolist()

    # Weighted interval scheduling: totals[k] is the most that the first k rows can be worth.
    totals = [0.0]
    for value, before in zip(worth[rows].tolist(), ended_before, strict=True):
        totals.append(max(totals[-1], totals[before] + value))
    kept, count = [], len(rows)
    while count:
        if totals[count] > totals[count - 1]:
            kept.append(count - 1)
            count = ended_before[count - 1]
        else:
            count -= 1
    return rows[kept[::-1]]


def _emission(
    features: SweepFeatures,
    evidence: bytes,
    anchor: int,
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
    *_for_choosing: float,
) -> Emission:
    stream = features.stream
    position = features.first_sweep, round(features.first_hz * 100), anchor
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
        evidence=evidence,
        kind="psd",
    )
