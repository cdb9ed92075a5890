import errno
import json
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandwatch.sensor import backlog as backlog_module
from bandwatch.sensor import spool as spool_module
from bandwatch.sensor.backlog import Backlog
from bandwatch.sensor.health import Health
from bandwatch.sensor.spool import MAGIC, STATE_FILE, Spool, SpoolError
from tests.sensor.ingest import eventually

RECORDS = [(number, bytes([number]) * 100) for number in range(40)]


@pytest.fixture(autouse=True)
def no_syncing(monkeypatch):
    monkeypatch.setattr(spool_module.os, "fsync", lambda _descriptor: None)


def everything(spool):
    records = []
    while more := spool.read_after(records[-1][0] if records else -1):
        records += more
    return records


def filled(folder, limit_bytes=8000):
    spool = Spool(folder, limit_bytes, Health())
    spool.append(RECORDS)
    spool.close()
    return sorted(folder.glob("*.spool"))


def disk_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("*.spool"))


def test_it_outlives_its_process_until_acknowledged(tmp_path):
    assert len(filled(tmp_path)) > 3
    spool = Spool(tmp_path, 8000, health := Health())
    assert everything(spool) == RECORDS
    for number, _ in RECORDS:
        spool.acknowledge(number)
    assert (spool.size_bytes, disk_bytes(tmp_path), health.losses) == (0, 0, Health().losses)


def test_a_full_one_drops_the_oldest_and_remembers_how_many(tmp_path):
    filled(tmp_path, 2000)
    assert 1500 < disk_bytes(tmp_path) <= 2000
    kept = everything(Spool(tmp_path, 2000, health := Health()))
    assert kept == RECORDS[health.losses.dropped_blocks :] != RECORDS


@given(st.integers(0, 500))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_a_torn_write_loses_only_its_own_record(size_bytes):
    with tempfile.TemporaryDirectory() as folder:
        newest = filled(Path(folder))[-1]
        whole_bytes = newest.stat().st_size
        newest.write_bytes(newest.read_bytes()[:size_bytes])
        spool = Spool(Path(folder), 8000, Health())
        kept = RECORDS[: len(RECORDS) + min(max(size_bytes, 8) - whole_bytes, 0) // 116]
        spool.append([added := (spool.last_number + 1, b"after the restart")])
        assert everything(spool) == [*kept, added]
        spool.close()


@given(st.integers(8, 900), st.integers(1, 255))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_damage_is_never_sent_and_is_counted(at, flipped):
    with tempfile.TemporaryDirectory() as folder:
        path = filled(Path(folder))[1]
        content = bytearray(path.read_bytes())
        content[at] ^= flipped
        path.write_bytes(content)
        spool = Spool(Path(folder), 8000, health := Health())
        kept = everything(spool)
        for number, _ in kept:
            spool.acknowledge(number)
        assert set(kept) < set(RECORDS) and kept[-1] == RECORDS[-1]
        assert health.losses.dropped_blocks == len(RECORDS) - len(kept)
        spool.close()


def small_disk(monkeypatch, folder, capacity_bytes):
    real_open = Path.open

    def opening(path, mode="r", *arguments, **options):
        if mode in ("ab", "wb") and disk_bytes(folder) + 124 > capacity_bytes[0]:
            with real_open(path, mode) as file:
                file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", opening)


def test_a_full_disk_is_a_smaller_spool(tmp_path, monkeypatch):
    small_disk(monkeypatch, tmp_path, [3000])
    spool = Spool(tmp_path, 8000, health := Health())
    spool.append(RECORDS)
    assert everything(spool) == RECORDS[health.losses.dropped_blocks :]
    assert 10 < health.losses.dropped_blocks < 30 and spool.size_bytes == disk_bytes(tmp_path)


def test_with_no_disk_the_newest_wait_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog_module, "GRACE_S", 0.02)
    monkeypatch.setattr(backlog_module, "MAX_MEMORY_BYTES", 1000)
    small_disk(monkeypatch, tmp_path, capacity_bytes := [0])
    health = Health()
    backlog = Backlog(health, Spool(tmp_path, 8000, health))
    for _, record in RECORDS:
        backlog.put(record)
    eventually(lambda: "No space left" in health.problem and "dropping" in health.problem)
    capacity_bytes[0] = 8000
    eventually(lambda: "No space left" not in health.problem)
    backlog.close()
    assert list(backlog.unacknowledged(threading.Event())) == RECORDS[30:]
    assert health.losses.dropped_blocks == 30


def test_order_holds_while_records_move_from_memory_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog_module, "GRACE_S", 0.001)
    health, count = Health(), 3000
    backlog = Backlog(health, Spool(tmp_path, 10**6, health))

    def put():
        for number in range(count):
            backlog.put(str(number).encode())
            if number % 300 == 0:
                eventually(lambda: not backlog.size_bytes or any(tmp_path.glob("*.spool")))
        backlog.complete()

    threading.Thread(target=put).start()
    eventually(lambda: disk_bytes(tmp_path))
    taken = []
    for number, record in backlog.unacknowledged(threading.Event()):
        taken.append(int(record))
        backlog.acknowledge(number)
    backlog.close()
    assert taken == list(range(count))
    assert (backlog.size_bytes, health.losses.dropped_blocks) == (0, 0)


@pytest.mark.parametrize("newer", ["state", "records"])
def test_a_newer_version_is_refused_and_left_alone(tmp_path, newer):
    path = filled(tmp_path)[0]
    if newer == "state":
        (tmp_path / STATE_FILE).write_text(json.dumps({"version": 2}))
    else:
        path.write_bytes(MAGIC + b"\2 of some other shape")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SpoolError, match="version 2"):
        Spool(tmp_path, 1000, Health())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_two_sensors_cannot_share_one(tmp_path):
    first = Spool(tmp_path, 1000, Health())
    with pytest.raises(SpoolError, match="is running"):
        Spool(tmp_path, 1000, Health())
    first.close()
