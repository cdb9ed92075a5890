"""A gRPC service on Kafka: its server behind the gate, with health, status and reflection."""

from __future__ import annotations

import math
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import REGISTRY

from bandwatch.access.callers import NotAllowedError
from bandwatch.access.gate import Gate
from bandwatch.access.secrets import Secrets
from bandwatch.access.tokens import Tokens
from bandwatch.blocks import BlockError
from bandwatch.client.config import join_address
from bandwatch.errors import BandwatchError
from bandwatch.messaging.cluster import BrokerError, Cluster
from bandwatch.messaging.codec import MAX_BLOCK_BYTES, RecordError
from bandwatch.messaging.stalls import waiting_for
from bandwatch.messaging.table import Table
from bandwatch.messaging.topics import TOKENS, Topic
from bandwatch.serving.access_api import GuardedAccess, OpenAccess
from bandwatch.serving.backlog import BacklogCollector
from bandwatch.serving.launch import run_or_exit
from bandwatch.serving.settings import Settings
from bandwatch.serving.shell import Shell, cannot_listen
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import services_pb2_grpc as api_grpc
from bandwatch.v1.access_pb2 import Role
from bandwatch.v1.access_pb2_grpc import add_AccessServicer_to_server

if TYPE_CHECKING:
    from bandwatch.messaging.stream import StreamRunner
    from bandwatch.messaging.triage import Stage

MAX_CALLS = 256  # besides two for each sensor; a follower is one for as long as it is connected
_PROBE_INTERVAL_S = 2
_GRACE_S = 3
_KAFKA = "Kafka"
_SERVER_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_BLOCK_BYTES),
    ("grpc.so_reuseport", 0),  # a busy port is an error, not a second server sharing its calls
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.keepalive_time_ms", 60_000),  # frees the thread of a caller that vanished
    ("grpc.server_handshake_timeout_ms", 20_000),
)


