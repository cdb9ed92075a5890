"""Runs concurrent small requests as one batch, and never waits for a batch to fill."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from prometheus_client import Counter

from bandwatch.arrays import Array, Floats
from bandwatch.models.model import Model

SMALL_BYTES = 64 * 1024  # of frames; past it, sharing a batch saves next to nothing
LARGE_THREADS = 2  # which share each larger request; so few leave the stream its share of the CPU
_BATCHES = Counter("bandwatch_inference_batches", "Runs of a model for the inference API")
_FRAMES = Counter("bandwatch_inference_frames", "Frames answered by the inference API")


@dataclass(eq=False)
class _Job:
    model: Model
    frames: Array
    answer: Future[Floats] = field(default_factory=Future)
    is_called: threading.Event = field(default_factory=threading.Event)  # answered, or to lead


class Batcher:
    """The first caller in the queue leads: its own thread runs all that waits for its model.

    A lone request is therefore run at once, and a batch is whatever came in during the one before.
    """

    def __init__(self) -> None:
        self._queue: list[_Job] = []
        self._lock = threading.Lock()
        self._for_large = ThreadPoolExecutor(LARGE_THREADS)

    def predict(self, model: Model, frames: Array) -> Floats:
        """As `model.predict`. Frames that it would refuse must not come here: all would fail."""
        if frames.nbytes > SMALL_BYTES:
            parts = np.array_split(frames, min(LARGE_THREADS, len(frames)))
            return np.concatenate(list(self._for_large.map(partial(_predict, model), parts)))
        job = _Job(model, frames)
        with self._lock:
            self._queue.append(job)
            is_first = len(self._queue) == 1
        if not is_first:
            job.is_called.wait()
        if not job.answer.done():
            self._lead(model)
        return job.answer.result()

    def _lead(self, model: Model) -> None:
        with self._lock:
            batch = [job for job in self._queue if job.model is model]
        _answer(model, batch)
        with self._lock:
            self._queue = [job for job in self._queue if not job.answer.done()]
            for job in [*self._queue[:1], *batch]:
                job.is_called.set()


def _answer(model: Model, batch: Sequence[_Job]) -> None:
    try:
        probabilities = _predict(model, np.concatenate([job.frames for job in batch]))
    except Exception as error:
        for job in batch:
            job.answer.set_exception(error)
        return
    start = 0
    for job in batch:
        job.answer.set_result(probabilities[start : start + len(job.frames)])
        start += len(job.frames)


def _predict(model: Model, frames: Array) -> Floats:
    probabilities = model.predict(frames)
    _BATCHES.inc()
    _FRAMES.inc(len(frames))
    return probabilities
