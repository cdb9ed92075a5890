"""Free loopback ports, held against other stacks for as long as ours runs."""

import fcntl
import socket
from contextlib import ExitStack, suppress

from bandwatch.errors import BandwatchError
from bandwatch.stack.tools import cache_dir

HOST = "127.0.0.1"
_PORTS_TRIED = 1000


def claim_port(usual: int, holder: ExitStack) -> int:
    """The first free port from `usual` up.

    The lock covers the time before a child listens, and while it restarts. Ports that the system
    picks would not do: it may give them to any outgoing connection meanwhile.
    """
    locks = cache_dir() / "ports"
    locks.mkdir(exist_ok=True)
    for port in range(usual, usual + _PORTS_TRIED):
        with ExitStack() as attempt:
            lock = attempt.enter_context((locks / str(port)).open("w"))
            with suppress(OSError), socket.socket() as probe:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((HOST, port))
                holder.enter_context(attempt.pop_all())
                return port
    raise BandwatchError(f"no port is free from {usual} to {usual + _PORTS_TRIED - 1}")
