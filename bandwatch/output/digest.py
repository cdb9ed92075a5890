"""Whole emissions from a recording of any length, in bounded memory."""

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from bandwatch.joining import join_results
from bandwatch.results import Cut, Result

BATCH_PIECES = 10_000
MAX_SHOWN = 1000


def energy(result: Result) -> float:
    return float(result.emission.duration_s * 10 ** (result.emission.power_dbfs / 10))


class Digest:
    """Joins results as they come, counts the whole emissions, and keeps the most energetic."""

    def __init__(self, on_whole: Callable[[Result], None] | None = None) -> None:
        self.label_counts: Counter[str] = Counter()
        self.shown: list[Result] = []  # in order of start
        self._on_whole = on_whole
        self._unfinished: list[Result] = []
        self._batch: list[Result] = []

    def add(self, piece: Result) -> None:
        """Pieces must come block by block."""
        emission = replace(piece.emission, excerpt=b"")
        self._batch.append(replace(piece, emission=emission, probabilities={}))
        if len(self._batch) >= BATCH_PIECES:
            self._settle(min(piece.emission.start_s for piece in self._batch))

    def finish(self) -> None:
        self._settle(float("inf"))

    def _settle(self, horizon_s: float) -> None:
        """Whatever was cut off after `horizon_s` may yet go on, and waits for the next batch."""
        joined = join_results(self._unfinished + self._batch)
        self._unfinished, self._batch = [], []
        for result in joined:
            if result.emission.cut & ~Cut.START and result.emission.end_s >= horizon_s:
                self._unfinished.append(result)
                continue
            self.label_counts[result.label] += 1
            self.shown.append(result)
            if self._on_whole:
                self._on_whole(result)
        self.shown = sorted(
            heapq.nlargest(MAX_SHOWN, self.shown, key=energy),
            key=lambda result: (result.emission.start_s, result.emission.offset_hz),
        )

    def summary(self) -> str:
        total = self.label_counts.total()
        if not total:
            return "No emissions found."
        counts = ", ".join(f"{count:,} {label}" for label, count in self.label_counts.most_common())
        line = f"{total:,} emission{'s' * (total > 1)}: {counts}."
        if total > len(self.shown):
            line += f" Shown are the {len(self.shown):,} strongest; --json and --sigmf give all."
        return line
