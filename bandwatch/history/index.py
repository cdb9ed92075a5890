"""The SQLite index of results. The first result of an id wins; the oldest go at the size budget."""

import math
import random
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from bandwatch.errors import BandwatchError
from bandwatch.v1 import records_pb2 as pb
from bandwatch.v1 import services_pb2 as api

FORMAT_VERSION = 3
MAX_PAGE_RESULTS = 1000
_PAGE_BYTES = 4096
_NUMBERS_BYTES = 56  # of a row's entry in the index of filters
# A time up to this far ahead of its block's arrival is from a fast clock, or a fast replay.
_MAX_CLOCK_LEAD_NS = 86400 * 10**9
_CLOCK_SLACK_NS = 300 * 10**9  # between the machines of one deployment
# A new index starts anywhere here, so no cursor of another falls among its positions. A browser's
# numbers hold 53 bits.
_FIRST_POSITIONS = 2**48, 2**52
# The statements are fixed, so a plain error means that a table is missing or is not ours.
_DAMAGE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR

# `position` is the running total of the sizes of a table's rows. It orders them by arrival, is the
# cursor of a page, and makes "all but the newest N bytes" a range of the primary key.
# Every search runs along one narrow index, in order of arrival, and stops when its page is full.
# So no mix of filters needs a sort, and the worst, which matches nothing, reads only that index.
_SCHEMA = """
CREATE TABLE results (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, sensor TEXT, label TEXT, family TEXT,
    unix_ns INTEGER, low_hz REAL, high_hz REAL, confidence REAL, message BLOB
);
CREATE INDEX filters ON results (
    position, sensor, label, family, unix_ns, low_hz, high_hz, confidence
);
CREATE TABLE excerpts (position INTEGER PRIMARY KEY, result INTEGER UNIQUE, emission BLOB);
CREATE TABLE offsets (topic_id TEXT, part INTEGER, next INTEGER, PRIMARY KEY (topic_id, part));
"""
_FROM_VERSION_2 = "ALTER TABLE offsets ADD COLUMN fingerprint INTEGER;"
_MIGRATIONS = {0: _SCHEMA + _FROM_VERSION_2, 2: _FROM_VERSION_2}
_CONDITIONS = {
    "sensor": "sensor = :sensor",
    "label": ":label IN (label, family)",
    "low_hz": "high_hz >= :low_hz",
    "high_hz": "low_hz <= :high_hz",
    "since_unix_ns": "unix_ns >= :since_unix_ns",
    "until_unix_ns": "unix_ns <= :until_unix_ns",
    "min_confidence": "confidence >= :min_confidence",
    "max_confidence": "confidence <= :max_confidence",
}
_HAS_EXCERPT = "EXISTS (SELECT 1 FROM excerpts WHERE result = results.position)"
# The bulky fields of an emission. They have a budget of their own, and pages leave them out.
_EXCERPT_FIELDS = ("excerpt", "evidence")
# What reading a damaged row may raise.
UNREADABLE = sqlite3.DatabaseError, DecodeError, UnicodeDecodeError


class HistoryError(BandwatchError):
    """An index that cannot be used."""


class DamagedError(HistoryError):
    """The file holds something other than what was written to it."""


class DeletedError(HistoryError):
    """The file that is open is no longer the one at its path."""


class Checkpoint(NamedTuple):
    """How far a partition has been indexed."""

    next_offset: int
    fingerprint: int | None  # of the record before; version 2 kept none


