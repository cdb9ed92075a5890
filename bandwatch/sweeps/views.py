"""How a candidate is shown to a model: its spectrum and surroundings in a few dozen cells."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.compiled import compiled
from bandwatch.sweeps.candidates import Candidates
from bandwatch.sweeps.layout import (
    BLIND,
    CELL_COUNT,
    DB_PER_UNIT,
    FLICKER,
    LEVEL,
    RIPPLE,
    ROW_COUNT,
    SEAM,
)
from bandwatch.sweeps.spectrum import NEPERS_PER_DB, Spectrum

# Cell edges, in widths from the band's centre: even across it, then ever wider to either side.
_NEAR, _FAR = np.linspace(0, 0.75, 22), 0.75 + np.cumsum(0.06 * 1.27 ** np.arange(11))
CELL_EDGES = np.concatenate([-_FAR[::-1], -_NEAR[:0:-1], _NEAR, _FAR])
_IS_OUTSIDE = abs(CELL_EDGES[:-1] + CELL_EDGES[1:]) > 1
_FINEST_LEARNED_HZ, _MOST_SWEEPS_LEARNED = 1e3, 16  # the simulator's; beyond, nothing changes
MIN_SNR = 0.01
_FLOOR_RANK = 3  # among the cells outside the band, from the lowest


@dataclass(frozen=True)
class Views:
    """What is known of some candidates; every array has one row a candidate."""

    cells: Floats  # (n, ROW_COUNT, CELL_COUNT), levels relative to the band's own
    measures: Floats  # (n, MEASURE_COUNT), each of order 1: what the cells leave out
    sweeps_db: Floats  # (n, sweeps) the band's mean power in each sweep; NaN if unseen
    level_db: Floats
    floor_db: Floats
    swing_db: Floats  # the standard deviation of `sweeps_db`

    @property
    def snr_db(self) -> Floats:
        excess = np.expm1(np.minimum(self.level_db - self.floor_db, 200) * NEPERS_PER_DB)
        snr_db: Floats = np.log(np.maximum(excess, MIN_SNR)) / NEPERS_PER_DB
        return snr_db


def view_candidates(spectrum: Spectrum, candidates: Candidates) -> Views:
    low, high = candidates.low, candidates.high
    jumps_db = np.zeros(spectrum.is_seam.size, np.float32)
    jumps_db[1:-1] = abs(np.diff(spectrum.level_db))
    # What lies between two bins is shared by both, so that a mirrored spectrum has mirrored cells.
    rows = (
        spectrum.level_db,
        (jumps_db[:-1] + jumps_db[1:]) / 2,
        spectrum.flicker_db,
        0.5 * spectrum.is_seam[:-1] + 0.5 * spectrum.is_seam[1:],
        spectrum.is_blind,
    )
    cells = _cell_means(np.stack(rows, axis=1, dtype=np.float32), low, high)
    floor_db = np.partition(cells[:, LEVEL, _IS_OUTSIDE], _FLOOR_RANK)[:, _FLOOR_RANK]
    mean_db = cells[:, LEVEL, ~_IS_OUTSIDE].mean(axis=1)
    cells[:, LEVEL] = ((cells[:, LEVEL] - mean_db[:, None]) / DB_PER_UNIT).clip(-6, 6)
    cells[:, RIPPLE : FLICKER + 1] = np.log1p(cells[:, RIPPLE : FLICKER + 1].clip(0))

    sweeps_db, (level_db, swing_db, burst_db) = _over_time(spectrum.power, low, high)
    width = high - low
    measures = [
        np.log10(width * spectrum.bin_hz / 1e6),
        np.minimum(width * spectrum.bin_hz / 4e6, 6),  # 7.6 from 9 MHz is a small step in the log
        np.log10(width),
        np.full(len(low), np.log10(max(spectrum.bin_hz, _FINEST_LEARNED_HZ) / 1e5)),
        np.full(len(low), np.log10(min(len(spectrum.power), _MOST_SWEEPS_LEARNED))),
        np.log1p(spectrum.noise_db[low]),
        np.log1p(swing_db),
        np.log1p(burst_db),
        cells[:, RIPPLE, ~_IS_OUTSIDE].mean(axis=1),
        (spectrum.is_seam[low] + 0.0 + spectrum.is_seam[high]) ** 2 / 2,
    ]
    level_db = np.where(np.isnan(level_db), mean_db, level_db)
    return Views(
        cells, np.stack(measures, axis=1, dtype=np.float32), sweeps_db, level_db, floor_db, swing_db
    )


@compiled
def _cell_means(values: Floats, low: Array, high: Array) -> Floats:
    """Average `values` (bins, rows) over each candidate's cells; beyond an end, repeat the end."""
    bins = len(values)
    sums = np.zeros((bins + 1, ROW_COUNT))
    for index in range(bins):
        for row in range(ROW_COUNT):
            sums[index + 1, row] = sums[index, row] + values[index, row]
    cells = np.empty((low.size, ROW_COUNT, CELL_COUNT), np.float32)
    before = np.empty(ROW_COUNT)
    for band in range(low.size):
        start = 0.0
        for edge in range(CELL_COUNT + 1):
            end = (low[band] + high[band]) / 2 + CELL_EDGES[edge] * (high[band] - low[band])
            index = min(max(int(end), 0), bins - 1)
            per_bin = 1 / (end - start) if edge else 0.0
            for row in range(ROW_COUNT):
                total = sums[index, row] + (end - index) * values[index, row]
                if edge:
                    cells[band, row, edge - 1] = (total - before[row]) * per_bin
                before[row] = total
            if edge:
                cells[band, SEAM, edge - 1] = min(
                    cells[band, SEAM, edge - 1] * max(end - start, 1), 2
                )
                if not 0 <= (start + end) / 2 <= bins:
                    cells[band, BLIND, edge - 1] = 1
            start = end
    return cells


@compiled
def _over_time(power: Floats, low: Array, high: Array) -> tuple[Floats, Floats]:
    """Each band's level in each sweep (n, sweeps), and (3, n): the level of its mean power, the
    standard deviation of its levels, and how far the highest lies above their mean."""
    sweeps, bins = power.shape
    sweeps_db = np.full((low.size, sweeps), np.nan, np.float32)
    sums, seen = np.zeros(bins + 1), np.zeros(bins + 1, np.int32)
    totals, counts = np.zeros(low.size), np.zeros(low.size)
    for sweep in range(sweeps if low.size else 0):
        for index, value in enumerate(power[sweep]):
            sums[index + 1] = sums[index] + (0 if np.isnan(value) else value)
            seen[index + 1] = seen[index] + (not np.isnan(value))
        for band in range(low.size):
            count, total = seen[high[band]] - seen[low[band]], sums[high[band]] - sums[low[band]]
            if count and total > 0:
                sweeps_db[band, sweep] = np.log(np.float32(total / count)) / NEPERS_PER_DB
                totals[band], counts[band] = totals[band] + total, counts[band] + count
    summary = np.zeros((3, low.size), np.float32)
    for band in range(low.size):
        summary[0, band] = (
            np.log(totals[band] / counts[band]) / NEPERS_PER_DB if counts[band] else np.nan
        )
        if counts[band]:
            summary[1, band] = np.nanstd(sweeps_db[band])
            summary[2, band] = max(np.nanmax(sweeps_db[band]) - np.nanmean(sweeps_db[band]), 0)
    return sweeps_db, summary
