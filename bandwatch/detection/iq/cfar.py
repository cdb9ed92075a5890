"""CFAR: the cells that noise alone would reach only at a stated false-alarm rate."""

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.compiled import compiled
from bandwatch.dsp.spectra import noise_quantile

FALSE_ALARM_RATE = 1e-8  # of one window; a block has about a million
FLOOR_ERROR = 1.3  # a real floor ripples, so no window is trusted closer to it than this
_BINS_PER_CELL = 1.9  # neighbouring bins share their noise: this many count as one
TILE = 2  # overlapped Hann cells share their noise, so no window needs finer steps


def independent_cells(rows: int, columns: int) -> float:
    return rows * max(columns / _BINS_PER_CELL, 1)


def threshold(rows: int, columns: int, false_alarm_rate: float = FALSE_ALARM_RATE) -> float:
    """For the mean of a window of cells, over the floor."""
    return FLOOR_ERROR * noise_quantile(independent_cells(rows, columns), 1 - false_alarm_rate)


def cfar(power: Floats, background: Floats, gain: Floats, windows: list[tuple[int, int]]) -> Array:
    """Where `power` (rows, bins) stands over `gain` (rows,) times `background` (bins,).

    The mask has one cell for each `TILE` by `TILE`. Each of `windows`, in rows and columns of
    tiles, steps by half its size. What one has found is censored for the next, or a strong signal
    would light up the whole of a large window.
    """
    snr = _tiles(power, np.reciprocal(background), np.reciprocal(gain))
    mask = np.zeros(snr.shape, bool)
    for rows, columns in windows:
        if rows <= snr.shape[0] and columns <= snr.shape[1]:
            _light(
                snr, rows, columns, rows * columns * threshold(TILE * rows, TILE * columns), mask
            )
    return mask


@compiled
def _tiles(power: Floats, by_column: Floats, by_row: Floats) -> Floats:
    """The mean of each tile. A last odd row counts twice."""
    tiles = np.empty((-(-power.shape[0] // TILE), power.shape[1] // TILE), np.float32)
    both = np.empty(power.shape[1], np.float32)
    for row in range(len(tiles)):
        upper, lower = TILE * row, min(TILE * row + 1, len(power) - 1)
        for column in range(len(both)):
            cells = power[upper, column] * by_row[upper] + power[lower, column] * by_row[lower]
            both[column] = cells * by_column[column]
        for tile in range(tiles.shape[1]):
            tiles[row, tile] = (both[TILE * tile] + both[TILE * tile + 1]) / np.float32(TILE**2)
    return tiles


@compiled
def _light(snr: Floats, rows: int, columns: int, limit: float, mask: Array) -> None:
    down, across = max(rows // 2, 1), max(columns // 2, 1)
    last_row, last_column = snr.shape[0] - rows, snr.shape[1] - columns
    sums, found = np.empty(snr.shape[1], np.float32), [(0, 0)][:0]
    for step in range(0, last_row + down, down):
        top, sums[:] = min(step, last_row), 0
        for row in range(top, top + rows):
            for column in range(len(sums)):
                sums[column] += snr[row, column]
        for pace in range(0, last_column + across, across):
            left, total = min(pace, last_column), np.float32(0)
            for column in range(left, left + columns):
                total += sums[column]
            if total > limit:
                found.append((top, left))
    for top, left in found:
        for row in range(top, top + rows):
            for column in range(left, left + columns):
                mask[row, column], snr[row, column] = True, 1
