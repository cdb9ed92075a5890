"""Puts records into a topic from any thread, within the byte budget."""

from collections.abc import Callable
from concurrent.futures import Future

from kafka import KafkaProducer
from kafka.errors import KafkaError

from bandwatch.messaging.budget import Budget
from bandwatch.messaging.cluster import REQUEST_TIMEOUT_S, BrokerError, Cluster
from bandwatch.messaging.stalls import waiting_for
from bandwatch.messaging.topics import MAX_BATCH_BYTES, MIB, Topic

_BATCH_BYTES = 4 * MIB
_TAKING = "Kafka to take a record"


def new_producer(cluster: Cluster, **options: object) -> KafkaProducer:
    return KafkaProducer(
        acks="all",
        enable_idempotence=False,  # duplicates are harmless, and its errors are fatal
        max_request_size=MAX_BATCH_BYTES,
        max_block_ms=REQUEST_TIMEOUT_S * 1000,
        delivery_timeout_ms=(REQUEST_TIMEOUT_S + 1) * 1000,
        allow_auto_create_topics=False,
        metrics_enabled=False,
        **cluster.client_options,
        **options,
    )


class Publisher:
    def __init__(self, cluster: Cluster, topic: Topic, spares_disk: bool = False) -> None:
        self._topic = topic
        self._budget = Budget(cluster, topic, spares_disk)
        # A broker flushes once for each batch. With one request at a time, the records that come
        # during a flush gather into the next batch.
        self._producer = new_producer(
            cluster, max_in_flight_requests_per_connection=1, batch_size=_BATCH_BYTES
        )

    def publish(self, record: bytes) -> None:
        """Return once Kafka has the record."""
        wait_for(self.send(record, lambda: True))

    def send(self, record: bytes, is_wanted: Callable[[], bool]) -> Future[None]:
        """Wait only for room. The receipt is cancelled if the record stops being wanted first."""
        receipt: Future[None] = Future()
        if not self._budget.take(len(record), is_wanted):
            receipt.cancel()
            return receipt
        size_bytes = len(record)
        receipt.add_done_callback(lambda _: self._budget.settle(size_bytes))
        try:
            # No key: a block stands alone, so blocks spread over the partitions in any order.
            with waiting_for(_TAKING):
                sending = self._producer.send(self._topic.name, record)
        except KafkaError as error:
            receipt.set_exception(error)
        else:
            sending.add_callback(lambda _: receipt.set_result(None))
            sending.add_errback(receipt.set_exception)
        return receipt

    def close(self) -> None:
        self._producer.close()


def wait_for(receipt: Future[None]) -> None:
    try:
        with waiting_for(_TAKING):
            receipt.result(REQUEST_TIMEOUT_S + 2)
    except (KafkaError, TimeoutError) as error:
        cause = str(error) or "no answer in time"
        raise BrokerError(f"Kafka did not take the record: {cause}") from error
