"""Puts records into a topic from any thread, within the byte budget."""

from collections.abc import Callable

from kafka import KafkaProducer
from kafka.errors import KafkaError

from bandwatch.messaging.budget import Budget
from bandwatch.messaging.cluster import REQUEST_TIMEOUT_S, BrokerError, Cluster
from bandwatch.messaging.stalls import waiting_for
from bandwatch.messaging.topics import MAX_BATCH_BYTES, MIB, Topic

_BATCH_BYTES = 4 * MIB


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

    def publish(self, record: bytes, is_wanted: Callable[[], bool] = lambda: True) -> bool:
        """Return True once Kafka has the record, or False if it was given up while waiting."""
        if not self._budget.take(len(record), is_wanted):
            return False
        try:
            # No key: a block stands alone, so blocks spread over the partitions in any order.
            with waiting_for("Kafka to take a record"):
                self._producer.send(self._topic.name, record).get(REQUEST_TIMEOUT_S + 2)
        except KafkaError as error:
            raise BrokerError(f"Kafka did not take the record: {error}") from error
        finally:
            self._budget.settle(len(record))
        return True

    def close(self) -> None:
        self._producer.close()
