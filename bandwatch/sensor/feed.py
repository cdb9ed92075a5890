"""Gives a live source's samples their place and time, and cuts them into blocks.

Each run of unbroken samples at one tuning is a stream with an id of its own, so no result's id is
ever used for other samples. Sample indices run on from one stream to the next, and jump by the
length of a gap.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np

from bandwatch.blocks import FORMATS, IqBlock, Stream, cut_blocks
from bandwatch.sensor.health import Health
from bandwatch.sensor.relay import Relay

_MAX_WAITING_BYTES = 32 * 2**20
_TIME_TOLERANCE_NS = 20 * 10**6


class _Chunk(NamedTuple):
    stream: Stream
    first_sample: int
    data: bytes


class Feed:
    """A reader calls `add` and `end_run`, on the thread that `blocks` starts for it."""

    def __init__(self, health: Health, stop: threading.Event) -> None:
        self.health, self.stop = health, stop
        self._relay: Relay[_Chunk | None] = Relay(stop)
        self._session, self._runs = uuid.uuid4().hex, 0
        self._stream: Stream | None = None  # of the run that is going on
        self._next_sample = 0
        self._heard_until_s: float | None = None
        self._is_in_gap = self._is_shedding = False
        self._gap_s = 0.0  # since the last run

    def add(
        self, tuning: Stream, data: bytes, heard_until_s: float, may_wait: bool = False
    ) -> None:
        """Whole samples, the last of which was heard at that time by the monotonic clock.

        From the first to the last that is not finite is a gap: many would else make tiny blocks.
        """
        is_finite = np.isfinite(np.frombuffer(data if tuning.format == "cf32" else b"", "<c8"))
        if not is_finite.all():
            width = FORMATS[tuning.format].sample_bytes
            first, last = np.flatnonzero(~is_finite)[[0, -1]].tolist()
            start_s = heard_until_s - len(is_finite) / tuning.rate_hz
            head, data = data[: first * width], data[(last + 1) * width :]
            if head:
                self._add(tuning, head, start_s + first / tuning.rate_hz, may_wait)
            self._skip(last + 1 - first, tuning.rate_hz, start_s + (last + 1) / tuning.rate_hz)
        if data:
            self._add(tuning, data, heard_until_s, may_wait)

    def _skip(self, count: int, rate_hz: float, heard_until_s: float) -> None:
        self.end_run("the samples hold NaN or infinity")
        self._pause_until(heard_until_s - count / rate_hz, rate_hz)
        self._next_sample, self._heard_until_s = self._next_sample + count, heard_until_s
        self._gap_s += count / rate_hz

    def _add(self, tuning: Stream, data: bytes, heard_until_s: float, may_wait: bool) -> None:
        room_bytes = _MAX_WAITING_BYTES // (2 if self._is_shedding else 1)
        self._is_shedding = not may_wait and self._relay.waiting * len(data) > room_bytes
        if self._is_shedding:
            self.end_run("this machine cannot keep up with the samples")
            return
        count = len(data) // FORMATS[tuning.format].sample_bytes
        stream = self._stream or self._start_run(tuning, heard_until_s - count / tuning.rate_hz)
        first_sample, self._next_sample = self._next_sample, self._next_sample + count
        # Worked out afresh each time: the crystal drifts, and a Pi's clock steps when it is set.
        age_s = time.monotonic() - heard_until_s + self._next_sample / stream.rate_hz
        start_unix_ns = time.time_ns() - round(age_s * 1e9)
        stated_ns = stream.start_unix_ns
        if stated_ns is None or abs(start_unix_ns - stated_ns) > _TIME_TOLERANCE_NS:
            stream = replace(stream, start_unix_ns=start_unix_ns)
        self._stream, self._heard_until_s = stream, heard_until_s
        self._relay.put(_Chunk(stream, first_sample, data), may_wait)

    def _pause_until(self, start_s: float, rate_hz: float) -> None:
        pause_s = 0 if self._heard_until_s is None else max(start_s - self._heard_until_s, 0)
        self._next_sample += round(pause_s * rate_hz)
        self._gap_s += pause_s

    def _start_run(self, tuning: Stream, start_s: float) -> Stream:
        self._pause_until(start_s, tuning.rate_hz)
        if self._is_in_gap:
            self.health.losses.gap_s += self._gap_s
            self.health.notify(f"samples are back after a gap of {self._gap_s:.1f} s")
        self._is_in_gap, self._gap_s = False, 0.0
        self.health.set_problem("source", "")
        self._runs += 1
        return replace(tuning, stream_id=f"{self._session}.{self._runs}")

    def end_run(self, fault: str = "") -> None:
        """The next samples will not follow on from the last. A fault makes that a gap."""
        if self._stream:
            self._stream = None
            self._relay.put(None)
        if fault:
            self.health.set_problem("source", fault)
            if self._runs and not self._is_in_gap:
                self._is_in_gap = True
                self.health.losses.gaps += 1

    def blocks(self, read: Callable[[], None]) -> Iterator[IqBlock]:
        chunks = self._relay.items(read)
        for first in filter(None, chunks):
            yield from _cut(first, filter(None, takewhile(bool, chunks)))


def _cut(first: _Chunk, rest: Iterator[_Chunk]) -> Iterator[IqBlock]:
    newest = first

    def data() -> Iterator[bytes]:
        nonlocal newest
        for chunk in chain([first], rest):
            newest = chunk
            yield chunk.data

    for block in cut_blocks(first.stream, data(), first.first_sample):
        yield block if newest.stream is first.stream else replace(block, stream=newest.stream)
