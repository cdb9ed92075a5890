"""Admission control: live sensors go first, and each sensor gets a fair share of the pipeline.

The topics are first in, first out, so a block waits for all that is ahead of it. Ingest therefore
keeps the queue short, with a window on the bytes in flight: those whose results are not yet in
history. The window is what the pipeline finished in the last T seconds, which by Little's law holds
the delay to about T, whatever the pipeline's speed. A sensor that is held back is only
acknowledged later, so it needs to know nothing of this.

- Recordings share what the live sensors leave of the window.
- A live sensor waits only if it has more than its share and another live one has far less. If all
  are alike in sending too much, or the pipeline stands still, Kafka takes the backlog.
"""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Set
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NoReturn

from bandwatch.messaging.cluster import BrokerError
from bandwatch.messaging.offsets import Span
from bandwatch.messaging.topics import MIB
from bandwatch.messaging.transit import Transit

RECORDING_DELAY_S, LIVE_DELAY_S = 1.1, 2.0  # each takes in about 0.7 s for commits to be seen
MIN_WINDOW_BYTES = 8 * MIB
_MIN_RECORD_BYTES = 2**16  # a smaller one costs the pipeline as much
_LOOK_INTERVAL_S = 0.2
_STALLED_AFTER_S, _LATELY_S = 5, 10

IsWanted = Callable[[], bool]
Send = Callable[[IsWanted], Future[None]]


class FairShare:
    """Any thread may send, while one runs `watch`."""

    def __init__(
        self, read_spans: Callable[[], Mapping[Any, Span]], live_names: Callable[[], Set[str]]
    ) -> None:
        self._read_spans, self._live_names = read_spans, live_names
        self._changed = threading.Condition()
        self._live: Set[str] = set()
        # Bytes by sensor: all that is in flight, and what was published since the last look.
        self._in_flight: Counter[str] = Counter()
        self._published: Counter[str] = Counter()
        self._transit: Transit[Counter[str]] = Transit()
        self._finished: deque[tuple[float, int]] = deque(maxlen=64)  # when, and how many bytes
        self._moved_at_s = 0.0
        self._held_at_s: dict[str, float] = {}

    def in_turn(
        self, sensor: str, size_bytes: int, send: Send, is_wanted: IsWanted
    ) -> Future[None]:
        """Call `send` in the sensor's turn, or once it is not wanted, and return its receipt."""
        cost = max(size_bytes, _MIN_RECORD_BYTES)

        def note_published(*_: object) -> None:
            with self._changed:
                self._published[sensor] += cost

        with self._changed:
            while not self.may_send(sensor) and is_wanted():
                if sensor in self._live:
                    self._held_at_s[sensor] = time.monotonic()
                self._changed.wait(1)
            if not self._in_flight:
                self._moved_at_s = time.monotonic()
                self._changed.notify_all()
            self._in_flight[sensor] += cost
        try:
            receipt = send(is_wanted)
        except BaseException:
            note_published()
            raise
        receipt.add_done_callback(note_published)
        return receipt

    def held_back(self) -> set[str]:
        """The live sensors that have lately had to wait."""
        with self._changed:
            since_s = time.monotonic() - _LATELY_S
            self._held_at_s = {name: s for name, s in self._held_at_s.items() if s > since_s}
            return set(self._held_at_s)

    def may_send(self, sensor: str) -> bool:
        is_stalled = time.monotonic() - self._moved_at_s > _STALLED_AFTER_S
        live = [size for name, size in self._in_flight.items() if name in self._live]
        own = self._in_flight[sensor]
        if sensor in self._live:
            least = min((self._in_flight[name] for name in self._live - {sensor}), default=math.inf)
            return is_stalled or own < 2 * least or _has_room(own, live, self._window(LIVE_DELAY_S))
        rest = [size for name, size in self._in_flight.items() if name not in self._live]
        room = self._window(RECORDING_DELAY_S) - sum(live)
        return (is_stalled and not self._live) or _has_room(own, rest, room)

    def _window(self, delay_s: float) -> int:
        since_s = time.monotonic() - delay_s
        return sum(size for at_s, size in self._finished if at_s > since_s)

    def watch(self) -> NoReturn:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._in_flight)
            time.sleep(_LOOK_INTERVAL_S)
            with suppress(BrokerError):  # the pipeline then counts as stalled
                self.look()

    def look(self) -> None:
        with self._changed:
            self._live, published = self._live_names(), self._published.copy()
        finished = self._transit.advance(self._read_spans(), [published] if published else [])
        with self._changed:
            self._published -= published
            if done := sum(finished, Counter[str]()):
                self._in_flight -= done
                self._moved_at_s = time.monotonic()
                self._finished.append((self._moved_at_s, done.total()))
            self._changed.notify_all()


def _has_room(own_bytes: int, all_bytes: list[int], window_bytes: int) -> bool:
    """Whether the window has room, or else the sender has less than an equal part of it."""
    window_bytes = max(window_bytes, MIN_WINDOW_BYTES)
    return sum(all_bytes) < window_bytes or own_bytes * len(all_bytes) < window_bytes
