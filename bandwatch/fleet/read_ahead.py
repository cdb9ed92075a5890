"""Runs an iterator a few items ahead of its consumer, on a thread."""

import threading
from collections.abc import Generator
from contextlib import closing
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Generator[T, None, None], count: int) -> Generator[T, None, None]:
    """The same items in order, and then the same error, if there is one.

    At most `count` are made before the consumer is done with them. Once this is closed, `items`
    is too, as soon as it next yields.
    """
    made: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()
    room, is_closed = threading.Semaphore(count), threading.Event()

    def make() -> None:
        try:
            with closing(items):
                while room.acquire() and not is_closed.is_set():
                    made.put((next(items),))
        except BaseException as ending:
            made.put(ending)

    threading.Thread(target=make, daemon=True).start()
    try:
        while isinstance(outcome := made.get(), tuple):
            yield outcome[0]
            room.release()
        if not isinstance(outcome, StopIteration):
            raise outcome
    finally:
        is_closed.set()
        room.release()
