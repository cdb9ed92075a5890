"""Numbered records on disk, within a limit, in files that are only ever appended to or deleted.

`NUMBER.spool` is `BWSPOOL`, a version byte, and then frames: the record's number (u64), its length
(u32), a CRC-32 of those two and the record (u32), all little-endian, and the record.
`spool.json` holds the version, the losses so far, whether the sensor is running and, optionally,
`waiting`: the numbers of the first and the last unacknowledged record in the files.
"""

import errno
import fcntl
import json
import os
import struct
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from bandwatch.disk import sync
from bandwatch.errors import BandwatchError
from bandwatch.models.typed_json import from_json
from bandwatch.sensor.health import Health, Losses

FORMAT_VERSION = 1
STATE_FILE = "spool.json"
MAGIC = b"BWSPOOL"
_FILE_HEAD = MAGIC + bytes([FORMAT_VERSION])
_PLACE, _FRAME_HEAD = struct.Struct("<QI"), struct.Struct("<QII")
_MAX_SEGMENT_BYTES = 4 * 2**20
_MIN_SEGMENTS = 8  # in a full spool, so that making room drops only a little of it
_NUMBER_DIGITS, _MAX_RECORDS = 18, 2**40

Numbered = tuple[int, bytes]


class SpoolError(BandwatchError):
    """A spool that cannot be used."""


@dataclass
class _Segment:
    path: Path
    first: int
    last: int
    size_bytes: int
    is_open: bool = False  # to more records: only one that this process has written well

    def is_whole(self) -> bool:
        return self.path.exists() and self.path.stat().st_size == self.size_bytes


def frames_in(content: bytes) -> Iterator[Numbered]:
    """The sound records of a file. A damaged one is passed over, as far as its length is right."""
    at = len(_FILE_HEAD)
    while at + _FRAME_HEAD.size <= len(content):
        number, length, checksum = _FRAME_HEAD.unpack_from(content, at)
        record = content[at + _FRAME_HEAD.size : at + _FRAME_HEAD.size + length]
        at += _FRAME_HEAD.size + length
        if len(record) == length and checksum == _checksum(number, record):
            yield number, record


def _checksum(number: int, record: bytes) -> int:
    return zlib.crc32(record, zlib.crc32(_PLACE.pack(number, len(record))))


