"""A sweep, and how the hops of a log fall into sweeps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.errors import BandwatchError

MIN_BIN_HZ, MAX_BIN_HZ = 0.01, 100e6
MAX_SWEEP_BINS = 2**23
MAX_LEVEL_DB = 300.0
# Logs round the bin width, and one run's hops may differ in its last digits.
BIN_TOLERANCE = 1e-3


class SweepError(BandwatchError):
    """A sweep log that cannot be read."""


@dataclass(frozen=True, slots=True)
class Sweep:
    """One pass of a receiver over its range: hops in any order, which may overlap or leave gaps."""

    time_s: float  # Unix time if `dated`; otherwise only differences mean anything
    dated: bool
    bin_hz: float
    first_hz: Array  # (hops,) the centre of each hop's first bin
    counts: Array  # (hops,) bins in each hop
    levels_db: Floats  # the hops end to end; NaN is a missing bin


@dataclass(frozen=True)
class Hops:
    """Consecutive rows of a log. Every array but `levels_db` has one entry a row."""

    time_s: Array
    bin_hz: Array
    first_hz: Array
    counts: Array
    levels_db: Floats
    dated: bool


def same_bin_width(one_hz: float, other_hz: float) -> bool:
    return abs(one_hz - other_hz) <= BIN_TOLERANCE * one_hz


def gather_sweeps(batches: Iterable[Hops]) -> Iterator[Sweep]:
    """Group hops into sweeps. Only a hop that comes round again proves that a new one has begun."""
    seen: set[float] = set()
    pieces: list[Sweep] = []
    bin_hz, held_bins, is_first = 0.0, 0, True
    failure = None
    try:
        for hops in batches:
            times, widths = hops.time_s.tolist(), hops.bin_hz.tolist()
            offsets = [0, *np.cumsum(hops.counts).tolist()]
            starts = []
            for row, first_hz in enumerate(hops.first_hz.tolist()):
                is_new = first_hz in seen or not same_bin_width(widths[row], bin_hz)
                if is_first and seen and not is_new:
                    # A log that starts mid-sweep falls into step where the range starts again.
                    before_s = times[row - 1] if row else pieces[-1].time_s
                    is_new = times[row] > before_s and all(first_hz < other for other in seen)
                if is_new:
                    starts.append(row)
                    is_first, bin_hz, held_bins = not seen, widths[row], -offsets[row]
                    seen.clear()
                seen.add(first_hz)
            held_bins += offsets[-1]
            if held_bins > MAX_SWEEP_BINS:
                raise SweepError(f"a sweep has more than {MAX_SWEEP_BINS:,} bins; use wider bins")
            for index, (start, end) in enumerate(pairwise([0, *starts, len(times)])):
                if index and pieces:
                    yield _joined(pieces)
                    pieces = []
                if start < end:
                    rows, bins = slice(start, end), slice(offsets[start], offsets[end])
                    parts = hops.first_hz[rows], hops.counts[rows], hops.levels_db[bins]
                    pieces.append(Sweep(times[start], hops.dated, widths[start], *parts))
    except (SweepError, KeyboardInterrupt) as error:
        failure = error  # what came before a bad row, or Ctrl-C, is still good
    if pieces and held_bins <= MAX_SWEEP_BINS:
        yield _joined(pieces)
    if failure:
        raise failure


def _joined(pieces: list[Sweep]) -> Sweep:
    if len(pieces) == 1:
        return pieces[0]
    return Sweep(
        pieces[0].time_s,
        pieces[0].dated,
        pieces[0].bin_hz,
        np.concatenate([piece.first_hz for piece in pieces]),
        np.concatenate([piece.counts for piece in pieces]),
        np.concatenate([piece.levels_db for piece in pieces]),
    )
