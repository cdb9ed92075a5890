"""A log of any length and span as a picture of bounded size, gathered block by block."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.sweeps.blocks import PsdBlock

MOST_ROWS, MOST_COLUMNS = 1024, 4096


@dataclass(frozen=True)
class Axis:
    """`count` even cells from `start`."""

    start: float
    step: float
    count: int

    @property
    def end(self) -> float:
        return self.start + self.step * self.count

    def edges(self) -> Array:
        return self.start + self.step * np.arange(self.count + 1)

    def covering(self, low: float, high: float, most: int) -> "Axis":
        """Grown to take in a range, with its cells doubled as often as that needs."""
        slack = self.step / 100
        start, step = self.start if low > self.start - slack else low, self.step
        span = max(self.end, high - slack) - start - slack
        while span > most * step:
            step *= 2
        return Axis(start, step, max(int(np.ceil(span / step)), 1))


class Waterfall:
    """Each cell keeps the highest level that fell in it, so no narrow or brief emission is lost."""

    def __init__(self) -> None:
        self.levels_db: Floats = np.empty((0, 0), np.float32)  # (times, frequencies)
        self.times_s = self.frequencies_hz = Axis(0, 0, 0)

    def add(self, block: PsdBlock) -> None:
        times_s = np.array(block.times_s)
        edges_hz = block.first_hz + block.bin_hz * (
            block.lead_bins - 0.5 + np.arange(block.core_bins + 1)
        )
        if not self.levels_db.size:
            self.times_s = Axis(times_s[0], max(np.diff(times_s).mean(), 1e-3), 1)
            self.frequencies_hz = Axis(edges_hz[0], block.bin_hz, 1)
            self.levels_db = np.full((1, 1), np.nan, np.float32)
        old = self.levels_db, self.times_s.edges(), self.frequencies_hz.edges()
        axes = (
            self.times_s.covering(times_s[0], times_s[-1], MOST_ROWS),
            self.frequencies_hz.covering(edges_hz[0], edges_hz[-1], MOST_COLUMNS),
        )
        if axes != (self.times_s, self.frequencies_hz):
            self.times_s, self.frequencies_hz = axes
            self.levels_db = np.full((axes[0].count, axes[1].count), np.nan, np.float32)
            self._paint(*old)
        core_db = block.levels_db()[block.lead_sweeps :, block.lead_bins :][:, : block.core_bins]
        self._paint(core_db, times_s, edges_hz)

    def _paint(self, levels_db: Floats, times_s: Array, edges_hz: Array) -> None:
        spans = []
        for index, (axis, edges) in enumerate(
            [(self.times_s, times_s), (self.frequencies_hz, edges_hz)]
        ):
            cells = (edges - axis.start) / axis.step
            first = min(max(int(cells[0] + 0.01), 0), axis.count - 1)
            last = min(max(int(np.ceil(cells[-1] - 0.01)), first + 1), axis.count)
            starts = np.searchsorted(cells[1:-1], np.arange(first, last) + 0.01)
            starts[0] = 0
            if len(starts) != levels_db.shape[index] or (np.diff(starts) != 1).any():
                levels_db = np.fmax.reduceat(levels_db, starts, axis=index)
            spans.append(slice(first, last))
        target = self.levels_db[spans[0], spans[1]]
        np.fmax(target, levels_db, out=target)
