"""The window, FFT and power of overlapping frames as one kernel, three times as fast as NumPy.

The FFT is Cooley and Tukey's, in three passes, on four complex numbers at a time. The first pass
leaves its outputs side by side, so that the others work on whole vectors and end in natural order.
"""

import cmath
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from itertools import product
from operator import add
from typing import Any

import numpy as np

from bandwatch.arrays import CACHE_LINE_BYTES, Array, Floats, Samples, aligned_copy
from bandwatch.jit import FLOAT32, LANES, Kernel, Place, Vector, loop, scratch

FRAMES_PER_ROW = 4
_RADICES = {128: (4, 4, 8), 256: (4, 8, 8), 512: (8, 8, 8), 1024: (8, 8, 16), 2048: (8, 16, 16)}
_PAIRS = LANES // 2  # the complex numbers in a vector
_PARTS = np.arange(2 * LANES).reshape(-1, 2)  # of two vectors, a row for each complex number

Outputs = Iterator[tuple[int, Vector]]  # each with its frequency
Transform = Callable[[Array, np.complex64, Floats, Samples, Floats], None]


def transform(
    components: Array, offset: np.complex64, windows: Floats, frames: Samples, power: Floats
) -> None:
    """Fill `frames` (rows, FRAMES_PER_ROW, bins), and the mean `power` of each row (rows, bins).

    The frames overlap by half in `components`, which are I, Q, I, Q ... as integers or float32.
    They are taken less `offset`, and times `windows` (FRAMES_PER_ROW, 2 * bins).
    """
    rows, bins = power.shape
    if rows:
        if len(components) < (rows * FRAMES_PER_ROW + 1) * bins:
            raise ValueError(f"{len(components)} components are too few for {rows} rows")
        offsets = np.full(_PAIRS, offset).view(np.float32)
        inputs = np.ascontiguousarray(components), offsets, windows, *_twiddles(bins)
        _kernel(bins, components.dtype)(rows, *inputs, frames.view(np.float32), power)


@cache
def _kernel(bins: int, component: np.dtype[Any]) -> Kernel:
    return Kernel(partial(_write_rows, bins), [component, *[FLOAT32] * 6])


@cache
def _twiddles(bins: int) -> list[Floats]:
    """For the first two passes: the factors that `_twiddled` takes, in the order of their use."""
    first, second, third = _RADICES[bins]
    starts = np.arange(bins // first).reshape(-1, 1, _PAIRS)
    groups = np.arange(third)[:, None, None].repeat(_PAIRS, axis=2) * first
    tables = []
    for places, radix in (starts, first), (groups, second):
        turns = np.exp(-2j * np.pi / bins * places * np.arange(radix)[:, None])[..., None]
        factors = np.stack([turns.real * [1, 1], turns.imag * [-1, 1]], axis=2)
        tables.append(aligned_copy(factors, np.float32))
    return tables


def _swapped(value: Vector) -> Vector:
    return value.picked(_PARTS[:_PAIRS, ::-1])


def _turned(value: Vector, cycles: float) -> Vector:
    if not cycles:
        return value
    by = cmath.exp(2j * cmath.pi * cycles)
    across = _swapped(value).scaled([-by.imag, by.imag])
    return across if cycles == -0.25 else value.scaled([by.real]) + across


def _dft(read: Callable[[int], Vector], places: range) -> Outputs:
    """It reads late and yields early, which keeps few values in registers."""
    if len(places) == 1:
        yield 0, read(places[0])
        return
    evens = dict(_dft(read, places[::2]))
    for k, odd in _dft(read, places[1::2]):
        turned = _turned(odd, -k / len(places))
        yield k, evens[k] + turned
        yield k + len(places) // 2, evens[k] - turned


def _twiddled(outputs: Outputs, table: Place) -> Outputs:
    for k, value in outputs:
        own = table + 2 * LANES * k
        yield k, value * own[0] + _swapped(value) * own[LANES] if k else value


def _write_rows(bins: int, builder: Any, rows: Any, *arrays: Place) -> None:
    components, offsets, windows, first_table, second_table, frames, power = arrays
    size = 2 * bins  # a frame, in floats
    work = scratch(builder, size)
    with loop(builder, rows) as row:
        in_row = frames.moved(row, FRAMES_PER_ROW * size)
        with loop(builder, FRAMES_PER_ROW) as frame:
            samples = components.moved(row, FRAMES_PER_ROW * bins).moved(frame, bins)
            _write_first_pass(bins, samples, offsets, windows.moved(frame, size), first_table, work)
            _write_second_pass(bins, second_table, work, in_row.moved(frame, size))
            _write_third_pass(bins, work, in_row.moved(frame, size))
        _write_mean_power(bins, in_row, power.moved(row, bins))


def _write_first_pass(
    bins: int, samples: Place, offsets: Place, window: Place, table: Place, work: Place
) -> None:
    radix, size, offset = _RADICES[bins][0], 2 * bins, offsets[0]
    with loop(work.builder, size // radix, LANES) as at:
        values, weights, into = samples.moved(at), window.moved(at), work.moved(at, radix)
        outputs = _dft(lambda n: (values[n] - offset) * weights[n], range(0, size, size // radix))
        done = dict(_twiddled(outputs, table.moved(at, 2 * radix)))
        for k, lane in product(range(0, radix, 2), range(_PAIRS)):
            into[2 * (lane * radix + k)] = done[k].picked(_PARTS[lane::_PAIRS], done[k + 1])


def _write_second_pass(bins: int, table: Place, work: Place, spectrum: Place) -> None:
    (width, radix, groups), size = _RADICES[bins], 2 * bins
    with loop(work.builder, groups) as group, loop(work.builder, 2 * width, LANES) as at:
        values = work.moved(group, 2 * width).moved(at)
        outputs = _dft(values.__getitem__, range(0, size, size // radix))
        for k, value in _twiddled(outputs, table.moved(group, 2 * LANES * radix)):
            values[k * size // radix] = value
        # This pass leaves the memory idle, so it sends for what the next will fill.
        share = spectrum.moved(group, size // groups).moved(at, radix)
        for line in range(0, LANES * radix, CACHE_LINE_BYTES // FLOAT32.itemsize):
            (share + line).prefetch()


def _write_third_pass(bins: int, work: Place, spectrum: Place) -> None:
    (width, groups, radix), size = _RADICES[bins], 2 * bins
    with loop(work.builder, groups) as group, loop(work.builder, 2 * width, LANES) as at:
        values = work.moved(group, size // groups).moved(at)
        into = spectrum.moved(group, 2 * width).moved(at)
        for k, value in _dft(values.__getitem__, range(0, size // groups, 2 * width)):
            into[k * size // radix] = value


def _write_mean_power(bins: int, frames: Place, power: Place) -> None:
    with loop(power.builder, bins, LANES) as at:
        places = [frames.moved(at, 2) + 2 * bins * frame for frame in range(FRAMES_PER_ROW)]
        low, high = (reduce(add, (p[half] * p[half] for p in places)) for half in (0, LANES))
        total = low.picked(_PARTS[:, 0], high) + low.picked(_PARTS[:, 1], high)
        power.moved(at)[0] = total.scaled([1 / FRAMES_PER_ROW])
