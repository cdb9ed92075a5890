"""The whole stack, for as long as a `with` block lasts."""

import fcntl
import ipaddress
import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from bandwatch.access.secrets import Secrets
from bandwatch.client.config import (
    FILE_NAME,
    GRPC_SERVICES,
    SERVICES,
    Config,
    address_of,
    load_config,
    write_privately,
)
from bandwatch.client.probes import http_problem
from bandwatch.disk import sync
from bandwatch.errors import BandwatchError
from bandwatch.messaging.cluster import Cluster, Security
from bandwatch.models.store import choose_bundles
from bandwatch.serving.ports import METRICS_PORT_OFFSET, USUAL_PORTS
from bandwatch.serving.settings import Settings
from bandwatch.stack import broker
from bandwatch.stack.monitoring import prepare_prometheus
from bandwatch.stack.ports import HOST, claim_port
from bandwatch.stack.supervisor import Child

FORMAT_VERSION = 1
_START_TIMEOUT_S = 240
_EXITS_FORGIVEN_AT_START = 2
_LOG_CHECK_INTERVAL_S = 5
_SETTINGS_OF_ANOTHER_KAFKA = [
    "replication",
    *(name for name in Settings.model_fields if name.startswith("kafka_") and "budget" not in name),
]


class StackError(BandwatchError):
    """The stack could not start."""


class AlreadyRunningError(StackError):
    """Another stack holds the data folder."""