class Spool:
    """Opening it restores `health.losses`, with a gap more if the last sensor did not close it."""

    def __init__(self, folder: Path, limit_bytes: int, health: Health) -> None:
        self.folder, self.limit_bytes, self._health = folder, limit_bytes, health
        self._segments: deque[_Segment] = deque()
        self._turn = threading.Lock()
        self._finished = -1  # every record up to this number is acknowledged or counted as lost
        self._is_running = True
        self.size_bytes = 0
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(folder, os.O_RDONLY)
        except OSError as error:
            raise SpoolError(f"cannot make a spool in {folder}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._find_segments(self._restore_state())
        except BaseException as error:
            os.close(self._lock)
            if isinstance(error, BlockingIOError):
                raise SpoolError(f"a sensor of this name is running, with {folder}") from None
            raise
        self.save_state()

    @property
    def last_number(self) -> int:
        with self._turn:
            return self._segments[-1].last if self._segments else -1

    def _restore_state(self) -> range:
        """Return the numbers of the records that were waiting, as far as they are known."""
        waiting = range(0)
        try:
            state = json.loads((self.folder / STATE_FILE).read_bytes())
            self._check_version(state["version"])
            losses = from_json(Losses, state["losses"], "losses")
            if all(0 <= count < 2**53 for count in asdict(losses).values()):
                self._health.losses = losses
            was_cut_off = state["is_running"]
            first, last = from_json(tuple[int, int], state.get("waiting", [0, -1]), "waiting")
            if 0 <= first <= last < min(first + _MAX_RECORDS, 10**_NUMBER_DIGITS):
                waiting = range(first, last + 1)
        except FileNotFoundError:
            was_cut_off = False
        except (ValueError, TypeError, KeyError, RecursionError):
            was_cut_off = True
        if was_cut_off:
            self._health.losses.gaps += 1
            self._health.notify("gap: the last run was cut off, and may have lost its last 2 s")
        return waiting

    def _check_version(self, version: object) -> None:
        if type(version) is int and version > FORMAT_VERSION:
            raise SpoolError(
                f"the spool in {self.folder} is of version {version}, and this Bandwatch reads "
                f"{FORMAT_VERSION}; upgrade Bandwatch, or move the folder away"
            )

    def _find_segments(self, waiting: range) -> None:
        for path in sorted(self.folder.glob("[0-9]" * _NUMBER_DIGITS + ".spool")):
            with path.open("rb") as file:
                head = file.read(len(_FILE_HEAD))
            if head[:-1] == MAGIC:
                self._check_version(head[-1])
            first = int(path.stem)
            if self._segments:
                self._segments[-1].last = first - 1
            self._segments.append(_Segment(path, first, 10**_NUMBER_DIGITS, path.stat().st_size))
            self.size_bytes += self._segments[-1].size_bytes
        if self._segments:  # each file has had the record that it is named for
            first = waiting.start if waiting else self._segments[0].first
            waiting = range(first, max(waiting.stop, self._segments[-1].first + 1))
        while self._segments:  # the newest may have been cut short in the middle of a write
            if records := self._read(self._segments[-1]):
                self._segments[-1].last = records[-1][0]
                break
            self._delete(self._segments.pop())
        self._count_missing(waiting)
        self._make_room(0)

    def _count_missing(self, waiting: range) -> None:
        """Those before and after the files that are left. Any between are counted in their turn."""
        missing = len(waiting)
        if self._segments:
            first, last = self._segments[0].first, self._segments[-1].last
            missing -= len(range(max(first, waiting.start), min(last + 1, waiting.stop)))
            self._finished = min(waiting.start - 1, last)
        if missing:
            self._health.losses.dropped_blocks += missing
            self._health.notify(f"{missing} blocks were dropped: the spool's files were damaged")

    def append(self, records: Iterable[Numbered]) -> None:
        """Write and sync, dropping the oldest to make room. Raise OSError if that is not enough."""
        with self._turn:
            for number, record in records:
                if number <= (self._segments[-1].last if self._segments else self._finished):
                    continue  # written by a try that failed further on, or acknowledged since
                while True:
                    try:
                        self._write(number, record)
                        break
                    except OSError as error:
                        if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not self._segments:
                            raise
                        self._drop_oldest()
            if self._segments:
                sync(self._segments[-1].path)
            self._save_state()

    def _write(self, number: int, record: bytes) -> None:
        head = _FRAME_HEAD.pack(number, len(record), _checksum(number, record))
        self._make_room(len(_FILE_HEAD) + len(head) + len(record))
        if len(_FILE_HEAD) + len(head) + len(record) > self.limit_bytes:
            self._health.losses.dropped_blocks += 1
            return
        segment = self._segments[-1] if self._segments else None
        full_bytes = min(_MAX_SEGMENT_BYTES, self.limit_bytes // _MIN_SEGMENTS)
        if not (segment and segment.is_open and segment.last == number - 1 and segment.is_whole()):
            self.folder.mkdir(parents=True, exist_ok=True)  # it may have been deleted
            segment = _Segment(self.folder / f"{number:0{_NUMBER_DIGITS}}.spool", number, number, 0)
            head = _FILE_HEAD + head
        segment.is_open = False
        try:
            with segment.path.open("ab" if segment.size_bytes else "wb") as file:
                file.writelines([head, record])
        except OSError:
            with suppress(OSError):
                os.truncate(segment.path, segment.size_bytes)
                if not segment.size_bytes:
                    segment.path.unlink()
            raise
        if not segment.size_bytes:
            self._segments.append(segment)
            sync(self.folder)
        segment.last = number
        segment.size_bytes += len(head) + len(record)
        self.size_bytes += len(head) + len(record)
        segment.is_open = segment.size_bytes < full_bytes
        if not segment.is_open:
            sync(segment.path)

    def _make_room(self, size_bytes: int) -> None:
        while self._segments and self.size_bytes + size_bytes > self.limit_bytes >= size_bytes:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        segment = self._segments.popleft()
        self._count_as_lost(segment.first, segment.last)
        self._delete(segment)

    def _count_as_lost(self, first: int, last: int) -> None:
        self._health.losses.dropped_blocks += max(last - max(first - 1, self._finished), 0)
        self._finished = max(self._finished, last)

    def _delete(self, segment: _Segment) -> None:
        self.size_bytes -= segment.size_bytes
        with suppress(OSError):  # on a card that has turned read-only, it is sent again next time
            segment.path.unlink()

    def _read(self, segment: _Segment) -> list[Numbered]:
        try:
            content = segment.path.read_bytes()
        except OSError:
            return []
        records: list[Numbered] = []
        for number, record in frames_in(content):
            if (records[-1][0] if records else segment.first - 1) < number <= segment.last:
                records.append((number, record))
        return records

    def read_after(self, number: int) -> list[Numbered]:
        """The next few records, in order; none only if there are no more."""
        with self._turn:
            for segment in (segment for segment in self._segments if segment.last > number):
                if records := [found for found in self._read(segment) if found[0] > number]:
                    return records
            return []

    def acknowledge(self, number: int) -> None:
        """Delete what is finished. Any record that was passed over on the way was unreadable."""
        with self._turn:
            self._give_up_before(number)
            self._finished = max(self._finished, number)
            if self._segments and self._segments[0].last <= number:
                self._save_state()  # first, or a kill would have these files counted as destroyed
            while self._segments and self._segments[0].last <= number:
                self._delete(self._segments.popleft())

    def _give_up_before(self, number: int) -> None:
        for segment in self._segments:
            if segment.first >= number:
                break
            self._count_as_lost(segment.first, min(segment.last, number - 1))

    def save_state(self) -> None:
        with self._turn:
            self._save_state()

    def _save_state(self) -> None:
        losses = asdict(self._health.losses)
        state = {"version": FORMAT_VERSION, "is_running": self._is_running, "losses": losses}
        if self._segments:
            first = max(self._segments[0].first, self._finished + 1)
            state["waiting"] = [first, self._segments[-1].last]
        draft = self.folder / f"{STATE_FILE}.new"
        with suppress(OSError):  # a disk that fails shows when there are records to write
            draft.write_text(json.dumps(state))
            sync(draft)
            draft.replace(self.folder / STATE_FILE)

    def close(self, is_finished: bool = False) -> None:
        """A sensor that has finished, with nothing left to send, leaves nothing behind."""
        self._is_running = False
        if is_finished and not self._segments:
            with suppress(OSError):
                (self.folder / STATE_FILE).unlink()
                self.folder.rmdir()
        else:
            self.save_state()
        os.close(self._lock)
