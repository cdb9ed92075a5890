"""What becomes of an index that is damaged or deleted.

It is set aside in a folder beside it, and the process ends if it had begun to serve. The next one
starts a new index, copies into it every row that can still be read, and gets the rest from Kafka.
"""

import logging
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from bandwatch.history.index import (
    UNREADABLE,
    DamagedError,
    DeletedError,
    HistoryError,
    ResultIndex,
    connect_to_read,
    stored_result,
)
from bandwatch.v1 import records_pb2 as pb

_log = logging.getLogger(__name__)
_PENDING = ".pending"  # ends a folder's name until its rows have been copied
_BATCH_ROWS = 2000
# Three trees list the rows, and each can be walked from either end as far as its damage.
_LISTINGS = [
    f"SELECT position FROM results {source} {direction}"
    for source in (
        "NOT INDEXED ORDER BY position",
        "INDEXED BY filters ORDER BY position",
        "ORDER BY id",
    )
    for direction in ("ASC", "DESC")
]


@contextmanager
def guarded_index(path: Path, *budgets_bytes: int) -> Iterator[ResultIndex]:
    """An index that works. Should it stop working, it is set aside and HistoryError says so."""
    try:
        index = ResultIndex(path, *budgets_bytes)
    except DamagedError as error:
        _log.warning("%s; it is kept in %s", error, _set_aside(path, "damaged"))
        index = ResultIndex(path, *budgets_bytes)
    try:
        with closing(index):
            try:
                yield index
            except DeletedError:
                with suppress(DamagedError):
                    index.copy_to(_new_folder(path, "deleted") / path.name)
                raise
    except (DamagedError, DeletedError) as error:
        _set_aside(path, "damaged" if isinstance(error, DamagedError) else "replaced")
        raise HistoryError(f"{error}; history rebuilds it when it starts again") from None


def salvage(path: Path, index: ResultIndex, on_begin: Callable[[], None]) -> None:
    """Copy what was set aside into `index`. If this is cut short, the next call does it again."""
    for folder in _folders(path):
        if folder.suffix == _PENDING:
            on_begin()
            rows, count = _readable_rows(folder / path.name), 0
            while batch := list(islice(rows, _BATCH_ROWS)):
                index.add(batch, "", {})
                count += len(batch)
            _log.warning("%d results could still be read from %s", count, folder.stem)
            folder.rename(folder.with_suffix(""))


def warning(path: Path) -> str:
    """Empty unless something that was set aside is still kept."""
    if not (folders := _folders(path)):
        return ""
    state = "is being" if folders[-1].suffix == _PENDING else "has been"
    return (
        f"{path} was {folders[-1].name.split('-')[-2]}, and {state} rebuilt from what could be "
        f"read of it and what Kafka keeps. Once it is, delete the old files to end this warning: "
        + ", ".join(folder.stem for folder in folders)
    )


def _folders(path: Path) -> list[Path]:
    """The oldest first."""
    return sorted(path.parent.glob(f"{path.stem}-????????T??????Z-*-*"))


def _new_folder(path: Path, fault: str) -> Path:
    prefix = f"{path.stem}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{fault}-"
    return Path(tempfile.mkdtemp(_PENDING, prefix, path.parent))


def _set_aside(path: Path, fault: str) -> Path | None:
    """SQLite's side files go too, or a new index would take them for its own."""
    folder = _new_folder(path, fault) if path.exists() else None
    for file in (Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")):
        if folder and file.exists():
            file.rename(folder / file.name)
        file.unlink(missing_ok=True)
    return folder


def _readable_rows(path: Path) -> Iterator[tuple[pb.Result, int]]:
    """(result, its time in Unix ns), in order of arrival."""
    with suppress(*UNREADABLE), closing(connect_to_read(path)) as file:
        file.execute("PRAGMA writable_schema = ON")  # or a file that was cut short is refused whole
        for position in _positions(file):
            with suppress(*UNREADABLE):
                yield from _row(file, position)


def _positions(file: sqlite3.Connection) -> list[int]:
    positions = set()
    for listing in _LISTINGS:
        with suppress(*UNREADABLE):
            for (position,) in file.execute(listing):
                positions.add(position)
    return sorted(position for position in positions if isinstance(position, int))


def _row(file: sqlite3.Connection, position: int) -> Iterator[tuple[pb.Result, int]]:
    for message, unix_ns in file.execute(
        "SELECT message, unix_ns FROM results WHERE position = ?", [position]
    ):
        result = stored_result(message)
        with suppress(*UNREADABLE):  # a result is worth keeping without its excerpt
            for (excerpt,) in file.execute(
                "SELECT emission FROM excerpts WHERE result = ?", [position]
            ):
                result = stored_result(message, excerpt)
        if result.emission.id and isinstance(unix_ns, int):
            yield result, unix_ns