class LocalStack:
    """Entering claims the data folder and the ports; `start` runs things; leaving stops them.

    Only the services listen on the settings' host. Kafka, Prometheus and metrics stay on loopback.
    """

    def __init__(
        self,
        settings: Settings,
        notify: Callable[[str], None] = lambda _news: None,
        names: Sequence[str] = (),
        is_secure: bool = False,
    ) -> None:
        """`names` are what clients call this machine, for its certificate."""
        self._settings, self._notify = settings, notify
        self.data_dir = settings.data_dir.absolute()
        self.config_path = self.data_dir / FILE_NAME
        self.children: dict[str, Child] = {}
        self.ports: dict[str, int] = {}
        self.metrics_ports: dict[str, int] = {}
        host = ipaddress.ip_address(settings.host)
        self._is_open = not host.is_loopback
        if host.is_unspecified:
            if not names:
                raise StackError(f"on {host}, give --name: what will clients call this machine?")
            self._local_host, self._names = HOST if host.version == 4 else "::1", names
        else:
            self._local_host, self._names = str(host), [*names, str(host)]
        self._secrets = settings.secrets
        if not self._secrets and (is_secure or names or self._is_open):
            self._secrets = Secrets(self.data_dir / "secrets")

    def __enter__(self) -> Self:
        with ExitStack() as self._held:
            self._claim_data_dir(self._held)
            for name in "kafka", "controller", "prometheus":
                self.ports[name] = claim_port(USUAL_PORTS[name], self._held)
            for name in SERVICES:
                self._claim_ports(name)
            self.config = self._client_config()
            self._kafka_login = self._login_to_kafka()
            self._held = self._held.pop_all()
        self._has_ended = threading.Event()
        threading.Thread(target=self._bound_logs, daemon=True).start()
        return self

    def _claim_ports(self, name: str) -> None:
        shift = (self._settings.port or USUAL_PORTS["ingest"]) - USUAL_PORTS["ingest"]
        wanted = USUAL_PORTS[_service_of(name)] + shift
        self.ports[name] = port = claim_port(wanted, self._held, self._settings.host)
        if self._is_open and name in SERVICES and port != wanted:
            # Other machines have it in their config files, so the next free one will not do.
            raise StackError(f"port {wanted}, for {name}, is in use; choose others with --port")
        self.metrics_ports[name] = claim_port(port + METRICS_PORT_OFFSET, self._held)

    def _client_config(self) -> Config:
        addresses = {
            name: address_of(name, self._local_host, self.ports[name], bool(self._secrets))
            for name in SERVICES
        }
        addresses |= {name: f"{HOST}:{self.ports[name]}" for name in ("kafka", "prometheus")}
        if not (secrets := self._secrets):
            return Config(addresses)
        if not (self._settings.secrets_dir or secrets.operator_config.exists()):
            secrets.operator_digest.unlink(missing_ok=True)  # that token is lost: make another
        secrets.make(self._names)
        token = load_config(secrets.operator_config).token
        return Config(addresses, token=token, ca=secrets.ca_pem.read_text())

    def _login_to_kafka(self) -> Security:
        """Whoever can write to Kafka can add a token, so with tokens it has a password."""
        if not self._secrets:
            return Security()
        password = broker.broker_password(self.data_dir / "kafka")
        return Security(None, broker.MECHANISM, broker.USERNAME, password)

    def connect_to_kafka(self) -> Cluster:
        address, budget = self.config.address("kafka"), self._settings.kafka_budget
        return Cluster(address, budget, _START_TIMEOUT_S, self._kafka_login)

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._has_ended.set()
            self.config_path.unlink(missing_ok=True)
            with ThreadPoolExecutor(len(self.children) + 1) as pool:
                pool.map(self.stop, self.children.keys() - {"kafka"})
            if "kafka" in self.children:  # last, so that the workers can commit
                self.stop("kafka")

    def _claim_data_dir(self, held: ExitStack) -> None:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker = held.enter_context((self.data_dir / "stack.version").open("a+"))
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyRunningError(f"a stack is already running in {self.data_dir}") from None
        marker.seek(0)
        if not (version := marker.read().strip()):
            print(FORMAT_VERSION, file=marker, flush=True)
            os.fsync(marker.fileno())
        elif version != str(FORMAT_VERSION):
            raise StackError(
                f"{self.data_dir} is of version {version}; this reads {FORMAT_VERSION}"
            )
        self.config_path.unlink(missing_ok=True)  # left by a stack that was killed

    def start_all(self) -> None:
        """Start everything, wait until it is ready, and then write the client's config file."""
        choose_bundles(self._settings.model)  # refuses a bad model before anything is fetched
        self.start("kafka", *SERVICES, "prometheus")
        with write_privately(self.config_path) as file:
            file.write(self.config.to_toml().encode())

    def start(self, *names: str, wait: bool = True) -> None:
        """Start these side by side, and wait until they are ready.

        A name such as `classify-2` is a further worker of that service.
        """
        plans = {name: self._plan(name) for name in names}  # all fetching comes first
        sync(self.data_dir)
        for name, (command, folder, environment) in plans.items():
            log = self.data_dir / "logs" / f"{name}.log"
            # Kafka takes a write that fails while it recovers for a corrupt log, and empties that.
            needs_room = name == "kafka"
            child = Child(name, command, folder, log, environment, self._notify, needs_room)
            self.children[name] = child
        if wait:
            self.wait_until_ready(*names)

    def stop(self, name: str) -> None:
        self.children.pop(name).stop()

    def _plan(self, name: str) -> tuple[Sequence[str], Path, dict[str, str]]:
        """The command, working folder and extra environment of one child."""
        folder = self.data_dir / name
        if name == "kafka":
            password, ports = (
                self._kafka_login.password,
                (self.ports[name], self.ports["controller"]),
            )
            overrides = broker.asking_for(password) if password else {}
            return broker.prepare_broker(folder, *ports, overrides), folder, {}
        if name == "prometheus":
            targets = {service: self.metrics_ports[service] for service in SERVICES}
            return prepare_prometheus(folder, self.ports[name], targets), folder, {}
        if name not in self.ports:
            self._claim_ports(name)
        # -P: a folder named bandwatch in the user's working directory is not to be imported.
        command = [sys.executable, "-P", "-m", "bandwatch", "serve", _service_of(name)]
        return command, Path.cwd(), self.service_environment(name)

    def service_environment(self, name: str) -> dict[str, str]:
        values = self._settings.model_dump() | {
            **dict.fromkeys(_SETTINGS_OF_ANOTHER_KAFKA),
            **{f"{peer}_address": self.config.addresses.get(peer) for peer in GRPC_SERVICES},
            "kafka": self.config.address("kafka"),
            "kafka_sasl_mechanism": self._kafka_login.mechanism,
            "kafka_username": self._kafka_login.username,
            "kafka_password": self._kafka_login.password,
            "kafka_wait_s": _START_TIMEOUT_S,
            "port": self.ports[name],
            "metrics_host": HOST,
            "metrics_port": self.metrics_ports[name],
            "secrets_dir": self._secrets and self._secrets.folder,
            "data_dir": self.data_dir,
            "model": json.dumps(self._settings.model),
            "worker_id": f"local-{name}",
        }
        # An empty variable counts as unset, and hides one that the child would inherit.
        return {
            f"BANDWATCH_{key.upper()}": "" if value is None else str(value)
            for key, value in values.items()
        }

    def wait_until_ready(self, *names: str) -> None:
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        exits_before = {child: child.exits for child in self.children.values()}
        for name in names:
            while name in self.children and not self._is_ready(name):
                for child in list(self.children.values()):
                    if child.exits - exits_before.get(child, 0) > _EXITS_FORGIVEN_AT_START:
                        self._give_up(child)
                if time.monotonic() > deadline_s:
                    log = self.data_dir / "logs" / f"{name}.log"
                    raise StackError(f"{name} is not ready after {_START_TIMEOUT_S} s. Log: {log}")
                time.sleep(0.2)

    def _give_up(self, child: Child) -> None:
        news = f"{child.name} does not start: {child.last_words()}. Log: {child.log}"
        if child.name != "prometheus":
            raise StackError(news)
        self.stop(child.name)
        folder = self.data_dir / child.name
        self._notify(f"{news}. The rest runs without it. If its data are damaged, delete {folder}")

    def problem(self, name: str, probe: str = "healthz") -> str:
        """What a service or worker says is wrong with it, or ""."""
        return http_problem(name, f"http://{HOST}:{self.metrics_ports[name]}/{probe}")

    def _is_ready(self, name: str) -> bool:
        if name == "prometheus":
            return not http_problem(name, f"http://{HOST}:{self.ports[name]}/-/ready")
        if name != "kafka":
            return not self.problem(name, "readyz")
        with socket.socket() as probe:  # its clients wait for the rest
            return probe.connect_ex((HOST, self.ports[name])) == 0

    def _bound_logs(self) -> None:
        while not self._has_ended.wait(_LOG_CHECK_INTERVAL_S):
            for child in list(self.children.values()):
                child.bound_log()


def _service_of(name: str) -> str:
    return name.partition("-")[0]


@contextmanager
def until_signalled() -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal ends the block quietly. Later signals are ignored."""
    stops = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

    def interrupt(*_: object) -> None:
        for number in stops:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in stops:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
    with suppress(KeyboardInterrupt):
        yield
