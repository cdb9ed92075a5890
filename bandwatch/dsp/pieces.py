"""Cut a spectrogram, in frequency and time by turns, into the pieces that stand above its floor."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bandwatch.arrays import Floats
from bandwatch.dsp.spectra import column_sums, order_statistic, row_sums, runs
from bandwatch.dsp.spectrogram import Box

THRESHOLD = 3.0  # over the floor, in a mean of 3 x 3 cells; noise passes it once in 1e8
MIN_PEAK = 4.5
VALLEY_DEPTH = 6.0  # below the lesser of two peaks, for them to be two pieces
SKIRT_DEPTH = 400.0  # below its own peak, where a piece ends
BURST_DEPTH = 100.0  # below its own peak, where a burst ends
_MIN_EXCESS, _FAINT_EXCESS = 4.0, 300.0
_MAX_TURNS = 3


def find_pieces(levels: Floats, max_gap_rows: int) -> list[Box]:
    """The pieces in `levels` (rows, bins), bridging pauses of up to `max_gap_rows`."""
    return list(_cut(levels, Box(0, len(levels), 0, levels.shape[1]), max_gap_rows, _MAX_TURNS))


def _cut(levels: Floats, box: Box, max_gap_rows: int, turns: int) -> Iterator[Box]:
    spectrum = levels[box.rows, box.columns].max(axis=0)
    for low, high in _lobes(spectrum):
        excess = levels[box.rows, box.low + low : box.low + high] - 2
        is_lit = (excess > THRESHOLD - 2).any(axis=1)
        course = row_sums(np.maximum(excess, 0, out=excess)) * is_lit
        for start, stop in _bursts(course, max_gap_rows):
            part = Box(box.start + start, box.start + stop, box.low + low, box.low + high)
            if turns > 1 and part.length < box.length:
                yield from _cut(levels, part, max_gap_rows, turns - 1)
            else:
                yield _without_skirts(levels, part)


def _lobes(spectrum: Floats) -> Iterator[tuple[int, int]]:
    for low, high in runs(spectrum > THRESHOLD, max_gap=1):
        if spectrum[low:high].max() > MIN_PEAK:
            yield from pairwise([low, *_valleys(spectrum[low:high], low), high])


def _valleys(levels: Floats, first: int) -> Iterator[int]:
    rims = np.minimum(np.maximum.accumulate(levels), np.maximum.accumulate(levels[::-1])[::-1])
    if not (rims > VALLEY_DEPTH * levels).any():  # spares most lobes the slow walk
        return
    peak = valley = 0.0
    valley_at = first
    for at, level in enumerate(levels.tolist(), first):
        if level > (rim := VALLEY_DEPTH * valley) and peak > rim > 0:
            yield valley_at
            peak = valley = level
        elif level > peak:
            peak = valley = level
        elif level < valley:
            valley, valley_at = level, at


def _bursts(course: Floats, max_gap_rows: int, first: int = 0) -> Iterator[tuple[int, int]]:
    """The loudest bursts, and then whatever much fainter ones lie clear of them."""
    peak = float(course.max()) if len(course) else 0
    if peak <= _MIN_EXCESS:
        return
    background = float(order_statistic(course, 0.2))  # such as a spur within the burst's band
    is_faint = background < min(peak / 20, _FAINT_EXCESS)
    least = max(peak / BURST_DEPTH, 3 * background * is_faint)
    clear_from = 0
    for start, stop in runs(course > least, max_gap_rows):
        if course[start:stop].max() > max(_MIN_EXCESS, 2 * least):
            before = course[clear_from : max(start - 2, 0)]
            yield from _bursts(before, max_gap_rows, first + clear_from)
            yield first + start, first + stop
            clear_from = stop + 2
    yield from _bursts(course[clear_from:], max_gap_rows, first + clear_from)


def _without_skirts(levels: Floats, box: Box) -> Box:
    spectrum = column_sums(levels[box.rows, box.columns])
    # A carrier's line towers over its sidebands, so measure from the shoulder beside it.
    highest = np.sort(spectrum)[-5:]
    kept = (spectrum >= max(highest[0], highest[-1] / 10) / SKIRT_DEPTH).nonzero()[0]
    return Box(box.start, box.stop, box.low + int(kept[0]), box.low + int(kept[-1]) + 1)
