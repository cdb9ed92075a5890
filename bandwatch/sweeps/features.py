"""The first half of the work on a PSD block: its candidates, in the form that one model takes."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.blocks import BlockError
from bandwatch.models.model import Model
from bandwatch.results import Cut, Tally
from bandwatch.sweeps.blocks import PsdBlock, PsdStream
from bandwatch.sweeps.candidates import Candidates, find_candidates
from bandwatch.sweeps.cutting import SHORTEST_SWEEP_S
from bandwatch.sweeps.doubt import receiver_doubt_db
from bandwatch.sweeps.layout import CELL_COUNT, FULL_LENGTH, arrange, own_bins
from bandwatch.sweeps.spectrum import NEPERS_PER_DB, average_sweeps
from bandwatch.sweeps.views import Views, view_candidates

MAX_INPUT_VALUES = 2**20  # so that one block's features fit one record
MIN_CLEAR_SALIENCE = 2.5  # of a band that is an emission even if it gets no name
MIN_ON_DB, MAX_ON_DB = 1.0, 6.0  # above the floor
BAND = np.dtype(
    [
        ("low", "<i4"),  # bins, as in `Candidates`
        ("high", "<i4"),
        ("salience", "<f4"),
        ("snr_db", "<f4"),
        ("power_db", "<f4"),
        ("start_s", "<f8"),  # from the first sweep of the core in which it is on, to the last
        ("end_s", "<f8"),
        ("occupancy", "<f4"),
        ("cut", "u1"),  # a `Cut`
        ("doubt_db", "<f4"),  # the SNR that the receiver alone might give it
        ("is_in_core", "?"),  # the others are there only to compete with those that are
    ]
)


@dataclass(frozen=True)
class SweepFeatures:
    """All the candidates of one block. They overlap, so they are judged together."""

    model_id: str
    stream: PsdStream
    first_sweep: int
    first_hz: float
    bin_hz: float
    bands: Array  # (n,) of BAND, whose levels are means over all sweeps, as the model sees them
    inputs: Floats  # (n, 1, 1, frame_length)
    measures: Floats | None
    # How much higher each band's level is while it is on. The first release's records have none.
    on_gains_db: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        bands = self.bands
        if not (
            all(np.isfinite(bands[name]).all() for name in BAND.fields or ())
            and np.isfinite([self.first_hz, self.bin_hz]).all()
            and self.bin_hz > 0
            and len(self.on_gains_db) in (0, len(bands))
            and np.isfinite(self.on_gains_db).all()
            and (bands["low"] >= 0).all()
            and (bands["low"] < bands["high"]).all()
            and (bands["cut"] < 2 * max(Cut)).all()
            and (abs(self.stream.start_unix_ns or 0) + abs(bands["start_s"]) * 1e9 < 2**63).all()
        ):
            raise BlockError("the features hold a band that no sweep could have")


def prominence(salience: Array, bins: Array) -> Array:
    """Ranks candidates without a model."""
    ranks: Array = (1 + salience) * np.log2(1 + bins)
    return ranks


def preprocess_sweeps(
    block: PsdBlock, model: Model, tally: Tally | None = None
) -> list[SweepFeatures]:
    if not (spectrum := average_sweeps(block)) or not (candidates := find_candidates(spectrum)):
        return []
    if len(candidates) > (most := MAX_INPUT_VALUES // model.frame_length):
        worth = prominence(candidates.salience, candidates.high - candidates.low)
        kept, dropped = np.split(np.argsort(-worth, kind="stable"), [most])
        if tally is not None:
            tally.overflow += _lost_count(block, candidates[kept], candidates[dropped])
        candidates = candidates[np.sort(kept)]
    views = view_candidates(spectrum, candidates)
    if model.frame_length in (CELL_COUNT, FULL_LENGTH):
        frames, measures = arrange(views.cells, views.measures, model.frame_length)
    else:
        spans = map(slice, candidates.low, candidates.high)
        frames = np.stack([own_bins(spectrum.level_db[span], model.frame_length) for span in spans])
        measures = None
    sweeps_db = views.sweeps_db[:, block.lead_sweeps :]
    on_db = views.floor_db + ((views.level_db - views.floor_db) / 2).clip(MIN_ON_DB, MAX_ON_DB)
    is_on = sweeps_db >= on_db[:, None]
    bands, inputs = _bands(block, candidates, views, is_on), model.transform(frames)[:, None]
    bands["doubt_db"] = receiver_doubt_db(spectrum, candidates, views)
    where = block.stream, block.first_sweep, block.first_hz, block.bin_hz
    on_gains_db = _on_gains_db(sweeps_db - views.level_db[:, None], is_on)
    return [SweepFeatures(model.id, *where, bands, inputs, measures, on_gains_db)]


def _lost_count(block: PsdBlock, kept: Candidates, dropped: Candidates) -> int:
    """Candidates overlap, so count the places where a clear one went and none that stays is."""
    centres = np.sort((kept.low + kept.high) // 2)
    is_lost = np.searchsorted(centres, dropped.low) == np.searchsorted(centres, dropped.high)
    is_lost &= (dropped.salience >= MIN_CLEAR_SALIENCE) & _is_in_core(block, dropped)
    lost = dropped[np.flatnonzero(is_lost)[np.argsort(dropped.low[is_lost])]]
    return len(lost) - int((lost.low[1:] < np.maximum.accumulate(lost.high)[:-1]).sum())


def _is_in_core(block: PsdBlock, candidates: Candidates) -> Array:
    centre = (candidates.low + candidates.high) // 2 - block.lead_bins
    is_in_core: Array = (centre >= 0) & (centre < block.core_bins)
    return is_in_core


def _on_gains_db(excess_db: Floats, is_on: Array) -> tuple[float, ...]:
    """The mean power of the sweeps in which each band is on, from (n, sweeps); 0 dB if none."""
    total = np.exp(excess_db * NEPERS_PER_DB, dtype=np.float64).sum(axis=1, where=is_on)
    mean = np.divide(total, is_on.sum(axis=1), out=np.ones(len(total)), where=total > 0)
    return tuple((10 * np.log10(mean)).astype(np.float32).tolist())  # as a record keeps them


def _bands(block: PsdBlock, candidates: Candidates, views: Views, is_on: Array) -> Array:
    low, high = candidates.low, candidates.high
    sweeps_db, times_s = views.sweeps_db[:, block.lead_sweeps :], np.array(block.times_s)
    # A sweep that missed the band says nothing either way.
    may_be_on = is_on | np.isnan(sweeps_db)
    first, last = may_be_on.argmax(axis=1), is_on.shape[1] - may_be_on[:, ::-1].argmax(axis=1)
    on_count, off_count = is_on.sum(axis=1), last - first - may_be_on.sum(axis=1)

    bands = np.empty(len(candidates), BAND)
    bands["low"], bands["high"], bands["salience"] = low, high, candidates.salience
    bands["snr_db"], bands["power_db"] = views.snr_db, views.level_db + 10 * np.log10(high - low)
    bands["start_s"] = times_s[first]
    # Sweeps can share a time stamp, and joining weighs emissions by how long they last.
    bands["end_s"] = np.maximum(times_s[last], times_s[first] + SHORTEST_SWEEP_S)
    bands["occupancy"] = on_count / np.maximum(on_count + off_count, 1)
    edges = first == 0, last == is_on.shape[1], low == 0, high == block.bin_count
    bands["cut"] = np.packbits(edges, axis=0, bitorder="little")[0]
    bands["is_in_core"] = _is_in_core(block, candidates) & (on_count > 0)
    return bands
