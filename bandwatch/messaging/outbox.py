"""A stream's outputs on their way to Kafka. A request costs far more than a record in it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from bandwatch.messaging.budget import Budget
from bandwatch.messaging.patience import patiently
from bandwatch.messaging.stalls import waiting_for
from bandwatch.messaging.topics import MIB, Topic

INTERVAL_S = 0.15  # between requests; after a pause, the first record goes at once
BATCH_BYTES = 2 * MIB

Send = Callable[[str, bytes, float], Awaitable[object]]  # to a topic, with a timestamp


class Outbox:
    """One task at a time may use it."""

    def __init__(self, send: Send, budgets: dict[Topic, Budget]) -> None:
        self._send, self._budgets = send, budgets
        self._records: list[tuple[Topic, bytes, float]] = []
        self._size_bytes = 0
        self._receipts: list[Callable[[], None]] = []
        self._sent_at_s = 0.0
        self.has_mail = asyncio.Event()

    @property
    def due_in_s(self) -> float:
        return self._sent_at_s + INTERVAL_S - time.monotonic()

    async def add(self, topic: Topic, record: bytes, arrived_unix_s: float) -> None:
        """Wait for room in the topic's budget, if need be."""
        if self._size_bytes + len(record) > BATCH_BYTES:
            await self.flush()
        if not self._budgets[topic].take_at_once(len(record)):
            await self.flush()  # the room may depend on its reader finishing these
            await patiently(partial(asyncio.to_thread, self._budgets[topic].take, len(record)))
        self._records.append((topic, record, arrived_unix_s))
        self._size_bytes += len(record)

    def when_delivered(self, receipt: Callable[[], None]) -> None:
        """Have `receipt` called once Kafka has acknowledged all that was added so far."""
        self._receipts.append(receipt)
        self.has_mail.set()

    async def flush(self) -> None:
        with waiting_for("Kafka to take a record"):
            await asyncio.gather(*(self._deliver(*record) for record in self._records))
        if self._records:
            self._sent_at_s = time.monotonic()
        for receipt in self._receipts:
            receipt()
        self._records, self._size_bytes, self._receipts = [], 0, []
        self.has_mail.clear()

    async def _deliver(self, topic: Topic, record: bytes, arrived_unix_s: float) -> None:
        await patiently(partial(self._send, topic.name, record, arrived_unix_s))
        self._budgets[topic].settle(len(record))
