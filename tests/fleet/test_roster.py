from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from bandwatch.fleet.limits import LimitError
from bandwatch.fleet.metrics import SensorMetrics
from bandwatch.fleet.roster import SPECTRA_KEPT, Roster
from bandwatch.v1.sensors_pb2 import SensorReport


@pytest.fixture
def now(monkeypatch):
    now = SimpleNamespace(unix_s=1000)
    clock = SimpleNamespace(time_ns=lambda: now.unix_s * 10**9)
    monkeypatch.setattr("bandwatch.fleet.roster.time", clock)
    return now


@pytest.fixture
def replicas():
    def put(key, value):
        for roster in rosters:
            roster.take(key, value)

    rosters = Roster(put, 3), Roster(put, 3)
    return rosters


def states(roster):
    return {sensor.name: sensor.state for sensor in roster.listing().sensors}


def test_every_ingest_shows_each_sensors_state_and_skew(now, replicas):
    one, other = replicas
    one.note_block("plain")
    now.unix_s += 30
    one.note_report(SensorReport(name="roof", sent_unix_ns=1000 * 10**9, problem="no samples"))
    one.note_block("roof")
    other.note_report(SensorReport(name="file", is_finished=True))
    assert states(one) == states(other) == {"plain": "silent", "roof": "unwell", "file": "finished"}
    registry = CollectorRegistry()
    registry.register(SensorMetrics(other))

    def metric(name, sensor):
        return registry.get_sample_value(f"bandwatch_sensor_{name}", {"sensor": sensor})

    assert (metric("clock_skew_seconds", "roof"), metric("healthy", "roof")) == (-30, 0)
    assert metric("last_seen_timestamp_seconds", "plain") == 1000
    assert metric("healthy", "file") is metric("temperature_celsius", "roof") is None
    one.forget("roof")
    assert metric("gaps_total", "roof") is None


def test_a_new_sensor_displaces_the_finished_and_then_the_silent_but_never_the_active(
    now, replicas
):
    one, other = replicas
    one.note_block("silent")
    now.unix_s += 30
    one.note_report(SensorReport(name="finished", is_finished=True))
    one.note_block("a")
    other.note_block("b")
    assert set(states(one)) == {"silent", "a", "b"}
    other.note_block("c")
    with pytest.raises(LimitError, match="BANDWATCH_MAX_SENSORS"):
        one.note_block("d")
    assert set(states(one)) == {"a", "b", "c"}


def test_a_reader_gets_each_spectrum_once_even_if_the_clock_goes_back(now, replicas):
    one, other = replicas
    cursor = 0
    for index in range(SPECTRA_KEPT + 5):
        now.unix_s += 1 if index % 3 else -1
        one.note_report(SensorReport(name="roof", spectrum={"time_unix_ns": index}))
        page = other.spectra("roof", cursor)
        cursor = page.cursor
        assert [spectrum.time_unix_ns for spectrum in page.spectra] == [index]
    assert len(other.spectra("roof", 0).spectra) == SPECTRA_KEPT


def test_two_sensors_with_one_id_clash_but_one_that_reconnects_does_not(now, replicas):
    one, other = replicas
    for port in range(8):
        one.note_report(SensorReport(name="restless"), f"ipv4:192.0.2.1:{port}")
        replicas[port % 2].note_report(SensorReport(name="twin"), f"ipv6:%5B::{port % 2}%5D:9")
    assert states(other) == {"restless": "ok", "twin": "unwell"}
    assert "at [::0]:9 and [::1]:9" in other.clashes()["twin"]
    for _ in range(6):
        one.note_report(SensorReport(name="twin"), "ipv6:%5B::1%5D:9")
    assert states(other)["twin"] == "ok"


def test_a_sensor_falls_silent_though_the_clock_was_set_back(now, replicas):
    one, _ = replicas
    one.note_report(SensorReport(name="roof", spool_limit_bytes=1))
    now.unix_s -= 900
    assert states(one) == {"roof": "silent"}
