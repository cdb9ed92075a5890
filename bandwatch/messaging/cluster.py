"""What Bandwatch asks of Kafka besides records: topics, offsets, sizes and trimming."""

import math
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import MemberToRemove, OffsetSpec
from kafka.errors import (
    InvalidConfigurationError,
    KafkaConnectionError,
    KafkaError,
    NodeNotReadyError,
    PolicyViolationError,
    TopicAlreadyExistsError,
)

from bandwatch.errors import BandwatchError
from bandwatch.messaging.offsets import Span, read_spans
from bandwatch.messaging.topic_settings import MANAGED_SEGMENT_BYTES, new_topic
from bandwatch.messaging.topics import (
    IQ,
    MIB,
    SEGMENT_BYTES,
    TABLES,
    TOPICS,
    Topic,
    least_budget_bytes,
)

__all__ = ["REQUEST_TIMEOUT_S", "BrokerError", "Cluster", "Security", "Span"]

T = TypeVar("T")

REQUEST_TIMEOUT_S = 10
_SETTLING_S = 30
_USUAL_REPLICATION = 3
_REFUSED_SETTINGS = PolicyViolationError, InvalidConfigurationError
RESERVED_DISK_BYTES = 128 * MIB  # for the pipeline to drain in: a broker ends when its disk is full


class BrokerError(BandwatchError):
    """Kafka cannot be reached, or refused."""


class RefusedError(BrokerError):
    """Kafka will go on refusing until somebody changes its rules."""


@dataclass(frozen=True)
class Security:
    """Kafka's own TLS and SASL."""

    tls: ssl.SSLContext | None = None
    mechanism: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def client_options(self) -> dict[str, object]:
        return {
            "security_protocol": "SASL_" * bool(self.mechanism)
            + ("SSL" if self.tls else "PLAINTEXT"),
            "ssl_context": self.tls,
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }


