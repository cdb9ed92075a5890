"""Back-pressure: a writer waits while its topic is at its share of the byte budget."""

import math
import threading
import time
from collections.abc import Callable

from bandwatch.messaging.cluster import RESERVED_DISK_BYTES, Cluster
from bandwatch.messaging.stalls import waiting_for
from bandwatch.messaging.topics import MAX_RECORD_BYTES, MIB, SEGMENT_BYTES, Topic

_FRAMING_BYTES = 128  # what Kafka adds to a record on disk, and a little more
_PAUSE_S = 0.2


class Budget:
    """Asks the broker once per segment of writing, so it costs nothing when idle.

    Each further process that writes to the topic can take it over its share by one segment.
    One that brings in new data `spares_disk`: it also waits while the broker's disk is nearly full.
    """

    def __init__(self, cluster: Cluster, topic: Topic, spares_disk: bool = False) -> None:
        self._cluster, self._topic, self._spares_disk = cluster, topic, spares_disk
        self._turn = threading.Lock()
        self._credit_bytes = 0
        self._in_flight: list[int] = []  # the sizes of records that the broker may not have yet

    def take(self, size_bytes: int, is_wanted: Callable[[], bool] = lambda: True) -> bool:
        """Wait for room for one record, and `settle` later. False if it stops being wanted."""
        cost = size_bytes + _FRAMING_BYTES
        with self._turn, waiting_for(self._what_is_short):
            while is_wanted():
                if self._topic.reader is None:  # its oldest records make room
                    self._credit_bytes = cost
                elif cost > self._credit_bytes:
                    # In this order, a record that lands meanwhile counts twice rather than never.
                    used = sum(self._in_flight) + self._cluster.disk_bytes(self._topic)
                    room = self._cluster.budget_bytes(self._topic) - used
                    self._credit_bytes = int(min(room, self._disk_room_bytes(), SEGMENT_BYTES))
                if self._spend(cost):
                    return True
                time.sleep(_PAUSE_S)
        return False

    def _disk_room_bytes(self) -> float:
        return self._cluster.free_bytes - RESERVED_DISK_BYTES if self._spares_disk else math.inf

    def _what_is_short(self) -> str:
        if self._disk_room_bytes() < MAX_RECORD_BYTES:
            free_mib = self._cluster.free_bytes / MIB
            return f"room on Kafka's disk, which is full: {free_mib:.0f} MiB are free"
        return f"room in the byte budget of {self._topic.name}"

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
