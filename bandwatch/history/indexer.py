"""Keeps the index up to date with the `results` topic.

1. Rows and their checkpoint go to the index's disk, in one transaction.
2. Only then is the offset committed to Kafka, which serves only to allow trimming and to show lag.
3. Only what is committed is trimmed.

A power cut may take the end of Kafka's log, whose offsets are then given to other records. So a
checkpoint counts only while Kafka still has the very record that it names. Otherwise the partition
is read from its start, and the index drops the ids that it has.
"""

import logging
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NoReturn

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from bandwatch.history.index import Checkpoint, ResultIndex
from bandwatch.messaging import progress
from bandwatch.messaging.cluster import REQUEST_TIMEOUT_S, BrokerError, Cluster, Span
from bandwatch.messaging.codec import RecordError, parse
from bandwatch.messaging.publisher import Publisher
from bandwatch.messaging.stalls import waiting_for
from bandwatch.messaging.topics import MIB, REJECTED, RESULTS
from bandwatch.v1 import records_pb2 as pb

_log = logging.getLogger(__name__)
_COMMIT_INTERVAL_S, _IDLE_POLL_S = 0.25, 1
_TRIM_INTERVAL_S = 5


class Indexer:
    def __init__(self, cluster: Cluster, index: ResultIndex) -> None:
        self._cluster, self._index = cluster, index
        self._topic_id = cluster.topic_id(RESULTS)
        self._epochs: dict[int, int] = {}  # by partition, the newest leader epoch that was seen

    def has_forgotten(self) -> bool:
        """Whether results were indexed once that this index never saw. Ask before `run`."""
        spans = self._cluster.spans(RESULTS).values()
        return not self._index.checkpoints(self._topic_id) and any(span.next for span in spans)

    def run(self, on_ready: Callable[[], None]) -> NoReturn:
        try:
            with closing(self._new_consumer()) as consumer:
                self._resume(consumer)
                on_ready()
                self._follow(consumer)
        except KafkaError as error:
            raise BrokerError(f"Kafka at {self._cluster.servers}: {error}") from error

    def _new_consumer(self) -> KafkaConsumer:
        return KafkaConsumer(
            group_id=RESULTS.reader,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=2000,
            max_partition_fetch_bytes=MIB,
            metrics_enabled=False,
            **self._cluster.client_options,
        )

    def _resume(self, consumer: KafkaConsumer) -> None:
        spans = self._cluster.spans(RESULTS)
        checkpoints = self._index.checkpoints(self._topic_id)
        offsets = {}
        for partition, span in spans.items():
            key = TopicPartition(RESULTS.name, partition)
            offsets[key] = _first_unread(consumer, key, span, checkpoints.get(partition))
        consumer.assign(list(offsets))
        for key, offset in offsets.items():
            consumer.seek(key, offset)
        _commit(consumer)  # before any trim: Kafka's own offset may be ahead of the index's

    def _has_new_leader(self, batches: dict[Any, list[Any]]) -> bool:
        """A broker that has restarted, or taken over, may have a shorter log than was read."""
        before = self._epochs.copy()
        for key, records in batches.items():
            self._epochs[key.partition] = max(
                records[-1].leader_epoch, before.get(key.partition, -1)
            )
        return self._epochs != before

    def _follow(self, consumer: KafkaConsumer) -> NoReturn:
        committed_at_s = trimmed_at_s = 0.0
        is_dirty = False
        while True:
            due_s = max(committed_at_s + _COMMIT_INTERVAL_S - time.monotonic(), 0)
            batches = consumer.poll(1000 * (due_s if is_dirty else _IDLE_POLL_S))
            if self._has_new_leader(batches):
                self._resume(consumer)
            elif batches:
                self._store(batches)
                is_dirty = True
            self._index.check()
            if is_dirty and time.monotonic() - committed_at_s >= _COMMIT_INTERVAL_S:
                _commit(consumer)
                committed_at_s, is_dirty = time.monotonic(), False
            if time.monotonic() - trimmed_at_s >= _TRIM_INTERVAL_S:
                with waiting_for("Kafka to trim results"):
                    self._cluster.trim(RESULTS)
                trimmed_at_s = time.monotonic()

    def _store(self, batches: dict[Any, list[Any]]) -> None:
        records = [record for batch in batches.values() for record in batch]
        arrivals = [arrival for record in records for arrival in self._arrivals(record)]
        checkpoints = {key.partition: _after(batch[-1]) for key, batch in batches.items()}
        with waiting_for("the disk to take results"):
            self._index.add(arrivals, self._topic_id, checkpoints)
        for record in records:
            progress.count_finished(RESULTS, record.timestamp / 1000)

    def _arrivals(self, record: Any) -> Iterator[tuple[pb.Result, int]]:
        value = record.value or b""
        try:
            results = parse(pb.Results, value).results
            if not all(result.emission.id for result in results):
                raise RecordError("a result has no id")
        except RecordError as cause:
            rejects = Publisher(self._cluster, REJECTED)
            rejects.publish(
                progress.rejection(RESULTS, record.partition, record.offset, value, cause)
            )
            rejects.close()
        else:
            yield from ((result, record.timestamp * 10**6) for result in results)


def _after(record: Any) -> Checkpoint:
    heading = f"{record.leader_epoch} {record.timestamp}".encode()
    return Checkpoint(record.offset + 1, zlib.crc32(record.value or b"", zlib.crc32(heading)))


def _first_unread(
    consumer: KafkaConsumer, key: TopicPartition, span: Span, checkpoint: Checkpoint | None
) -> int:
    if checkpoint is None or checkpoint.next_offset <= span.first:
        return span.first
    if checkpoint.next_offset <= span.end:
        consumer.assign([key])
        consumer.seek(key, checkpoint.next_offset - 1)
        if not (batches := consumer.poll(REQUEST_TIMEOUT_S * 1000, max_records=1)):
            raise BrokerError(f"Kafka does not deliver {key.topic}/{key.partition}")
        if _after(batches[key][0]) == checkpoint:
            return checkpoint.next_offset
    _log.info("%s/%d may have lost its end: reading it from its start", key.topic, key.partition)
    return span.first


def _commit(consumer: KafkaConsumer) -> None:
    with waiting_for("Kafka to take a commit"):
        consumer.commit(timeout_ms=REQUEST_TIMEOUT_S * 1000)
