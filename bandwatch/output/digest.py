"""Whole emissions from a recording of any length, in bounded memory."""

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from bandwatch.joining import Joiner, start_order
from bandwatch.output.text import format_counts
from bandwatch.results import Result

MAX_SHOWN = 1000


def energy(result: Result) -> float:
    return float(result.emission.on_s * 10 ** (result.emission.power_dbfs / 10))


class Digest:
    """Joins results as they come, counts the whole emissions, and keeps the most energetic.

    Artefacts are kept apart: they are not counted, not given to `on_whole`, and crowd nothing out.
    """

    def __init__(self, on_whole: Callable[[Result], None] | None = None) -> None:
        self.label_counts: Counter[str] = Counter()
        self.artefact_count = 0
        # Both in order of start, after `finish`.
        self.shown: list[Result] = []
        self.artefacts: list[Result] = []
        self._on_whole = on_whole
        self._joiner = Joiner(self._take)

    def add(self, piece: Result) -> None:
        """Pieces must come block by block."""
        emission = replace(piece.emission, excerpt=b"", evidence=b"")
        self._joiner.add(replace(piece, emission=emission, probabilities={}))

    def finish(self) -> None:
        self._joiner.finish()
        for kept in self.shown, self.artefacts:
            kept[:] = sorted(heapq.nlargest(MAX_SHOWN, kept, key=energy), key=start_order)

    def _take(self, whole: Result) -> None:
        if whole.emission.artefact is None:
            kept = self.shown
            self.label_counts[whole.label] += 1
            if self._on_whole:
                self._on_whole(whole)
        else:
            kept = self.artefacts
            self.artefact_count += 1
        kept.append(whole)
        if len(kept) > 2 * MAX_SHOWN:
            kept[:] = heapq.nlargest(MAX_SHOWN, kept, key=energy)

    def summary(self) -> str:
        line = "No emissions found."
        if total := self.label_counts.total():
            line = f"{total:,} emission{'s' * (total > 1)}: {format_counts(self.label_counts)}."
        if total > len(self.shown):
            line += f" Shown are the {len(self.shown):,} strongest; --json and --sigmf give all."
        if self.artefact_count > len(self.artefacts):
            line += f" Of the artefacts, the {len(self.artefacts):,} strongest are shown."
        return line