class ResultIndex:
    """One thread adds; any may read."""

    def __init__(self, path: Path, results_budget_bytes: int, excerpts_budget_bytes: int) -> None:
        self._path = path
        self._budgets = {"results": results_budget_bytes, "excerpts": excerpts_budget_bytes}
        self._arrival = threading.Condition()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._damage: DamagedError | None = None  # whichever thread came upon it
        with self._errors(), ExitStack() as on_failure:
            self._writer = on_failure.enter_context(closing(sqlite3.connect(path)))
            self._prepare()
            self._newest = self._last_position("results")
            on_failure.pop_all()
        self._inodes = self._inodes_now()

    def _prepare(self) -> None:
        version = self._writer.execute("PRAGMA user_version").fetchone()[0]
        if version not in (*_MIGRATIONS, FORMAT_VERSION):
            raise HistoryError(
                f"{self._path} is of version {version}, not {FORMAT_VERSION}; run the Bandwatch "
                "that wrote it, or move it away to rebuild it from Kafka"
            )
        # FULL, because Kafka may delete what a transaction holds as soon as it has ended.
        self._writer.executescript(
            f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = WAL; "
            "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8000000;"
        )
        if steps := _MIGRATIONS.get(version):
            self._writer.executescript(
                f"BEGIN; {steps} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )

    def close(self) -> None:
        self._writer.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """Tell damage from a disk that is full or failing."""
        try:
            yield
        except UNREADABLE as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF not in _DAMAGE_CODES:
                raise HistoryError(
                    f"{self._path}: {error}; see that it can be written, and its disk has room"
                ) from None
            self._damage = DamagedError(f"{self._path} is damaged ({error})")
            raise self._damage from None

    def _inodes_now(self) -> list[int]:
        try:
            return [Path(f"{self._path}{suffix}").stat().st_ino for suffix in ("", "-wal")]
        except FileNotFoundError:
            return []

    def check(self) -> None:
        """Raise if the file is gone, its newest row cannot be read, or a reader has met damage."""
        if self._inodes_now() != self._inodes:
            raise DeletedError(f"{self._path} was deleted or replaced while in use")
        if self._damage:
            raise self._damage
        self.page(api.Query(newest_first=True, limit=1))

    def verify(self) -> None:
        """Read the whole file, on any thread. The next `check` raises if it is damaged."""
        with suppress(HistoryError), self._reader() as reader:
            if (finding := reader.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(finding.splitlines()[-1])

    def copy_to(self, path: Path) -> None:
        """This works even once the file has been deleted."""
        with self._errors(), closing(sqlite3.connect(path)) as copy:
            self._writer.backup(copy)

    def checkpoints(self, topic_id: str) -> dict[int, Checkpoint]:
        """By partition."""
        with self._errors():
            rows = self._writer.execute(
                "SELECT part, next, fingerprint FROM offsets WHERE topic_id = ?", [topic_id]
            )
            return {partition: Checkpoint(*rest) for partition, *rest in rows}

    def add(
        self,
        arrivals: Iterable[tuple[pb.Result, int]],
        topic_id: str,
        checkpoints: dict[int, Checkpoint],
    ) -> None:
        """Store (result, when its block came in, in Unix ns) and the checkpoints, all or nothing.

        They are on disk when it returns.
        """
        with self._errors(), self._writer:
            ends = {table: self._last_position(table) for table in self._budgets}
            ends["results"] = ends["results"] or random.SystemRandom().randrange(*_FIRST_POSITIONS)
            for result, arrived_unix_ns in arrivals:
                self._insert(result, arrived_unix_ns, ends)
            for table, budget in self._budgets.items():
                oldest_kept = ends[table] - budget
                self._writer.execute(f"DELETE FROM {table} WHERE position <= ?", [oldest_kept])
            self._writer.executemany(
                "REPLACE INTO offsets VALUES (?, ?, ?, ?)",
                [(topic_id, partition, *own) for partition, own in checkpoints.items()],
            )
            newest = self._last_position("results")
        with self._arrival:
            self._newest = newest
            self._arrival.notify_all()

    def _last_position(self, table: str) -> int:
        return self._writer.execute(f"SELECT max(position) FROM {table}").fetchone()[0] or 0

    def _insert(self, result: pb.Result, arrived_unix_ns: int, ends: dict[str, int]) -> None:
        emission = result.emission
        excerpt = take_excerpt(emission)
        message = result.SerializeToString()
        band_hz: list[float | None] = [None, None]
        if emission.HasField("center_hz"):
            band_hz = [emission.center_hz + side * emission.bandwidth_hz for side in (-0.5, 0.5)]
        texts = emission.id, emission.source, result.label.casefold(), result.family.casefold()
        unix_ns = emission.time_unix_ns if emission.HasField("time_unix_ns") else arrived_unix_ns
        if unix_ns - arrived_unix_ns <= _MAX_CLOCK_LEAD_NS:
            unix_ns = min(unix_ns, arrived_unix_ns)  # nothing is heard after it has come in
        # The texts are in the row and again in an index.
        row_bytes = len(message) + 2 * len("".join(texts).encode()) + _NUMBERS_BYTES
        position = ends["results"] + _stored_bytes(row_bytes)
        if not self._writer.execute(
            "INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (position, *texts, unix_ns, *band_hz, result.confidence, message),
        ).rowcount:
            return
        ends["results"] = position
        if excerpt:
            ends["excerpts"] += _stored_bytes(len(excerpt))
            self._writer.execute(
                "INSERT INTO excerpts VALUES (?, ?, ?)", (ends["excerpts"], position, excerpt)
            )

    @contextmanager
    def _reader(self) -> Iterator[sqlite3.Connection]:
        with self._errors(), closing(connect_to_read(self._path)) as connection:
            yield connection

    def page(self, query: api.Query, needs_excerpt: bool = False) -> api.Page:
        limit = min(query.limit or MAX_PAGE_RESULTS, MAX_PAGE_RESULTS)
        given = {field.name: value for field, value in query.ListFields()}
        if given.get("since_unix_ns", math.inf) <= (now_ns := time.time_ns() + _CLOCK_SLACK_NS):
            given.setdefault("until_unix_ns", now_ns)  # "since" a past time means until now
        where = "".join(f" AND {_CONDITIONS[name]}" for name in _CONDITIONS if name in given)
        where += f" AND {_HAS_EXCERPT}" * needs_excerpt
        newest = self._newest
        last = min(newest, query.before - 1) if query.before else newest
        after = query.after if query.after <= newest else 0  # or else it is another index's
        bounds = {"after": after, "last": last, "limit": limit}
        with self._reader() as reader:
            rows = reader.execute(
                "SELECT position, message FROM results INDEXED BY filters "
                f"WHERE position > :after AND position <= :last{where} "
                f"ORDER BY position {'DESC' if query.newest_first else 'ASC'} LIMIT :limit",
                given | bounds | {"label": query.label.casefold()},
            ).fetchall()
            results = [stored_result(message) for _, message in rows]
        more = len(rows) == limit
        # Past what did not match, too, so that a follower never searches it again.
        end = after + 1 if query.newest_first else max(last, after)
        return api.Page(
            results=results,
            cursor=rows[-1][0] if more else end,
            more=more,
            newest=newest,
        )

    def wait_for_news(self, cursor: int, timeout_s: float) -> bool:
        with self._arrival:
            return self._arrival.wait_for(lambda: self._newest != cursor, timeout_s)

    def get(self, result_id: str) -> pb.Result | None:
        return next(self.get_all([result_id]), None)

    def get_all(self, result_ids: Iterable[str]) -> Iterator[pb.Result]:
        """Those that are stored, each with its excerpt if that is."""
        with self._reader() as reader:
            for result_id in result_ids:
                for message, excerpt in reader.execute(
                    "SELECT message, emission FROM results "
                    "LEFT JOIN excerpts ON result = results.position WHERE id = ?",
                    [result_id],
                ):
                    yield stored_result(message, excerpt)


def connect_to_read(path: Path) -> sqlite3.Connection:
    """Unlike a plain connection, it neither creates nor changes the file."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def stored_result(message: object, excerpt: object = None) -> pb.Result:
    """SQLite has no checksums, so a damaged column may hold anything."""
    if not (isinstance(message, bytes) and isinstance(excerpt, bytes | None)):
        raise DecodeError("a row holds no result")
    result = pb.Result.FromString(message)
    result.emission.MergeFromString(excerpt or b"")
    return result


def take_excerpt(emission: pb.Emission) -> bytes:
    """Move the bulky fields into a serialised emission of their own."""
    bulk = pb.Emission()
    for field, value in emission.ListFields():
        if field.name in _EXCERPT_FIELDS:
            setattr(bulk, field.name, value)
            setattr(emission, field.name, b"")
    return bulk.SerializeToString()


def _stored_bytes(payload_bytes: int) -> int:
    """About what a row takes of the file: SQLite leaves empty what it cannot fill of a page."""
    row_bytes = payload_bytes + 96
    if row_bytes > _PAGE_BYTES:
        return -(-row_bytes // _PAGE_BYTES) * _PAGE_BYTES
    return _PAGE_BYTES // (_PAGE_BYTES // row_bytes)
