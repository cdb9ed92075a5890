"""What every service has, whatever it speaks: health, and a plain port for probes and metrics."""

import ipaddress
import logging
import socket
import threading
import time
from collections.abc import Iterable
from socketserver import TCPServer, ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import Gauge, make_wsgi_app

from bandwatch.access.secrets import Secrets
from bandwatch.client.config import join_address
from bandwatch.errors import BandwatchError
from bandwatch.messaging import stalls
from bandwatch.serving.free_space import full_disk
from bandwatch.serving.launch import on_stop
from bandwatch.serving.ports import METRICS_PORT_OFFSET, USUAL_PORTS
from bandwatch.serving.settings import Settings, SettingsError

_log = logging.getLogger(__name__)
_EXPIRY_WARNING_S = 60 * 86400
_HEALTHY = Gauge("bandwatch_healthy", "1 while the service can do its work")
_WARNINGS = Gauge("bandwatch_warnings", "Things amiss that do not keep it from its work")


class Shell:
    """Healthy from `ready` on, while nothing is stalled and no problem is reported."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._secrets = _checked_secrets(settings)
        self.port = settings.port or USUAL_PORTS[name]
        _check_free(settings.host, self.port)  # now, and not after a long wait for Kafka
        self._data_dir = settings.data_dir
        self._phase = "starting"
        self._problems: dict[str, str] = {}
        self._warnings: dict[str, str] = {}
        _HEALTHY.set_function(lambda: not self.problem)
        _WARNINGS.set_function(lambda: len(self.warnings))
        if secrets := self._secrets:
            Gauge(
                "bandwatch_certificate_expiry_timestamp_seconds", "Of the server's certificate"
            ).set_function(lambda: secrets.expiry().timestamp())
        self._metrics = make_wsgi_app()
        self._listen(
            settings.metrics_host, settings.metrics_port or self.port + METRICS_PORT_OFFSET
        )
        on_stop(self.stop)

    def ready(self) -> None:
        if self._phase == "starting":
            self._phase = ""

    def stop(self) -> None:
        self._phase = "stopping"

    def report_problem(self, subject: str, problem: str) -> None:
        """Say what keeps the service from its work, or with "" that `subject` is well again."""
        _note(self._problems, subject, problem)

    def report_warning(self, subject: str, warning: str) -> None:
        """Like `report_problem`, for what leaves the service healthy."""
        _note(self._warnings, subject, warning)

    @property
    def problem(self) -> str:
        problem = self._phase or "; ".join(self._problems.copy().values()) or stalls.current()
        # A full disk shows first as something else, such as a broker that has ended.
        return f"{full}; {problem}" if problem and (full := full_disk(self._data_dir)) else problem

    @property
    def warnings(self) -> list[str]:
        warnings = list(self._warnings.copy().values())
        if full := full_disk(self._data_dir):
            warnings.append(full)
        expiry = self._secrets.expiry() if self._secrets else None
        if expiry and expiry.timestamp() - time.time() < _EXPIRY_WARNING_S:
            warnings.append(f"the certificate ends on {expiry:%F}; `bandwatch secrets` renews it")
        return warnings

    def _listen(self, host: str, port: int) -> None:
        class Server(_Server):
            address_family = family_of(host)

        try:
            server = Server((host, port), _QuietHandler)
        except (OSError, OverflowError):
            raise cannot_listen(host, port) from None
        server.set_app(self._answer)
        threading.Thread(target=server.serve_forever, args=[60], daemon=True).start()

    def _answer(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            metrics: Iterable[bytes] = self._metrics(request, start)
            return metrics
        # A stalled service is still ready: it answers, and is the one that can say what is wrong.
        problem = {"/livez": "", "/readyz": self._phase, "/healthz": self.problem}.get(path)
        if problem is None:
            status, text = "404 Not Found", "try /metrics, /livez, /readyz or /healthz"
        else:
            status, text = ("503 Service Unavailable", problem) if problem else ("200 OK", "ok")
        start(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would wait for a reverse DNS look-up
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def handle_error(self, *_: object) -> None:
        """A caller that hangs up or times out is no news."""


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        pass


def cannot_listen(host: str, port: int) -> BandwatchError:
    return BandwatchError(f"cannot listen on {join_address(host, port)}; is it in use?")


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def _check_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=family_of(host)).close()
    except OSError:
        raise cannot_listen(host, port) from None


def _checked_secrets(settings: Settings) -> Secrets | None:
    if secrets := settings.secrets:
        secrets.check()
    elif not ipaddress.ip_address(settings.host).is_loopback:
        raise SettingsError(
            f"BANDWATCH_HOST: off loopback, as on {settings.host}, a service needs TLS and tokens. "
            "Run `bandwatch secrets DIR --name HOST` and set BANDWATCH_SECRETS_DIR"
        )
    return secrets


def _note(notes: dict[str, str], subject: str, text: str) -> None:
    if text:
        if subject not in notes:
            _log.warning("%s: %r", subject, text)
        notes[subject] = text
    elif notes.pop(subject, None):
        _log.info("%s: well again", subject)
