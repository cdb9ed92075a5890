"""The folder that holds a deployment's certificates and its first two tokens."""

import fcntl
import os
import ssl
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from bandwatch.access import certificates
from bandwatch.access.tokens import FIRST_OPERATOR, SERVICES_NAME, digest_of, new_token
from bandwatch.client.config import SERVICES, Config, address_of, write_privately
from bandwatch.disk import sync
from bandwatch.errors import BandwatchError
from bandwatch.serving.ports import USUAL_PORTS
from bandwatch.v1.access_pb2 import Grant, Role

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class SecretsError(BandwatchError):
    """A folder of secrets that cannot be used."""


class Secrets:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # What every service needs.
        self.ca_pem = folder / "ca.pem"
        self.server_pem = folder / "server.pem"  # the key and its certificate: renewed as one
        self.services_token = folder / "services.token"
        self.operator_digest = folder / "operator.sha256"
        # What only the operator needs.
        self.ca_key = folder / "ca.key"
        self.operator_config = folder / "operator.toml"

    def check(self) -> None:
        for path in self.ca_pem, self.server_pem, self.services_token, self.operator_digest:
            if not path.is_file():
                raise SecretsError(f"{path} is missing; `bandwatch secrets {self.folder}` makes it")
            if not path.read_bytes().strip():
                raise SecretsError(f"{path} is empty")
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.server_pem, password="")
            self.hosts()
        except (ValueError, ssl.SSLError, x509.ExtensionNotFound):
            raise SecretsError(f"{self.server_pem} is not a key with its certificate") from None

    def hosts(self) -> list[str]:
        """What clients may call the server, the preferred name first."""
        return certificates.hosts_of(self._certificate())

    def expiry(self) -> datetime:
        return self._certificate().not_valid_after_utc

    def _certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.server_pem.read_bytes())

    def first_grants(self) -> dict[str, Grant]:
        """By digest, the tokens that work before any is in Kafka."""
        services = digest_of(self.services_token.read_text().strip())
        operator = self.operator_digest.read_text().strip()
        return {
            services: Grant(name=SERVICES_NAME, role=Role.READER),
            operator: Grant(name=FIRST_OPERATOR, role=Role.OPERATOR),
        }

    def make(self, hosts: Sequence[str] = ()) -> list[Path]:
        """Make what is missing, renew what is due, and return the files that were written."""
        hosts = [certificates.canonical_host(host) for host in hosts]
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._written: list[Path] = []
        with ExitStack() as held:
            lock = os.open(self.folder, os.O_RDONLY)
            held.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)  # replicas may all start at once
            try:
                self._make_certificates(hosts)
            except (ValueError, x509.ExtensionNotFound) as error:
                raise SecretsError(f"a key or certificate in {self.folder} is damaged") from error
            self._make_tokens()
        return self._written

    def _make_certificates(self, hosts: list[str]) -> None:
        is_sound = self.ca_pem.exists() and self.server_pem.exists()
        # Old names stay, for the sensors that were enrolled with them.
        known = self.hosts() if self.server_pem.exists() else []
        if not self.ca_pem.exists():
            self.server_pem.unlink(missing_ok=True)
            key, certificate = certificates.new_authority()
            self._write(self.ca_key, key)
            self._write(self.ca_pem, certificate)
        elif not self.ca_key.exists():  # it is kept elsewhere, or the certificate is another's
            if is_sound and set(hosts) <= set(known):
                return
            raise SecretsError(f"a new certificate is needed, but {self.ca_key} is missing")
        wanted = list(dict.fromkeys([*hosts, *known, *_LOOPBACK_HOSTS]))
        is_sound = is_sound and self.expiry() - datetime.now(UTC) > certificates.SERVER_LIFE / 2
        if not is_sound or wanted != known:
            signer = self.ca_key.read_bytes(), self.ca_pem.read_bytes()
            self._write(self.server_pem, certificates.new_server_pem(*signer, wanted))

    def _make_tokens(self) -> None:
        if not self.services_token.exists():
            self._write(self.services_token, f"{new_token()}\n".encode())
        if not self.operator_digest.exists():
            token, host = new_token(), self.hosts()[0]
            addresses = {name: address_of(name, host, USUAL_PORTS[name], True) for name in SERVICES}
            config = Config(addresses, token=token, ca=self.ca_pem.read_text())
            self._write(self.operator_config, config.to_toml().encode())
            self._write(self.operator_digest, f"{digest_of(token)}\n".encode())

    def _write(self, path: Path, content: bytes) -> None:
        with write_privately(path) as file:
            file.write(content)
        sync(self.folder)  # in order: a digest on disk means that its token is too
        self._written.append(path)
