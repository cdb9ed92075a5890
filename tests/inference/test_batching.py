import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.inference.batching import SMALL_BYTES, Batcher
from tests.pipeline.helpers import wait_until


class Held:
    """A model that doubles its frames, but not before it is let go."""

    def __init__(self):
        self.batches, self.may_go = [], threading.Event()

    def predict(self, frames):
        self.batches.append(len(frames))
        assert self.may_go.wait(60)
        if (frames < 0).any():
            raise ValueError("negative")
        return 2 * frames


def queued_behind_one(batcher, pool, model, jobs):
    first = pool.submit(batcher.predict, model, np.zeros((1, 1)))
    wait_until(lambda: model.batches)
    answers = [pool.submit(batcher.predict, *job) for job in jobs]
    wait_until(lambda: len(batcher._queue) == 1 + len(jobs))
    model.may_go.set()
    first.result(60)
    return answers


def test_what_comes_during_a_batch_is_the_next_one_for_each_model():
    batcher, model, other = Batcher(), Held(), Held()
    other.may_go.set()
    jobs = [(other if rows % 2 else model, np.full((rows, 1), rows)) for rows in range(1, 7)]
    with ThreadPoolExecutor(8) as pool:
        answers = queued_behind_one(batcher, pool, model, jobs)
    assert (model.batches, other.batches) == ([1, 2 + 4 + 6], [1 + 3 + 5])
    for answer, (_, frames) in zip(answers, jobs, strict=True):
        np.testing.assert_array_equal(answer.result(), 2 * frames)


def test_a_failure_reaches_its_whole_batch_and_no_later_one():
    batcher, model = Batcher(), Held()
    with ThreadPoolExecutor(4) as pool:
        answers = queued_behind_one(batcher, pool, model, [(model, -np.ones((1, 1)))] * 2)
    for answer in answers:
        with pytest.raises(ValueError, match="negative"):
            answer.result()
    assert batcher.predict(model, np.ones((1, 1))) == 2


def test_a_large_request_holds_up_no_small_one():
    batcher, slow, quick = Batcher(), Held(), Held()
    quick.may_go.set()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(batcher.predict, slow, np.zeros((SMALL_BYTES, 1)))
        wait_until(lambda: slow.batches)
        assert batcher.predict(quick, np.ones((1, 1))) == 2
        slow.may_go.set()


def test_many_callers_each_get_what_they_would_alone():
    batcher, model = Batcher(), load_model("compact")
    frames = np.random.default_rng(0).standard_normal((300, 1, 256), np.float32).view(np.complex64)
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda one: batcher.predict(model, one), frames))
    np.testing.assert_allclose(answers, [model.predict(one) for one in frames], atol=1e-4)


def test_a_large_request_is_shared_between_threads_and_keeps_its_order():
    model, frames = Held(), np.arange(SMALL_BYTES + 1)[:, None]
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(Batcher().predict, model, frames)
        wait_until(lambda: len(model.batches) == 2)
        model.may_go.set()
    np.testing.assert_array_equal(answer.result(), 2 * frames)