class Cluster:
    """Safe to share between threads."""

    def __init__(
        self,
        servers: str,
        budget_bytes: int,
        patience_s: float = 5,
        security: Security | None = None,
    ) -> None:
        self.servers, self.security = servers, security or Security()
        # What every kafka-python client is made with.
        self.client_options = {
            "bootstrap_servers": servers,
            "request_timeout_ms": REQUEST_TIMEOUT_S * 1000,
            "reconnect_backoff_max_ms": 1000,  # it would grow to 30 s, long after a broker is back
            **self.security.client_options(),
        }
        self._budget_bytes = budget_bytes
        self.free_bytes = math.inf  # of the brokers' fullest disk, when `disk_bytes` last looked
        self._settling_s = max(patience_s, _SETTLING_S)
        self._client = _patiently(self._connect, patience_s)

    def _connect(self) -> KafkaAdminClient:
        try:
            return KafkaAdminClient(
                bootstrap_timeout_ms=2000,
                max_in_flight_requests_per_connection=2
                ** 16,  # past this it fails, and does not wait
                **self.client_options,
            )
        except KafkaError:  # kafka-python reports a refused handshake as a timeout too
            hint = ", or it refuses the TLS or SASL settings" * (self.security != Security())
            raise BrokerError(f"cannot reach Kafka at {self.servers}{hint}") from None

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _admin(self) -> Iterator[KafkaAdminClient]:
        try:
            yield self._client
        except KafkaError as error:
            # kafka-python would for ever ask a broker that has died, or has passed its role on.
            self._client._manager.cluster._coordinators.clear()
            self._client._controller_id = None
            if isinstance(error, KafkaConnectionError | NodeNotReadyError):
                hint = ", whose disk was nearly full" * (self.free_bytes < RESERVED_DISK_BYTES)
                raise BrokerError(f"cannot reach Kafka at {self.servers}{hint}") from error
            raise BrokerError(f"Kafka at {self.servers}: {error}") from error

    def ping(self) -> None:
        with self._admin() as admin:
            admin.describe_topics([])

    def budget_bytes(self, topic: Topic) -> int:
        return int(self._budget_bytes * topic.budget_share)

    def prepare(self, partitions: int, replication: int | None = None) -> None:
        """Create missing topics, and wait until they work. By default, on up to three brokers."""
        _patiently(lambda: self._create_topics(partitions, replication), self._settling_s)
        # The first question about a group makes Kafka set up its coordinator.
        _patiently(partial(self.spans_of, TOPICS), self._settling_s)
        _patiently(partial(self.disk_bytes, IQ), self._settling_s)  # no budget holds without it

    def _create_topics(self, partitions: int, replication: int | None) -> None:
        names = [*TABLES, *(topic.name for topic in TOPICS)]
        with self._admin() as admin:
            for name in sorted(set(names) - set(admin.list_topics())):
                replication = replication or self._usual_replication(admin)
                with suppress(TopicAlreadyExistsError):  # another service was quicker
                    self._create_topic(admin, name, partitions, replication)
            admin.wait_for_topics(names)

    def _create_topic(
        self, admin: KafkaAdminClient, name: str, partitions: int, replication: int
    ) -> None:
        settings = partial(new_topic, name, self._budget_bytes, partitions, replication)
        with suppress(*_REFUSED_SETTINGS):
            admin.create_topics({name: settings(is_managed=False)})
            return
        if self._budget_bytes < (least := least_budget_bytes(partitions, MANAGED_SEGMENT_BYTES)):
            raise RefusedError(
                f"Kafka at {self.servers} refuses the usual topic settings. With its larger "
                f"segments, BANDWATCH_KAFKA_BUDGET must be at least {-(-least // MIB)}MiB"
            )
        try:
            admin.create_topics({name: settings(is_managed=True)})
        except _REFUSED_SETTINGS as error:
            raise RefusedError(
                f"Kafka at {self.servers} refuses to create {name}; create it yourself, "
                f"as near as you can to {settings(is_managed=True)}. {error}"
            ) from None

    def _usual_replication(self, admin: KafkaAdminClient) -> int:
        """Brokers that are named but not up yet count too: they are waited for."""
        brokers = max(len(admin.describe_cluster()["brokers"]), len(self.servers.split(",")))
        return min(brokers, _USUAL_REPLICATION)

    def remove_worker(self, group: str, worker_id: str) -> None:
        with self._admin() as admin:
            admin.remove_group_members(group, [MemberToRemove(group_instance_id=worker_id)])

    def topic_id(self, topic: Topic) -> str:
        """Changes when the topic is made anew, and its offsets with it."""
        with self._admin() as admin:
            return str(admin.describe_topics([topic.name])[0]["topic_id"])

    def spans(self, topic: Topic) -> dict[int, Span]:
        return {key.partition: span for key, span in self.spans_of([topic]).items()}

    def spans_of(self, topics: Sequence[Topic]) -> dict[Any, Span]:
        """By (topic, partition)."""
        with self._admin() as admin:
            return read_spans(admin, topics)

    def ends(self, partitions: Iterable[tuple[str, int]]) -> dict[Any, int]:
        """One past the newest record of each (topic, partition)."""
        keys = {TopicPartition(*partition): partition for partition in partitions}
        with self._admin() as admin:
            found = admin.list_partition_offsets(dict.fromkeys(keys, OffsetSpec.LATEST))
        return {partition: found[key].offset for key, partition in keys.items()}

    def waiting(self, topic: Topic) -> int:
        """How many records the topic's reader has yet to commit."""
        return sum(span.end - span.next for span in self.spans(topic).values())

    def disk_bytes(self, topic: Topic) -> int:
        """The size of one replica of the topic. Only leaders are asked: the others may be down."""
        led: dict[int, list[int]] = {}
        with self._admin() as admin:
            for row in admin.describe_topics([topic.name])[0]["partitions"]:
                led.setdefault(row["leader_id"], []).append(row["partition_index"])
            if not led or min(led) < 0:
                raise BrokerError(f"Kafka at {self.servers}: {topic.name} has no leader")
            log_dirs = [
                log_dir
                for leader, partitions in led.items()
                for log_dir in self._log_dirs(admin, leader, {topic.name: partitions})
            ]
        free = [one["usable_bytes"] for one in log_dirs if one.get("usable_bytes", -1) >= 0]
        self.free_bytes = min(free, default=math.inf)
        sizes = [
            row["partition_size"]
            for log_dir in log_dirs
            for held in log_dir["topics"]
            for row in held["partitions"]
        ]
        if len(sizes) < sum(map(len, led.values())):
            raise BrokerError(f"Kafka at {self.servers} does not tell the size of {topic.name}")
        return sum(sizes)

    def _log_dirs(self, admin: KafkaAdminClient, broker: int, partitions: object) -> Any:
        (answer,) = admin.describe_log_dirs(partitions, [broker])
        if not answer["log_dirs"]:  # kafka-python drops the error that comes with that
            raise RefusedError(
                f"Kafka at {self.servers} does not tell the topics' sizes, which the disk budget "
                "needs; give the account the right to describe the cluster"
            )
        return answer["log_dirs"]

    def trim(self, topic: Topic) -> None:
        """Delete the oldest records past what the topic keeps, and none that is uncommitted."""
        surplus = 1.0
        if topic.kept_share:
            kept_bytes = topic.kept_share * self.budget_bytes(topic)
            if (held_bytes := self.disk_bytes(topic)) <= kept_bytes:
                return
            surplus -= (kept_bytes - SEGMENT_BYTES) / held_bytes  # less would free no segment
        below = {
            TopicPartition(topic.name, partition): span.first + math.ceil(surplus * finished)
            for partition, span in self.spans(topic).items()
            if (finished := span.next - span.first)
        }
        if below:
            with self._admin() as admin:
                admin.delete_records(below)


def _patiently(attempt: Callable[[], T], patience_s: float) -> T:
    deadline_s = time.monotonic() + patience_s
    while True:
        try:
            return attempt()
        except BrokerError as error:
            if isinstance(error, RefusedError) or time.monotonic() > deadline_s:
                raise
            time.sleep(0.1)
