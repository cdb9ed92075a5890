"""Follows what was published through the topics, by their offsets, until history has it all."""

from collections import deque
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from bandwatch.messaging.offsets import Span
from bandwatch.messaging.topics import FEATURES, IQ, PSD, RESULTS

Batch = TypeVar("Batch")

_STAGES = ((IQ, PSD), (FEATURES,), (RESULTS,))
TRANSIT_TOPICS = [topic for stage in _STAGES for topic in stage]


class Transit(Generic[Batch]):
    """A batch has passed a stage once its readers have committed the ends that it found there."""

    def __init__(self) -> None:
        self._queues: list[deque[tuple[Batch, dict[Any, int]]]] = [deque() for _ in _STAGES]

    def advance(self, spans: Mapping[Any, Span], published: list[Batch]) -> list[Batch]:
        """Take in what was `published` before `spans` were read, and return what has finished."""
        moving = published
        for stage, queue in zip(_STAGES, self._queues, strict=True):
            names = {topic.name for topic in stage}
            ends = {key: span.end for key, span in spans.items() if key[0] in names}
            queue.extend((batch, ends) for batch in moving)
            moving = []
            while queue and all(  # a log that has lost its tail may never reach that end again
                spans[key].next >= min(end, spans[key].end) for key, end in queue[0][1].items()
            ):
                moving.append(queue.popleft()[0])
        return moving