class Service(Shell, api_grpc.MonitorServicer):
    """Add APIs to `server`, then `start`. It is unhealthy while Kafka does not answer."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._runner: StreamRunner | None = None
        self._is_serving = False
        super().__init__(name, settings)
        # The same after a restart, and different from any other worker's.
        self.worker_id = settings.worker_id or f"{socket.gethostname()}-{self.port}"
        self.cluster = Cluster(
            settings.kafka, settings.kafka_budget, settings.kafka_wait_s, settings.kafka_security()
        )
        self.cluster.prepare(settings.partitions, settings.replication)
        self.describe: Callable[[], api.Status] = api.Status
        self._describing = threading.Lock()
        self._described, self._described_at_s = api.Status(), -math.inf
        self._health = health.HealthServicer()
        self._api_names: list[str] = []
        self._gate: Gate | None = None
        access = self._guard(self._secrets) if self._secrets else OpenAccess()
        max_calls = MAX_CALLS + 2 * settings.max_sensors
        self.server = grpc.server(
            ThreadPoolExecutor(max_calls),
            interceptors=[self._gate] if self._gate else [],
            options=_SERVER_OPTIONS,
            maximum_concurrent_rpcs=max_calls,
        )
        add_AccessServicer_to_server(access, self.server)
        self._bind(settings.host)

    def _guard(self, secrets: Secrets) -> GuardedAccess:
        """Return once all tokens are known, and above all which of them are revoked."""
        tokens = Tokens(Table(self.cluster, TOKENS), secrets.first_grants())
        self._gate = Gate(tokens)
        caught_up = threading.Event()
        keep_running(lambda: tokens.follow(caught_up.set))
        caught_up.wait()
        return GuardedAccess(tokens, secrets)

    def _bind(self, host: str) -> None:
        address = join_address(host, self.port)
        try:
            if self._secrets:
                self.server.add_secure_port(address, _renewable_credentials(self._secrets))
            else:
                self.server.add_insecure_port(address)
        except RuntimeError:
            raise cannot_listen(host, self.port) from None

    def open_to(self, api_name: str, *roles: Role.ValueType) -> None:
        """Open an API of someone else's, whose methods cannot carry `also_open_to`."""
        if self._gate:
            self._gate.open_to(api_name, *roles)

    def add_method(
        self, api_name: str, method: str, handler: grpc.RpcMethodHandler[Any, Any]
    ) -> None:
        """Serve a method through a handler of one's own, not the generated one."""
        self._api_names.append(_full_name(api_name))
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(self._api_names[-1], {method: handler})]
        )

    def start(self, *api_names: str) -> None:
        """Start serving. `api_names` are the generated servicers that were added to `server`."""
        self._api_names += map(_full_name, ("Monitor", "Access", *api_names))
        standard_names = health.SERVICE_NAME, reflection.SERVICE_NAME
        for name in standard_names:
            self.open_to(name, Role.SENSOR, Role.READER)
        api_grpc.add_MonitorServicer_to_server(self, self.server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.server)
        reflection.enable_server_reflection({*self._api_names, *standard_names}, self.server)
        REGISTRY.register(BacklogCollector(lambda: self.status().topics))
        self._publish_health()
        self.server.start()
        self._is_serving = True
        keep_running(self._probe_kafka)
        keep_running(self._follow_health)

    def ready(self) -> None:
        super().ready()
        self._publish_health()

    def wait(self) -> NoReturn:
        self.server.wait_for_termination()
        raise BandwatchError("the gRPC server stopped")

    def relay(self, sources: Sequence[Topic], stage: Stage, sink: Topic) -> NoReturn:
        """Be a worker of the stream from `sources` to `sink`. It is ready once it has joined."""
        from bandwatch.messaging.stream import StreamRunner  # only streams pay for faust

        self._runner = StreamRunner(self.cluster, sources, stage, sink, self.worker_id)
        self._runner.run(self.ready, lambda warning: self.report_warning("stream", warning))

    def outlast_kafka(self, work: Callable[[], NoReturn]) -> NoReturn:
        """Do `work`, and begin it afresh whenever Kafka fails it."""
        while True:
            try:
                work()
            except BrokerError as error:
                self.report_problem("work", str(error))
            time.sleep(1)
            while _KAFKA in self._problems:
                time.sleep(0.2)
            self.report_problem("work", "")

    def stop(self) -> None:
        """Take no new calls, let those in flight end, and hand our partitions on."""
        super().stop()
        if not self._is_serving:
            return
        self._health.enter_graceful_shutdown()
        calls_ended = self.server.stop(_GRACE_S)
        if self._runner:
            self._runner.finish(_GRACE_S)
        calls_ended.wait()
        if self._runner:
            self._runner.leave()  # last, as a worker that lingers would join again

    def _probe_kafka(self) -> NoReturn:
        while True:
            try:
                with waiting_for("Kafka to answer"):
                    self.cluster.ping()
                self.report_problem(_KAFKA, "")
            except BrokerError as error:
                self.report_problem(_KAFKA, str(error))
            time.sleep(0.5 if _KAFKA in self._problems else _PROBE_INTERVAL_S)

    def _follow_health(self) -> NoReturn:
        while True:
            was_healthy = self._publish_health()
            while was_healthy == (not self.problem):
                time.sleep(0.5)

    def _publish_health(self) -> bool:
        is_healthy, states = not self.problem, health_pb2.HealthCheckResponse
        for name in health.OVERALL_HEALTH, *self._api_names:
            self._health.set(name, states.SERVING if is_healthy else states.NOT_SERVING)
        return is_healthy

    def _description(self) -> api.Status:
        """Callers that overlap share one look, but only one that began after they asked."""
        asked_at_s = time.monotonic()
        with self._describing:
            if self._described_at_s < asked_at_s:
                self._described_at_s = time.monotonic()
                try:
                    self._described = self.describe()
                except BrokerError as error:
                    self._described = api.Status(problem=str(error))
            return self._described

    def status(self) -> api.Status:
        status = api.Status()
        if not self._phase and _KAFKA not in self._problems:
            status.CopyFrom(self._description())
        status.problem = self.problem or status.problem
        status.warnings.extend(self.warnings)
        return status

    def GetStatus(self, request: api.StatusRequest, context: grpc.ServicerContext) -> api.Status:
        return self.status()


@contextmanager
def errors_as_status(context: grpc.ServicerContext) -> Iterator[None]:
    """End the call with the status that tells a client whether trying again can help."""
    try:
        yield
    except (BlockError, RecordError) as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1000])
    except NotAllowedError as error:
        context.abort(grpc.StatusCode.PERMISSION_DENIED, str(error)[:1000])
    except BrokerError as error:
        context.abort(grpc.StatusCode.UNAVAILABLE, str(error))


def _full_name(api_name: str) -> str:
    return api_name if "." in api_name else f"bandwatch.v1.{api_name}"


def keep_running(work: Callable[[], object]) -> None:
    threading.Thread(target=run_or_exit, args=[work], daemon=True).start()


def _renewable_credentials(secrets: Secrets) -> grpc.ServerCredentials:
    """gRPC asks at each new connection, so a renewed certificate needs no restart."""
    served = b""

    def if_changed() -> Any:  # None keeps the one in use
        nonlocal served
        if (pem := secrets.server_pem.read_bytes()) == served:
            return None
        served = pem
        return grpc.ssl_server_certificate_configuration([(pem, pem)])

    return grpc.dynamic_ssl_server_credentials(if_changed(), if_changed)
