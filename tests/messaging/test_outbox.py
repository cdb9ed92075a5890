import asyncio

import pytest

from bandwatch.messaging.outbox import BATCH_BYTES, Outbox
from bandwatch.messaging.topics import FEATURES


class Broker:
    """A budget of so many records in flight, and a log of what happened."""

    def __init__(self, room=100):
        self.room, self.log = room, []
        self.outbox = Outbox(self.send, {FEATURES: self})

    async def send(self, _topic, record, _unix_s):
        if record == b"refused":
            raise ValueError("for good")
        self.log.append(record[:1])

    def take_at_once(self, _size):
        self.room -= (has_room := self.room > 0)
        return has_room

    def take(self, size):
        assert self.take_at_once(size), "it would wait for ever"

    def settle(self, _size):
        self.room += 1

    async def post(self, *records):
        for record in records:
            await self.outbox.add(FEATURES, record, 0)
        self.outbox.when_delivered(lambda: self.log.append("finished"))

    def run(self, *posts):
        async def work():
            for records in posts:
                await self.post(*records)
            self.log.append("flush")
            await self.outbox.flush()

        asyncio.run(work())
        return self.log


def test_records_are_finished_only_after_all_outputs_so_far():
    assert Broker().run([b"a", b"b"], []) == ["flush", b"a", b"b", "finished", "finished"]


def test_a_full_batch_goes_without_finishing_its_record():
    assert Broker().run([b"a" * BATCH_BYTES, b"b"]) == [b"a", "flush", b"b", "finished"]


def test_it_sends_what_it_holds_before_it_waits_for_room():
    assert Broker(room=1).run([b"a"], [b"b"]) == [b"a", "finished", "flush", b"b", "finished"]


def test_a_failed_send_finishes_nothing():
    broker = Broker()
    with pytest.raises(ValueError, match="for good"):
        broker.run([b"a"], [b"refused"])
    assert "finished" not in broker.log
