"""A bad sample, a destroyed spool file and a step of the clock: survived, and accounted for."""

import shutil
import threading
import time
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.blocks import Stream, cut_blocks
from bandwatch.messaging.topics import PSD
from bandwatch.recordings import ReaderOptions
from bandwatch.sensor import edge
from bandwatch.sensor.feed import Feed
from bandwatch.sensor.health import Health
from bandwatch.sensor.run import Plan, Sensor
from bandwatch.sensor.sources import Source, recorded_blocks
from bandwatch.sensor.spool import STATE_FILE, Spool
from bandwatch.sweeps.reduction import reduce_to_psd
from tests.pipeline.helpers import RATE_HZ, burst_blocks, bursts
from tests.sensor.test_command import PIPE, ending, ingest, sensor  # noqa: F401
from tests.sensor.test_spool import RECORDS, everything, filled

AUTUMN_S = datetime(2024, 10, 27, 1, tzinfo=UTC).timestamp()  # when Europe sets its clocks back


@pytest.mark.parametrize("mode", [[], ["--squelch"], ["--psd"], ["--edge"]], ids=str)
def test_a_nan_in_a_live_stream_is_a_gap(ingest, mode):  # noqa: F811
    values = (np.frombuffer(bursts(6), np.uint8) / 128 - 1).astype("<f4")
    values[2], values[-20_000] = np.nan, np.inf  # the first leaves a run of one sample
    ingest.start()
    with sensor(*PIPE, "--format", "cf32", *mode) as pi:
        pi.stdin.write(values.tobytes())
        pi.stdin.close()
        assert "NaN" in ending(pi)
    assert any(ingest.topics.values())
    report = ingest.sensor().report
    assert (report.gaps, report.heard_samples) == (2, len(values) // 2 - 2)


@given(st.sets(st.integers(1, 3998), max_size=20))
def test_samples_between_nans_keep_their_places(bad):
    samples = np.arange(4000).astype("<c8")
    samples[list(bad)] = np.nan
    feed = Feed(Health(), threading.Event())

    def read():
        for second, chunk in enumerate(np.split(samples, 4)):
            feed.add(Stream("roof", "", "cf32", 1000), chunk.tobytes(), second, may_wait=True)

    blocks = list(feed.blocks(read))
    for block in blocks:
        assert (block.samples() == block.first_sample + np.arange(block.sample_count)).all()
    chunks = [list(places) for _, places in groupby(sorted(bad), lambda place: place // 1000)]
    lost = sum(places[-1] - places[0] + 1 for places in chunks)
    assert sum(block.core_samples for block in blocks) == len(samples) - lost
    losses = feed.health.losses
    assert (losses.gaps, losses.gap_s) == (len(blocks) - 1, pytest.approx(lost / 1000))


def drained(spool):
    """As an uplink does."""
    records = everything(spool)
    for number, _ in records:
        spool.acknowledge(number)
    spool.acknowledge(spool.last_number + 1)
    return records


DESTROY = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:200]),
}
FILES = {"oldest": slice(1), "middle": slice(2, 3), "newest": slice(-1, None), "all": slice(None)}


@pytest.mark.parametrize("how", DESTROY)
@pytest.mark.parametrize("which", FILES)
def test_the_records_of_a_destroyed_file_are_counted_once(tmp_path, how, which):
    for path in filled(tmp_path)[FILES[which]]:
        DESTROY[how](path)
    Spool(tmp_path, 8000, Health()).close()
    spool = Spool(tmp_path, 8000, health := Health())
    lost = len(RECORDS) - len(drained(spool))
    assert health.losses.dropped_blocks == lost > 0


def test_without_its_state_a_destroyed_newest_file_counts_as_one_at_least(tmp_path):
    DESTROY["zeroed"](filled(tmp_path)[-1])
    (tmp_path / STATE_FILE).unlink()
    Spool(tmp_path, 8000, health := Health())
    assert health.losses.dropped_blocks == 1


