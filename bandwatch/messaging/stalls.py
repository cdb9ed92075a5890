"""What this process is waiting for, so that its health can tell when that takes too long."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STALLED_AFTER_S = 4
_waits: dict[object, tuple[str | Callable[[], str], float]] = {}


@contextmanager
def waiting_for(what: str | Callable[[], str]) -> Iterator[None]:
    key = object()
    _waits[key] = what, time.monotonic()
    try:
        yield
    finally:
        del _waits[key]


def current() -> str:
    """The longest wait, if it is a stall; else ""."""
    for what, since_s in _waits.copy().values():  # the oldest comes first
        if (waited_s := time.monotonic() - since_s) > STALLED_AFTER_S:
            return f"stalled for {waited_s:.0f} s, waiting for {what() if callable(what) else what}"
    return ""
