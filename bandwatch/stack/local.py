"""The whole stack, for as long as a `with` block lasts."""

import fcntl
import http.client
import json
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from bandwatch.client import Config, service_status
from bandwatch.client.config import FILE_NAME, SERVICES
from bandwatch.errors import BandwatchError
from bandwatch.models.store import choose_bundles
from bandwatch.serving.ports import METRICS_PORT_OFFSET, USUAL_PORTS
from bandwatch.serving.settings import Settings
from bandwatch.stack.broker import prepare_broker
from bandwatch.stack.monitoring import prepare_prometheus
from bandwatch.stack.ports import HOST, claim_port
from bandwatch.stack.supervisor import Child

FORMAT_VERSION = 1
_START_TIMEOUT_S = 240
_EXITS_FORGIVEN_AT_START = 2
_LOG_CHECK_INTERVAL_S = 5


class StackError(BandwatchError):
    """The stack could not start."""


class AlreadyRunningError(StackError):
    """Another stack holds the data folder."""


class LocalStack:
    """Entering claims the data folder and the ports; `start` runs things; leaving stops them."""

    def __init__(
        self, settings: Settings, notify: Callable[[str], None] = lambda _news: None
    ) -> None:
        self._settings, self._notify = settings, notify
        self.data_dir = settings.data_dir.absolute()
        self.config_path = self.data_dir / FILE_NAME
        self.children: dict[str, Child] = {}

    def __enter__(self) -> Self:
        with ExitStack() as held:
            self._claim_data_dir(held)
            self.ports = {name: claim_port(port, held) for name, port in USUAL_PORTS.items()}
            self.metrics_ports = {
                name: claim_port(self.ports[name] + METRICS_PORT_OFFSET, held) for name in SERVICES
            }
            names = *SERVICES, "kafka", "prometheus"
            self.config = Config({name: f"{HOST}:{self.ports[name]}" for name in names})
            self._held = held.pop_all()
        self._has_ended = threading.Event()
        threading.Thread(target=self._bound_logs, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._has_ended.set()
            self.config_path.unlink(missing_ok=True)
            for name in reversed(list(self.children)):  # Kafka, the first to start, goes last
                self.stop(name)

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
        elif version != str(FORMAT_VERSION):
            raise StackError(
                f"{self.data_dir} is of version {version}; this reads {FORMAT_VERSION}"
            )
        self.config_path.unlink(missing_ok=True)  # left by a stack that was killed

    def start_all(self) -> None:
        """Start everything, wait until it is ready, and then write the client's config file."""
        choose_bundles(self._settings.model)  # refuses a bad model before anything is fetched
        self.start("kafka", *SERVICES, "prometheus")
        draft = self.config_path.with_suffix(".draft")
        draft.write_text(self.config.to_toml())
        draft.replace(self.config_path)

    def start(self, *names: str) -> None:
        """Start these side by side, and wait until they are ready."""
        plans = {name: self._plan(name) for name in names}  # all fetching comes first
        for name, (command, folder, environment) in plans.items():
            log = self.data_dir / "logs" / f"{name}.log"
            self.children[name] = Child(name, command, folder, log, environment, self._notify)
        self.wait_until_ready(*names)

    def stop(self, name: str) -> None:
        self.children.pop(name).stop()

    def _plan(self, name: str) -> tuple[Sequence[str], Path, dict[str, str]]:
        """The command, working folder and extra environment of one child."""
        folder = self.data_dir / name
        if name == "kafka":
            return prepare_broker(folder, self.ports[name], self.ports["controller"]), folder, {}
        if name == "prometheus":
            return prepare_prometheus(folder, self.ports[name], self.metrics_ports), folder, {}
        # -P: a folder named bandwatch in the user's working directory is not to be imported.
        command = [sys.executable, "-P", "-m", "bandwatch", "serve", name]
        return command, Path.cwd(), self.service_environment(name)

    def service_environment(self, name: str) -> dict[str, str]:
        values = self._settings.model_dump(exclude_none=True) | {
            "kafka": self.config.address("kafka"),
            "kafka_wait_s": _START_TIMEOUT_S,
            "host": HOST,
            "port": self.ports[name],
            "metrics_port": self.metrics_ports[name],
            "data_dir": self.data_dir,
            "model": json.dumps(self._settings.model),
            "worker_id": "local",
        }
        return {f"BANDWATCH_{key.upper()}": str(value) for key, value in values.items()}

    def wait_until_ready(self, *names: str) -> None:
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        exits_before = {child: child.exits for child in self.children.values()}
        for name in names:
            while not self._is_ready(name):
                for child, exits in exits_before.items():
                    if child.exits - exits > _EXITS_FORGIVEN_AT_START:
                        cause = child.last_words()
                        raise StackError(f"{child.name} does not start: {cause}. Log: {child.log}")
                if time.monotonic() > deadline_s:
                    log = self.children[name].log
                    raise StackError(f"{name} is not ready after {_START_TIMEOUT_S} s. Log: {log}")
                time.sleep(0.2)

    def _is_ready(self, name: str) -> bool:
        if name in SERVICES:
            return not service_status(self.config, name).problem
        try:
            with closing(http.client.HTTPConnection(HOST, self.ports[name], timeout=5)) as server:
                server.connect()
                if name == "kafka":  # its clients wait for the rest
                    return True
                server.request("GET", "/-/ready")
                return server.getresponse().status == http.HTTPStatus.OK
        except OSError:
            return False

    def _bound_logs(self) -> None:
        while not self._has_ended.wait(_LOG_CHECK_INTERVAL_S):
            for child in list(self.children.values()):
                child.bound_log()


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