def test_what_was_acknowledged_before_a_kill_is_not_counted(tmp_path):
    spool = Spool(tmp_path / "running", 8000, Health())
    spool.append(RECORDS)
    for number, _ in RECORDS:
        spool.acknowledge(number)
        killed = shutil.copytree(spool.folder, tmp_path / str(number))
        again = Spool(killed, 8000, health := Health())
        assert set(drained(again)) >= set(RECORDS[number + 1 :])
        assert health.losses.dropped_blocks == 0
        again.close()


def test_a_spool_that_is_deleted_in_use_loses_only_what_it_held(tmp_path):
    spool = Spool(tmp_path / "spool", 8000, health := Health())
    spool.append(RECORDS[:3])
    shutil.rmtree(spool.folder)
    spool.append(RECORDS[3:])
    assert (drained(spool), health.losses.dropped_blocks) == (RECORDS[3:], 3)


@pytest.fixture
def in_zurich(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def log_of(times_s):
    levels = ", ".join(["-50.0"] * 300)
    stamps = (f"{datetime.fromtimestamp(time_s):%Y-%m-%d, %H:%M:%S}" for time_s in times_s)
    return "".join(f"{stamp}, 88000000, 91000000, 10000.00, 8, {levels}\n" for stamp in stamps)


def times_of(blocks):
    """Of each sweep, as results would have them. `start_s` never runs backwards."""
    starts_s = [start_s for block in blocks for start_s in block.times_s[:-1]]
    assert starts_s == sorted(set(starts_s))
    return [b.stream.start_unix_ns / 1e9 + start_s for b in blocks for start_s in b.times_s[:-1]]


@pytest.mark.parametrize("step_s", [-25, -7200, -(10**9), 7200])
def test_a_sweep_sensor_follows_a_step_of_its_clock(ingest, step_s):  # noqa: F811
    times_s = [1_700_000_000 + 10 * sweep + step_s * (sweep >= 11) for sweep in range(30)]
    ingest.start()
    with sensor("-") as pi:
        pi.stdin.write(log_of(times_s).encode())
        pi.stdin.close()
        ending(pi)
    assert times_of(ingest.blocks(PSD)) == pytest.approx(times_s, abs=1e-3)


def test_the_hour_that_autumn_repeats_is_no_step(tmp_path, in_zurich):
    times_s = [AUTUMN_S + offset_s for offset_s in range(-5400, 5400, 60)]
    (tmp_path / "log.csv").write_text(log_of(times_s))
    blocks = list(recorded_blocks(str(tmp_path / "log.csv"), ReaderOptions(), "roof", False))
    assert times_of(blocks) == pytest.approx(times_s, abs=1e-3)


def test_spectra_made_from_samples_follow_a_step_too():
    def run(start_s, first_block):
        stream = Stream("roof", "s", "cu8", RATE_HZ, 433.92e6, start_s * 10**9)
        return list(cut_blocks(stream, [bursts(10)], first_block * 2**14))

    blocks = run(1_700_007_200, 0) + run(1_700_000_000, 10)
    heard_s = [block.stream.start_unix_ns / 1e9 + block.start_s for block in blocks]
    assert times_of(list(reduce_to_psd(blocks))) == pytest.approx(heard_s, abs=1e-3)


def test_an_edge_sensor_counts_the_emissions_that_it_leaves_out(
    ingest,  # noqa: F811
    monkeypatch,
    tmp_path,
    capsys,
):
    def crowded(_block, _model, tally):
        tally.overflow += 5
        return []

    monkeypatch.setattr(edge, "analyse", crowded)
    ingest.start()
    running = Sensor(ingest.config, Plan("roof", tmp_path, 10**6, is_edge=True), print)
    running.run(Source(iter(burst_blocks("roof", 3))))
    report = ingest.sensor().report
    assert report.overflow_emissions == 15 and "too many signals" in report.problem
    assert "15 of the weakest" in capsys.readouterr().err
