"""Publishes blocks, and sends again whatever a lost connection left unacknowledged."""

from __future__ import annotations

import queue
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import grpc

from bandwatch.blocks import BlockError, FrameBlock
from bandwatch.client import Config, ServiceError, service_status
from bandwatch.client.channel import connect
from bandwatch.errors import BandwatchError
from bandwatch.messaging.codec import encode_block
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1.services_pb2_grpc import MonitorStub

if TYPE_CHECKING:
    from bandwatch.analysis import Block

PATIENCE_S = 120.0
_WINDOW_BLOCKS = 4
_RETRY_PAUSE_S = 0.5
_GREETING_TIMEOUT_S = 15
_WORTH_RETRYING = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
}


class Uplink:
    """A server that is not there at first is an error at once; one that goes away is waited for."""

    def __init__(
        self,
        config: Config,
        patience_s: float = PATIENCE_S,
        notify: Callable[[str], None] = lambda _news: None,
    ) -> None:
        self._config, self._patience_s, self._notify = config, patience_s, notify
        self._unacknowledged: deque[bytes] = deque()
        self._source_error: Exception | None = None
        self._was_connected = False
        self._lost_at_s: float | None = None
        self.acknowledged_blocks = 0

    def publish(self, blocks: Iterable[Block]) -> None:
        """Return once every block is acknowledged. If `blocks` raises, the earlier ones are."""
        records = self._encode(blocks)
        while True:
            try:
                with connect(self._config, "ingest") as channel:
                    self._call(channel, records)
                break
            except ServiceError as error:
                self._pause_or_raise(error)
        if self._source_error:
            raise self._source_error

    def _encode(self, blocks: Iterable[Block]) -> Iterator[bytes]:
        self._source_error = None
        try:
            for block in blocks:
                if isinstance(block, FrameBlock):
                    self._check_length(block)
                yield encode_block(block)
        except (BandwatchError, OSError) as error:
            self._source_error = error

    def _check_length(self, block: FrameBlock) -> None:
        """Ingest knows no model: it would acknowledge frames that preprocess must then reject."""
        live = self._preprocess_status
        if live.frame_length and block.frame_length != live.frame_length:
            raise BlockError(
                f"frames of {block.frame_length} samples; "
                f"the live model {live.models['iq']} takes {live.frame_length}"
            )

    @cached_property
    def _preprocess_status(self) -> api.Status:
        status = service_status(self._config, "preprocess")
        if status.problem:
            self._notify(
                "these frames will give no results unless the live model takes their length, "
                f"which preprocess could not be asked: {status.problem}"
            )
        return status

    def _call(self, channel: grpc.Channel, records: Iterator[bytes]) -> None:
        if not self._was_connected:
            MonitorStub(channel).GetStatus(api.StatusRequest(), _GREETING_TIMEOUT_S)
            self._was_connected = True
        # gRPC reads requests on a thread of its own. A queue keeps the source on ours.
        outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        publish: grpc.StreamStreamMultiCallable[bytes, bytes]
        publish = channel.stream_stream("/bandwatch.v1.Ingest/Publish")
        acknowledgements = publish(iter(outbox.get, None))
        try:
            for record in self._unacknowledged:
                outbox.put(record)
            self._wait_until(0, acknowledgements)
            for record in records:
                self._unacknowledged.append(record)
                outbox.put(record)
                self._wait_until(_WINDOW_BLOCKS - 1, acknowledgements)
            self._wait_until(0, acknowledgements)
        finally:
            outbox.put(None)

    def _wait_until(self, blocks_left: int, acknowledgements: Iterator[object]) -> None:
        while len(self._unacknowledged) > blocks_left:
            if next(acknowledgements, None) is None:
                raise BandwatchError("ingest ended the call without acknowledging every block")
            self._unacknowledged.popleft()
            self.acknowledged_blocks += 1
            if self._lost_at_s is not None:
                self._lost_at_s = None
                self._notify("ingest is back")

    def _pause_or_raise(self, error: ServiceError) -> None:
        if not self._was_connected or error.code not in _WORTH_RETRYING:
            raise error
        if self._lost_at_s is None:
            self._lost_at_s = time.monotonic()
            self._notify(f"{error}; trying again for {self._patience_s:g} s")
        if time.monotonic() - self._lost_at_s >= self._patience_s:
            raise error
        time.sleep(_RETRY_PAUSE_S)
