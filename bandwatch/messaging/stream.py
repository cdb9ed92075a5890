"""One faust stream from some topics to another, at least once.

For each record, in this order:

1. Check that no record before it was skipped.
2. Run the stage. If the record is at fault (see `triage`), the output is a record for `rejected`.
3. Put each output in the `outbox`, within the byte budget.
4. Only when Kafka has acknowledged them, count the record as finished.

Finished offsets are committed four times a second, and the topic is trimmed below them.
Where the log may have lost what was committed (see `offsets`), the stream goes back and reads on.
A broker that is away is waited for. Any other failure ends the run with nothing further committed.
faust's own acknowledgements are off: they commit records whose agent raised, and records that it
dropped during a rebalance.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import faust
from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError
from faust.exceptions import ProducerSendError

from bandwatch.messaging import outbox, progress
from bandwatch.messaging.budget import Budget
from bandwatch.messaging.cluster import REQUEST_TIMEOUT_S, BrokerError, Cluster, Security
from bandwatch.messaging.offsets import Span, epoch_note
from bandwatch.messaging.patience import RETRY_PAUSE_S, patiently
from bandwatch.messaging.stalls import waiting_for
from bandwatch.messaging.topics import MAX_BATCH_BYTES, MIB, REJECTED, Topic
from bandwatch.messaging.triage import Outcome, Stage, Triage

__all__ = ["Stage", "StreamRunner"]

_log = logging.getLogger(__name__)
_COMMIT_INTERVAL_S = 0.25  # ingest paces replays by these commits
_TRIM_INTERVAL_S = _LOOK_INTERVAL_S = 2
_PREFETCH_BACKOFF_S = 10
_IDLE_AFTER_S = 2
_STARVED_AFTER_S = 6
_REBALANCE_TIMEOUT_S = 8  # how long the whole group waits for a worker that does not rejoin


class _NoOffsets(dict[Any, None]):
    """faust drops a record whose offset it has passed, though the log may have another there."""

    def __getitem__(self, _partition: Any) -> None:
        return None


class StreamRunner:
    def __init__(
        self, cluster: Cluster, sources: Sequence[Topic], stage: Stage, sink: Topic, worker_id: str
    ) -> None:
        self._cluster, self._stage, self._sink = cluster, stage, sink
        self._sources = {source.name: source for source in sources}
        (self._group,) = {str(source.reader) for source in sources}
        self._worker_id = worker_id
        budgets = {topic: Budget(cluster, topic) for topic in (sink, REJECTED)}
        self._outbox = outbox.Outbox(self._send, budgets)
        self._next_offsets: dict[Any, int] = {}  # by topic and partition
        # Taken before anything is fetched: an epoch that is too old is safe, and a newer is not.
        self._epochs = {tp: span.epoch for tp, span in cluster.spans_of(sources).items()}
        self._rewound: set[Any] = set()  # until the record that was sought arrives
        self._uncommitted: dict[Any, tuple[int, str]] = {}  # an offset, and the note of its epoch
        self._has_uncommitted = asyncio.Event()
        self._untrimmed = set(self._sources)  # the last run may have died between commit and trim
        self._working = asyncio.Lock()
        self._worked_at_s = time.monotonic()
        self._loop = asyncio.new_event_loop()

    def run(self, on_ready: Callable[[], None], report_warning: Callable[[str], None]) -> NoReturn:
        """Work until something fails, and raise that. The process must then end."""
        # Not asyncio.run, which would let faust carry on while it is cancelled.
        asyncio.set_event_loop(self._loop)
        self._failure: asyncio.Future[Exception] = self._loop.create_future()
        self._triage: Triage[Any] = Triage(self._stage, report_warning)
        self._app = self._build_app()
        chores = self._send_leftovers(), self._keep_committing(), self._keep_trimming()
        tasks = [self._work(on_ready), *chores, self._keep_in_step(), self._watch_for_starving()]
        self._tasks = [self._loop.create_task(self._guarded(task)) for task in tasks]
        error = self._loop.run_until_complete(self._failure)
        if isinstance(error, KafkaError | ProducerSendError | TimeoutError):
            cause = str(error) or "no answer in time"
            raise BrokerError(f"Kafka at {self._cluster.servers}: {cause}") from error
        raise error

    def finish(self, timeout_s: float) -> None:
        """From another thread: end the record in hand, take no other, and commit."""

        async def settle() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s / 2):
                    await self._working.acquire()
                    await self._outbox.flush()
            await self._commit()

        with suppress(TimeoutError):  # what is not committed is done again by another worker
            asyncio.run_coroutine_threadsafe(settle(), self._loop).result(timeout_s)

    def leave(self) -> None:
        """Give up the partitions now, and not when the session lapses. The process must end."""
        self._cluster.remove_worker(self._group, self._worker_id)

    def _build_app(self) -> Any:
        app = faust.App(
            self._group,
            broker=[f"kafka://{server}" for server in self._cluster.servers.split(",")],
            broker_credentials=_credentials(self._cluster.security),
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
            broker_rebalance_timeout=_REBALANCE_TIMEOUT_S,
            broker_request_timeout=2 * REQUEST_TIMEOUT_S,
            consumer_auto_offset_reset="earliest",
            consumer_max_fetch_size=4 * MIB,
            stream_buffer_maxsize=4,
            stream_wait_empty=False,
            producer_acks=-1,
            producer_max_batch_size=outbox.BATCH_BYTES,
            producer_max_request_size=MAX_BATCH_BYTES,
            producer_request_timeout=REQUEST_TIMEOUT_S,
        )
        # faust would pause the partition and then sleep for a second. A full buffer blocks anyway.
        app.consumer.on_buffer_full = lambda _partition: None
        app.consumer._read_offset = _NoOffsets()
        app._create_directories = lambda: None  # for tables, of which we have none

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
            self._has_joined = True
            on_ready()

        self._has_joined = False
        self._app.on_partitions_assigned.connect(on_assigned)
        await self._app.start()
        await self._app.wait_until_stopped()
        raise BrokerError(f"the stream stopped: {self._app.crash_reason!r}")

    async def _relay_all(self, stream: Any) -> None:
        async for event in stream.events():
            async with self._working:
                await self._relay(event.message)
                self._worked_at_s = time.monotonic()

    async def _relay(self, message: Any) -> None:
        if not await self._is_next(message.tp, message.offset):  # 1
            return
        self._next_offsets[message.tp] = message.offset + 1
        with waiting_for("the work on one record to end"):
            outcomes = self._triage.take(message, message.value or b"")  # 2
        for settled, outcome in outcomes:
            await self._post(settled, outcome)  # 3
            place = settled.tp, settled.offset, settled.timestamp
            self._outbox.when_delivered(partial(self._note_finished, *place))  # 4
        if self._outbox.due_in_s <= 0:
            await self._outbox.flush()

    def _note_finished(self, tp: Any, offset: int, arrived_unix_s: float) -> None:
        self._note_position(tp, offset + 1)
        progress.count_finished(self._sources[tp.topic], arrived_unix_s)

    def _note_position(self, tp: Any, offset: int) -> None:
        self._uncommitted[tp] = offset, epoch_note(self._epochs.get(tp, 0))
        self._has_uncommitted.set()

    async def _send_leftovers(self) -> None:
        while await self._outbox.has_mail.wait():
            await asyncio.sleep(self._outbox.due_in_s)
            async with self._working:
                if self._outbox.due_in_s <= 0:
                    await self._outbox.flush()

    async def _is_next(self, tp: Any, offset: int) -> bool:
        """False for a record that will come again in its turn."""
        if offset <= self._next_offsets.get(tp, -1):
            self._rewound.discard(tp)
            return True
        if tp in self._rewound:  # it was fetched before the seek
            return False
        # A jump is sound only if another worker or an earlier run committed what it passes.
        span = (await self._spans())[tp]
        if offset <= span.next:
            return True
        if not span.is_stale:
            raise BrokerError(
                f"{tp.topic}/{tp.partition} jumped to offset {offset} from {span.next}"
            )
        await self._rewind(tp, span)
        return False

    async def _rewind(self, tp: Any, span: Span) -> None:
        """Read again from the last offset that still means what it did. Needs `_working`."""

        async def seek(consumer: Any) -> None:
            with suppress(IllegalStateError):  # it is another worker's by now
                consumer.seek(TopicPartition(*tp), span.next)

        await self._outbox.flush()
        self._triage.forget(lambda message: message.tp == tp)
        self._next_offsets[tp], self._epochs[tp] = span.next, span.epoch
        self._rewound.add(tp)
        await self._with_aiokafka(seek)
        if span.is_stale:
            _log.info("%s/%d: going back to offset %d", *tp, span.next)
            self._note_position(tp, span.next)
            await self._commit()

    async def _spans(self) -> dict[Any, Span]:
        sources = list(self._sources.values())
        return await patiently(partial(asyncio.to_thread, self._cluster.spans_of, sources))

    def _committed(self, tp: Any) -> int:
        return self._cluster.spans(self._sources[tp.topic])[tp.partition].next

    async def _post(self, message: Any, outcome: Outcome) -> None:
        topic = self._sink
        if isinstance(outcome, Exception):
            place = self._sources[message.topic], message.partition, message.offset
            topic, outcome = REJECTED, [progress.rejection(*place, message.value or b"", outcome)]
        for output in outcome:
            # The timestamp stays the block's, so that latency and history count from its arrival.
            await self._outbox.add(topic, output, message.timestamp)

    async def _send(self, topic_name: str, record: bytes, unix_s: float) -> None:
        # Kafka refuses a time far ahead, as a record's is once the clock has been set back.
        unix_s = min(unix_s, time.time())
        await self._app.producer.send_and_wait(topic_name, None, record, None, unix_s, None)

    async def _keep_committing(self) -> None:
        while await self._has_uncommitted.wait():
            await asyncio.sleep(_COMMIT_INTERVAL_S)
            await self._commit()
            if not self._uncommitted:
                self._has_uncommitted.clear()

    async def _keep_trimming(self) -> None:
        while True:
            while self._untrimmed:
                source = self._sources[self._untrimmed.pop()]
                await patiently(partial(asyncio.to_thread, self._cluster.trim, source))
            await asyncio.sleep(_TRIM_INTERVAL_S)

    async def _keep_in_step(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_INTERVAL_S)
            for tp, span in (await self._spans()).items():
                is_astray = span.is_stale or tp in self._rewound
                if is_astray and self._has_joined and tp in self._app.consumer.assignment():
                    async with self._working:
                        await self._rewind(tp, span)

    async def _commit(self) -> None:
        """In a rebalance, the offsets are kept for later."""
        # Sent now, a commit would queue behind our request to join and be refused as stale. That
        # makes aiokafka join again, and so on for ever.
        if not self._uncommitted or self._app.rebalancing:
            return
        finished, held = self._uncommitted.copy(), self._app.consumer.assignment()
        offsets = {TopicPartition(*tp): offset for tp, offset in finished.items() if tp in held}
        if offsets:
            # Past faust, whose commit knows only its own acknowledgements, and crashes easily.
            try:
                await self._with_aiokafka(lambda consumer: consumer.commit(offsets))
            except (CommitFailedError, IllegalStateError):
                return
        self._uncommitted = dict(self._uncommitted.items() - finished.items())
        self._untrimmed |= {tp.topic for tp in offsets}

    async def _with_aiokafka(self, call: Callable[[Any], Coroutine[Any, Any, None]]) -> None:
        """Use faust's consumer on the thread that it belongs to."""
        thread = self._app.consumer._thread
        running = asyncio.run_coroutine_threadsafe(call(thread._consumer), thread.thread_loop)
        await asyncio.wrap_future(running)

    async def _watch_for_starving(self) -> None:
        """faust can stop fetching, silently, after a broker outage. A fresh process does not."""
        while True:
            await asyncio.sleep(2 * _IDLE_AFTER_S)
            if not await self._is_starved():
                continue
            began_s, patience_s = time.monotonic(), _STARVED_AFTER_S
            with waiting_for("records that Kafka has but does not deliver"):
                while await self._is_starved():
                    if self._app.rebalancing:
                        patience_s = _STARVED_AFTER_S + _REBALANCE_TIMEOUT_S
                    if time.monotonic() - began_s > patience_s:
                        raise BrokerError("records wait in Kafka, but none is delivered")
                    await asyncio.sleep(RETRY_PAUSE_S)

    async def _is_starved(self) -> bool:
        def is_idle() -> bool:
            idle_s = time.monotonic() - self._worked_at_s
            return self._has_joined and not self._working.locked() and idle_s > _IDLE_AFTER_S

        if not is_idle():
            return False
        try:
            ends = await asyncio.to_thread(self._cluster.ends, self._app.consumer.assignment())
            for tp, end in ends.items():
                if end > self._next_offsets.get(tp, 0):
                    committed = await asyncio.to_thread(self._committed, tp)
                    if end > committed:
                        return is_idle()
                    if is_idle():
                        self._next_offsets[tp] = committed  # so that the next look is cheap
        except BrokerError:  # an outage is not for a restart to mend
            self._worked_at_s = time.monotonic()
        return False


def _credentials(security: Security) -> Any:
    if security.mechanism:
        return faust.SASLCredentials(
            username=security.username,
            password=security.password,
            mechanism=security.mechanism,
            ssl_context=security.tls,
        )
    return security.tls
