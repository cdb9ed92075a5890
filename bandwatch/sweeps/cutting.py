"""Cutting a stream of sweeps into blocks, from the sweeps alone: any replay gives the same."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from bandwatch.sweeps.blocks import MAX_BLOCK_LEVELS, PsdBlock, PsdStream
from bandwatch.sweeps.stitching import lay_out
from bandwatch.sweeps.sweep import Sweep, SweepError, same_bin_width

MIN_WINDOW_SWEEPS, MAX_WINDOW_SWEEPS = 8, 64
USUAL_WINDOW_S, MAX_WINDOW_S = 30.0, 900.0
MAX_WINDOW_LEVELS = 2**23
MARGIN_HZ = 40e6  # half of the widest emission, and as much again and more for its surroundings
MAX_TILE_BINS = MAX_BLOCK_LEVELS // MIN_WINDOW_SWEEPS
MIN_CORE_BINS = 2**13
LONE_SWEEP_S, SHORTEST_SWEEP_S = 1.0, 1e-3
STAMP_RESOLUTION_S = 1.0  # of the coarsest logs: a smaller step back is no step of the clock


def cut_psd_blocks(stream: PsdStream, sweeps: Iterable[Sweep]) -> Iterator[PsdBlock]:
    """Cut sweeps into blocks. If the clock is set back, `start_unix_ns` follows it.

    The stream's own time, in `times_s`, never runs backwards.
    """
    earlier: list[Sweep] = []
    first_sweep, elapsed_s, last_stamp_s, pace_s = 0, 0.0, None, LONE_SWEEP_S
    stated_s = 0.0
    for window in _windows(sweeps):
        if last_stamp_s is None:
            last_stamp_s = window[0].time_s
        elif _steps_back(last_stamp_s, window[0].time_s):
            last_stamp_s = window[0].time_s - pace_s
        steps_s = np.diff([last_stamp_s, *(sweep.time_s for sweep in window)]).clip(min=0)
        starts_s = (elapsed_s + np.cumsum(steps_s)).tolist()
        origin_s = window[0].time_s - starts_s[0]
        if window[0].dated and (not first_sweep or _steps_back(stated_s, origin_s)):
            stream, stated_s = replace(stream, start_unix_ns=round(origin_s * 1e6) * 1000), origin_s
        if len(window) > 1:
            pace_s = max(float(steps_s[1:].mean()), SHORTEST_SWEEP_S)
        elif first_sweep:
            pace_s = min(max(float(steps_s[0]), SHORTEST_SWEEP_S), MAX_WINDOW_S)
        lead = _lead_for(window, earlier)
        yield from _tiles(stream, first_sweep, lead, window, (*starts_s, starts_s[-1] + pace_s))
        earlier, first_sweep = lead + window, first_sweep + len(window)
        elapsed_s, last_stamp_s = starts_s[-1], window[-1].time_s


def _steps_back(before_s: float, after_s: float) -> bool:
    return after_s < before_s - STAMP_RESOLUTION_S


def _windows(sweeps: Iterable[Sweep]) -> Iterator[list[Sweep]]:
    window: list[Sweep] = []
    levels, failure = 0, None
    try:
        for sweep in sweeps:
            if window and not (
                same_bin_width(window[0].bin_hz, sweep.bin_hz)
                and abs(sweep.time_s - window[0].time_s) <= MAX_WINDOW_S
                and not _steps_back(window[-1].time_s, sweep.time_s)
            ):
                yield window
                window, levels = [], 0
            window.append(sweep)
            levels += sweep.levels_db.size
            is_enough = len(window) >= MIN_WINDOW_SWEEPS and (
                sweep.time_s - window[0].time_s >= USUAL_WINDOW_S
                or levels + sweep.levels_db.size > MAX_BLOCK_LEVELS
            )
            if is_enough or len(window) == MAX_WINDOW_SWEEPS or levels >= MAX_WINDOW_LEVELS:
                yield window
                window, levels = [], 0
    except (SweepError, KeyboardInterrupt) as error:
        failure = error  # what came before a bad row, or Ctrl-C, is still good
    if window:
        yield window
    if failure:
        raise failure


def _lead_for(window: list[Sweep], earlier: list[Sweep]) -> list[Sweep]:
    """A short window borrows the sweeps before it, so that it is judged on as much evidence."""
    most = min(MIN_WINDOW_SWEEPS, MAX_WINDOW_LEVELS // max(s.levels_db.size for s in window))
    borrowed = earlier[::-1][: max(most - len(window), 0)][::-1]
    return [sweep for sweep in borrowed if same_bin_width(window[0].bin_hz, sweep.bin_hz)]


def _tiles(
    stream: PsdStream,
    first_sweep: int,
    lead: list[Sweep],
    window: list[Sweep],
    times_s: tuple[float, ...],
) -> Iterator[PsdBlock]:
    grid = lay_out(lead + window)
    bin_count, most_bins = grid.bin_count, min(MAX_TILE_BINS, MAX_BLOCK_LEVELS // grid.sweep_count)
    margin = min(round(MARGIN_HZ / grid.bin_hz), most_bins // 4)
    core = min(max(MIN_CORE_BINS, 8 * margin), most_bins - 2 * margin)
    if bin_count <= core + 2 * margin:
        core = bin_count
    # A log may hold ranges that lie far apart; only the tiles that some hop touches are made.
    spans = np.stack([grid.starts // core, (grid.starts + grid.counts - 1) // core], axis=1)
    distinct = spans[np.unique(spans.sum(axis=1), return_index=True)[1]].tolist()
    for tile in sorted({tile for first, last in distinct for tile in range(first, last + 1)}):
        start, end = tile * core, min((tile + 1) * core, bin_count)
        low, high = max(start - margin, 0), min(end + margin, bin_count)
        levels_db, seams = grid.stitch(low, high)
        yield PsdBlock(
            stream,
            first_sweep,
            len(lead),
            times_s,
            grid.first_hz + low * grid.bin_hz,
            grid.bin_hz,
            start - low,
            end - start,
            tuple(seams.tolist()),
            levels_db.tobytes(),
        )
