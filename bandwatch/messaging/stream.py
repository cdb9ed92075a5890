"""One faust stream from some topics to another, at least once.

For each record, in this order:

1. Check that no record before it was skipped.
2. Run the stage. A `BlockError` or `RecordError` makes the output a record for `rejected`.
3. Send each output within the byte budget, and wait until Kafka has acknowledged it.
4. Only then count the record as finished.

Finished offsets are committed twice a second, and the topic is trimmed below what is committed.
Any other failure ends the run with nothing further committed. faust's own acknowledgements are
off: they commit records whose agent raised, and records that it dropped during a rebalance.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NoReturn

import faust
from aiokafka.errors import KafkaError

from bandwatch.blocks import BlockError
from bandwatch.messaging import progress
from bandwatch.messaging.budget import Budget
from bandwatch.messaging.cluster import REQUEST_TIMEOUT_S, BrokerError, Cluster, Span
from bandwatch.messaging.codec import RecordError
from bandwatch.messaging.topics import MAX_BATCH_BYTES, MAX_RECORD_BYTES, MIB, REJECTED, Topic

Stage = Callable[[bytes], list[bytes]]

_COMMIT_INTERVAL_S = 0.5
_PREFETCH_BACKOFF_S = 10
_STALL_CHECK_INTERVAL_S = 10


class StreamRunner:
    def __init__(
        self, cluster: Cluster, sources: Sequence[Topic], stage: Stage, sink: Topic, worker_id: str
    ) -> None:
        self._cluster, self._stage, self._sink = cluster, stage, sink
        self._sources = {source.name: source for source in sources}
        (self._group,) = {source.reader for source in sources}
        self._worker_id = worker_id
        self._budget = Budget(cluster, sink)
        self._next_offsets: dict[Any, int] = {}  # by topic and partition
        self._uncommitted: dict[Any, int] = {}
        self._has_uncommitted = asyncio.Event()
        self._idle_since_s: float | None = time.monotonic()

    def run(self, on_ready: Callable[[], None]) -> NoReturn:
        """Work until something fails, and raise that. The process must then end."""
        # Not asyncio.run, which would let faust carry on while it is cancelled.
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        self._failure: asyncio.Future[Exception] = loop.create_future()
        self._app = self._build_app()
        tasks = [self._work(on_ready), self._commit_and_trim(), self._watch_for_stall()]
        self._tasks = [loop.create_task(self._guarded(task)) for task in tasks]
        error = loop.run_until_complete(self._failure)
        if isinstance(error, KafkaError | TimeoutError):
            cause = str(error) or "no answer in time"
            raise BrokerError(f"Kafka at {self._cluster.servers}: {cause}") from error
        raise error

    def _build_app(self) -> Any:
        app = faust.App(
            self._group,
            broker=[f"kafka://{server}" for server in self._cluster.servers.split(",")],
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,  # selects the plain round-robin assignor
            key_serializer="raw",
            value_serializer="raw",
            # A worker that comes back under its old id gets its partitions at once.
            consumer_group_instance_id=self._worker_id,
            broker_session_timeout=6,
            broker_heartbeat_interval=2,
            broker_rebalance_timeout=15,
            broker_request_timeout=2 * REQUEST_TIMEOUT_S,
            consumer_auto_offset_reset="earliest",
            consumer_max_fetch_size=4 * MIB,
            stream_buffer_maxsize=4,
            stream_wait_empty=False,
            producer_acks=-1,
            producer_max_request_size=MAX_BATCH_BYTES,
            producer_request_timeout=REQUEST_TIMEOUT_S,
        )
        # faust would pause the partition and then sleep for a second. A full buffer blocks anyway.
        app.consumer.on_buffer_full = lambda _partition: None

        async def relay(stream: Any) -> None:
            await self._guarded(self._relay_all(stream))

        app.agent(app.topic(*self._sources, acks=False), name="relay")(relay)
        return app

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            if not self._failure.done():
                self._failure.set_result(error)
            await asyncio.Future()  # never return: faust would restart the agent

    async def _work(self, on_ready: Callable[[], None]) -> None:
        async def on_assigned(*_: object, **__: object) -> None:
            # While fetched records wait, aiokafka soon polls the idle partitions alone, and that
            # poll holds up the busy ones for its 1.5 s. faust has no setting for either.
            self._app.consumer._thread._consumer._fetcher._prefetch_backoff = _PREFETCH_BACKOFF_S
            progress.forget_lag()
            on_ready()

        self._app.on_partitions_assigned.connect(on_assigned)
        await self._app.start()
        await self._app.wait_until_stopped()
        raise BrokerError(f"the stream stopped: {self._app.crash_reason!r}")

    async def _relay_all(self, stream: Any) -> None:
        async for event in stream.events():
            self._idle_since_s = None
            await self._relay(event.message)
            self._idle_since_s = time.monotonic()

    async def _relay(self, message: Any) -> None:
        await self._check_none_skipped(message.tp, message.offset)  # 1
        sink, outputs = self._process(message)  # 2
        for output in outputs:  # 3
            await self._send(sink, output, message.timestamp)
        self._next_offsets[message.tp] = message.offset + 1  # 4
        self._uncommitted[message.tp] = message.offset + 1
        self._has_uncommitted.set()
        newest = self._app.monitor.tp_end_offsets.get(message.tp) or 0
        lag_records = newest - message.offset - 1
        source = self._sources[message.topic]
        progress.note_finished(source, message.partition, lag_records, message.timestamp)

    async def _check_none_skipped(self, tp: Any, offset: int) -> None:
        if offset > self._next_offsets.get(tp, -1):
            # A jump is sound only if another worker or an earlier run committed what it passes.
            span = await self._span(tp)
            if offset > span.next:
                raise BrokerError(
                    f"{tp.topic}/{tp.partition} jumped to offset {offset} from {span.next}"
                )

    async def _span(self, tp: Any) -> Span:
        spans = await asyncio.to_thread(self._cluster.spans, self._sources[tp.topic])
        return spans[tp.partition]

    def _process(self, message: Any) -> tuple[Topic, list[bytes]]:
        record = message.value or b""
        try:
            outputs = self._stage(record)
            if any(len(output) > MAX_RECORD_BYTES for output in outputs):
                raise RecordError(f"its output is over the limit of {MAX_RECORD_BYTES} bytes")
        except (BlockError, RecordError) as cause:
            place = self._sources[message.topic], message.partition, message.offset
            return REJECTED, [progress.rejection(*place, record, cause)]
        return self._sink, outputs

    async def _send(self, topic: Topic, record: bytes, arrived_unix_s: float) -> None:
        is_budgeted = topic is self._sink
        if is_budgeted:
            await asyncio.to_thread(self._budget.take, len(record))
        # The timestamp stays the block's, so that latency and history count from its arrival.
        await self._app.producer.send_and_wait(topic.name, None, record, None, arrived_unix_s, None)
        if is_budgeted:
            self._budget.settle(len(record))

    async def _commit_and_trim(self) -> None:
        advanced = set(self._sources)  # the last run may have died between commit and trim
        while True:
            for name in advanced:
                await asyncio.to_thread(self._cluster.trim, self._sources[name])
            await self._has_uncommitted.wait()
            await asyncio.sleep(_COMMIT_INTERVAL_S)
            self._has_uncommitted.clear()
            offsets, self._uncommitted = self._uncommitted, {}
            advanced = {tp.topic for tp in offsets}
            # faust's public commit knows only its own acknowledgements. This one leaves out revoked
            # partitions and may fail in a rebalance: their records are then delivered again.
            await asyncio.wait_for(self._app.consumer._commit(offsets), 3 * REQUEST_TIMEOUT_S)

    async def _watch_for_stall(self) -> None:
        """faust can stop fetching, silently, after a broker outage. A fresh process does not."""
        was_starved = False
        while True:
            await asyncio.sleep(_STALL_CHECK_INTERVAL_S)
            is_starved = False
            if (
                self._idle_since_s
                and time.monotonic() - self._idle_since_s > _STALL_CHECK_INTERVAL_S
            ):
                held = [await self._span(tp) for tp in self._app.consumer.assignment()]
                is_starved = any(span.next < span.end for span in held)
            if is_starved and was_starved:
                raise BrokerError("records wait in Kafka, but none is delivered")
            was_starved = is_starved
