"""gRPC channels, and their failures as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from bandwatch.client.config import Config
from bandwatch.errors import BandwatchError

_OPTIONS = (
    ("grpc.max_receive_message_length", 64 * 2**20),
    ("grpc.enable_http_proxy", 0),  # a web proxy in the environment is not meant for these calls
    ("grpc.use_local_subchannel_pool", 1),  # a new channel tries at once, with no old back-off
    ("grpc.min_reconnect_backoff_ms", 5000),  # despite its name, the time allowed to connect
    # Notice a server that went away without closing its connections.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)


class ServiceError(BandwatchError):
    """A service could not be reached, or refused a call."""

    def __init__(self, service: str, address: str, error: grpc.RpcError) -> None:
        self.code = error.code()
        details = " ".join((error.details() or self.code.name).split())
        if details.startswith(("failed to connect", "errors resolving", "DNS resolution")):
            super().__init__(f"cannot reach {service} at {address}")
        elif self.code is grpc.StatusCode.UNIMPLEMENTED:
            super().__init__(f"the server at {address} is not Bandwatch's {service}")
        else:
            super().__init__(f"{service} at {address}: {details}")


@contextmanager
def connect(config: Config, service: str) -> Iterator[grpc.Channel]:
    """A channel whose failed calls leave the `with` block as a ServiceError."""
    address = config.address(service)
    try:
        with grpc.insecure_channel(f"dns:///{address}", _OPTIONS) as channel:
            yield channel
    except grpc.RpcError as error:
        raise ServiceError(service, address, error) from None
