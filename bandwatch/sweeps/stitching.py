"""From hops to one even grid of bins, with the receiver's own passband taken out."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.compiled import compiled
from bandwatch.sweeps.sweep import Sweep

MIN_HOPS_FOR_PASSBAND = 6
MIN_HOP_BINS = 4  # with fewer, a hop has no shape of its own, and every edge is near a seam
_MOST_HOPS_SAMPLED = 96


@dataclass(frozen=True)
class Grid:
    """Some sweeps, with each hop given its place among bins counted from `first_hz`."""

    first_hz: float
    bin_hz: float
    sweep_count: int
    sweep_of_hop: Array
    starts: Array
    counts: Array
    offsets: Array  # of each hop in `levels_db`
    levels_db: Floats
    passband_db: Floats  # what the receiver adds to each bin of a hop of that length

    @property
    def bin_count(self) -> int:
        return int((self.starts + self.counts).max())

    def stitch(self, low: int, high: int) -> tuple[Floats, Array]:
        """The levels (sweeps, high - low) of a range of bins, and the seams between its hops."""
        hops = np.flatnonzero((self.starts < high) & (self.starts + self.counts > low))
        levels_db, owners = _stitch(
            np.full((self.sweep_count, high - low), np.nan, np.float32),
            self.sweep_of_hop[hops],
            self.starts[hops] - low,
            self.counts[hops],
            self.offsets[hops],
            self.levels_db,
            self.passband_db,
        )
        return levels_db, np.flatnonzero(np.diff(owners)) + 1


def lay_out(sweeps: list[Sweep]) -> Grid:
    bin_hz = sweeps[0].bin_hz
    first_hz = np.concatenate([sweep.first_hz for sweep in sweeps])
    counts = np.concatenate([sweep.counts for sweep in sweeps]).astype(np.int64)
    levels_db = np.concatenate([sweep.levels_db for sweep in sweeps])
    starts = np.rint((first_hz - first_hz.min()) / bin_hz).astype(np.int64)
    offsets = np.cumsum(counts) - counts
    return Grid(
        float(first_hz.min()),
        bin_hz,
        len(sweeps),
        np.repeat(np.arange(len(sweeps)), [sweep.counts.size for sweep in sweeps]),
        starts,
        counts,
        offsets,
        levels_db,
        _passband_db(starts, counts, offsets, levels_db),
    )


def _passband_db(starts: Array, counts: Array, offsets: Array, levels_db: Floats) -> Floats:
    """The shape that most hops share whatever they are tuned to: sagging edges and a DC spike."""
    length = int(counts.max())
    whole = np.flatnonzero(counts == length)
    tunings, tuning_of_hop = np.unique(starts[whole], return_inverse=True)
    if tunings.size < MIN_HOPS_FOR_PASSBAND or length < MIN_HOP_BINS:
        return np.zeros(length, np.float32)
    shapes = _mean_shapes(levels_db, offsets[whole], tuning_of_hop, tunings.size, length)
    shapes = shapes[:: -(-tunings.size // _MOST_HOPS_SAMPLED)]
    shapes -= _middle(shapes.T)[:, None]
    shared = _middle(shapes)
    # Among a few busy hops a median is mostly chance: keep only what stands clear of the scatter.
    doubt = 3 * _middle(abs(shapes - shared)) / np.sqrt(len(shapes))
    trust = np.maximum(1 - (doubt / np.maximum(abs(shared), 1e-6)) ** 2, 0)
    passband_db: Floats = (shared * trust).astype(np.float32)
    return passband_db


def _middle(values: Floats) -> Floats:
    """The median down the first axis; sorting is several times quicker than `np.median`."""
    ordered = np.sort(values, axis=0)
    middle: Floats = (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
    return middle


@compiled
def _mean_shapes(
    levels_db: Floats, offsets: Array, tuning_of_hop: Array, tunings: int, length: int
) -> Floats:
    """The mean over sweeps of each tuning's levels; a bin never seen repeats the one before."""
    sums = np.zeros((tunings, length), np.float32)
    seen = np.zeros((tunings, length), np.float32)
    for hop in range(offsets.size):
        row, row_seen = sums[tuning_of_hop[hop]], seen[tuning_of_hop[hop]]
        for index, level in enumerate(levels_db[offsets[hop] : offsets[hop] + length]):
            row[index] += 0 if np.isnan(level) else level
            row_seen[index] += not np.isnan(level)
    for tuning in range(tunings):
        level = sums[tuning].sum() / max(seen[tuning].sum(), 1)
        for index in range(length):
            if seen[tuning, index]:
                level = sums[tuning, index] / seen[tuning, index]
            sums[tuning, index] = level
    return sums


@compiled
def _stitch(
    tile: Floats,
    sweep_of_hop: Array,
    starts: Array,
    counts: Array,
    offsets: Array,
    levels_db: Floats,
    passband_db: Floats,
) -> tuple[Floats, Array]:
    """Fill `tile`. Where hops overlap, the bin further from its hop's edge wins."""
    depths = np.full(tile.shape, -1, np.int64)
    owners = np.full(tile.shape[1], -(2**62))
    owner_depths = np.full(tile.shape[1], -1)
    for hop in range(starts.size):
        start, count = starts[hop], counts[hop]
        row, row_depths = tile[sweep_of_hop[hop]], depths[sweep_of_hop[hop]]
        for index in range(max(0, -start), min(count, tile.shape[1] - start)):
            at, level = start + index, levels_db[offsets[hop] + index]
            depth = min(2 * index + 1, 2 * (count - 1 - index))  # odd and even: never a tie
            if depth > owner_depths[at]:
                owners[at], owner_depths[at] = start, depth
            if depth > row_depths[at] and not np.isnan(level):
                row[at] = level - passband_db[index] if count == passband_db.size else level
                row_depths[at] = depth
    return tile, owners
