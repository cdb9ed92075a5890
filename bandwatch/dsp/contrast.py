"""How far each cell of a spectrogram, with its neighbours, stands above the floor."""

from functools import cache, partial
from typing import Any

import numpy as np

from bandwatch.arrays import Floats, aligned_empty
from bandwatch.dsp.floor import Floor
from bandwatch.jit import FLOAT32, LANES, Kernel, Place, loop


def contrast(power: Floats, floor: Floor) -> Floats:
    """Power over the floor, averaged over 3 x 3 cells: (rows, bins). Beyond the edges it is 0."""
    rows, bins = power.shape
    by_column = np.divide(1, floor.spectrum + floor.lines, dtype=np.float32)
    by_row = np.divide(1 / 9, floor.rise, dtype=np.float32).repeat(LANES)
    sums = aligned_empty((rows + 2, bins), np.float32)
    sums[:2] = 0
    _kernel(bins)(rows, power, by_column, by_row, np.zeros(bins + 2, np.float32), sums)
    return sums[1:-1]


@cache
def _kernel(bins: int) -> Kernel:
    return Kernel(partial(_write_sums, bins), [FLOAT32] * 5)


def _write_sums(bins: int, builder: Any, rows: Any, *arrays: Place) -> None:
    power, by_column, by_row, padded, sums = arrays
    with loop(builder, rows) as row:
        gain = by_row.moved(row, LANES)[0]
        with loop(builder, bins, LANES) as at:
            padded.moved(at)[1] = (
                power.moved(row, bins).moved(at)[0] * by_column.moved(at)[0] * gain
            )
        with loop(builder, bins, LANES) as at:
            ratios, into = padded.moved(at), sums.moved(row, bins).moved(at)
            across = ratios[0] + ratios[1] + ratios[2]
            into[0] += across
            into[bins] += across
            into[2 * bins] = across
