"""Back-pressure: a writer waits while its topic is at its share of the byte budget."""

import threading
import time
from collections.abc import Callable

from bandwatch.messaging.cluster import Cluster
from bandwatch.messaging.stalls import waiting_for
from bandwatch.messaging.topics import SEGMENT_BYTES, Topic

_FRAMING_BYTES = 128  # what Kafka adds to a record on disk, and a little more
_PAUSE_S = 0.2


class Budget:
    """Asks the broker once per segment of writing, so it costs nothing when idle.

    Each further process that writes to the topic can take it over its share by one segment.
    """

    def __init__(self, cluster: Cluster, topic: Topic) -> None:
        self._cluster, self._topic = cluster, topic
        self._turn = threading.Lock()
        self._credit_bytes = 0
        self._in_flight: list[int] = []  # the sizes of records that the broker may not have yet

    def take(self, size_bytes: int, is_wanted: Callable[[], bool] = lambda: True) -> bool:
        """Wait for room for one record, and `settle` later. False if it stops being wanted."""
        cost = size_bytes + _FRAMING_BYTES
        with self._turn, waiting_for(f"room in the byte budget of {self._topic.name}"):
            while is_wanted():
                if self._topic.reader is None:  # its oldest records make room
                    self._credit_bytes = cost
                elif cost > self._credit_bytes:
                    # In this order, a record that lands meanwhile counts twice rather than never.
                    used = sum(self._in_flight) + self._cluster.disk_bytes(self._topic)
                    room = self._cluster.budget_bytes(self._topic) - used
                    self._credit_bytes = min(room, SEGMENT_BYTES)
                if self._spend(cost):
                    return True
                time.sleep(_PAUSE_S)
        return False

    def take_at_once(self, size_bytes: int) -> bool:
        """As `take`, but only if that needs neither the broker nor a wait."""
        with self._turn:
            return self._spend(size_bytes + _FRAMING_BYTES)

    def _spend(self, cost: int) -> bool:
        if has_room := cost <= self._credit_bytes:
            self._credit_bytes -= cost
            self._in_flight.append(cost)
        return has_room

    def settle(self, size_bytes: int) -> None:
        """The record's send has ended, well or not."""
        self._in_flight.remove(size_bytes + _FRAMING_BYTES)
