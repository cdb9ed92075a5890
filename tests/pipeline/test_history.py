"""History and its followers, when the index or the end of Kafka's log is lost."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest
from kafka import KafkaProducer

from bandwatch.client import ServiceError, list_results, service_status
from bandwatch.messaging.topics import RESULTS
from bandwatch.v1 import records_pb2 as pb
from bandwatch.v1 import services_pb2 as api
from tests.pipeline.helpers import bandwatch, new_name, wait_for_history, wait_until


class Sensor:
    """Puts numbered results straight into one partition of `results`."""

    def __init__(self, stack, producer):
        self.name, self.sent, self._stack, self._producer = new_name(), [], stack, producer

    def send(self, count, **fields):
        for _ in range(count):
            self.sent.append(f"{self.name}-{len(self.sent)}")
            emission = pb.Emission(id=self.sent[-1], source=self.name, bandwidth_hz=1, **fields)
            record = pb.Results(results=[pb.Result(emission=emission)]).SerializeToString()
            self._producer.send(RESULTS.name, record, partition=0).get(30)

    def stored(self):
        with suppress(ServiceError):
            pages = list_results(self._stack.config, api.Query(sensor=self.name))
            return [result.emission.id for page in pages for result in page]


@pytest.fixture
def sensor(stack, cluster):
    with closing(KafkaProducer(enable_idempotence=False, **cluster.client_options)) as producer:
        sensor = Sensor(stack, producer)
        sensor.send(3)
        wait_until(lambda: sensor.stored() == sensor.sent)
        yield sensor
    for folder in stack.data_dir.glob("history-*"):
        shutil.rmtree(folder)


def warnings(stack):
    return " ".join(service_status(stack.config, "history").warnings)


@pytest.mark.parametrize("sent_meanwhile", [2, 9])
def test_an_offset_from_a_lost_end_of_the_log_skips_nothing(stack, sensor, sent_meanwhile):
    stack.stop("history")
    with closing(sqlite3.connect(stack.data_dir / "history.sqlite")) as index, index:
        index.execute("UPDATE offsets SET next = next + 5 WHERE part = 0")
    sensor.send(sent_meanwhile)
    stack.start("history")
    sensor.send(6)
    wait_until(lambda: sensor.sent[-1] in (sensor.stored() or ()))
    assert sensor.stored() == sensor.sent


@pytest.mark.slow
@pytest.mark.parametrize("is_history_running", [False, True])
def test_a_log_that_loses_its_end_and_grows_again_skips_nothing(stack, sensor, is_history_running):
    segment = max(stack.data_dir.glob(f"kafka/**/{RESULTS.name}-0/*.log"))
    kept_bytes = segment.stat().st_size
    sensor.send(5)
    wait_until(lambda: sensor.stored() == sensor.sent)
    wait_for_history(stack)
    history = stack.children["history"]
    history.send_signal(signal.SIGSTOP) if is_history_running else stack.stop("history")
    stack.children["kafka"].send_signal(signal.SIGKILL)
    stack.stop("kafka")
    os.truncate(segment, kept_bytes)
    stack.start("kafka")
    sensor.send(9)
    history.send_signal(signal.SIGCONT) if is_history_running else stack.start("history")
    wait_until(lambda: sensor.sent[-1] in (sensor.stored() or ()))
    assert sensor.stored() == sensor.sent


def test_an_index_that_is_deleted_in_use_is_put_back(stack, sensor):
    (stack.data_dir / "history.sqlite").unlink()
    wait_until(lambda: "was deleted, and has been rebuilt" in warnings(stack), 60)
    sensor.send(1)
    wait_until(lambda: sensor.stored() == sensor.sent)


def test_a_damaged_index_is_kept_and_rebuilt(stack, sensor):
    stack.stop("history")
    for file in stack.data_dir.glob("history.sqlite*"):
        file.write_bytes(b"?" * 5000)
    stack.start("history")
    wait_until(lambda: sensor.stored() == sensor.sent)
    wait_until(lambda: "was damaged, and has been rebuilt" in warnings(stack))
    (kept,) = stack.data_dir.glob("history-*/history.sqlite")
    assert kept.read_bytes() == b"?" * 5000


def test_a_follower_gets_each_result_once_through_a_kill_and_a_lost_index(stack, sensor, tmp_path):
    printed = tmp_path / "printed"
    options = "--follow", "--json", "--sensor", sensor.name, "--config", stack.config_path

    def has_printed_the_last():
        assert follower.poll() is None, follower.stderr.read()
        return sensor.sent[-1] in printed.read_text()

    command = [sys.executable, "-m", "bandwatch", "results", *options]
    with (
        printed.open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True) as follower,
    ):
        try:
            wait_until(has_printed_the_last)
            stack.children["history"].send_signal(signal.SIGKILL)
            sensor.send(3)
            wait_until(has_printed_the_last)
            wait_for_history(stack)
            stack.stop("history")
            (stack.data_dir / "history.sqlite").unlink()
            sensor.send(3)
            stack.start("history")
            wait_until(has_printed_the_last)
        finally:
            follower.kill()
        assert "waiting for it" in follower.stderr.read()
    assert [json.loads(line)["id"] for line in printed.read_text().splitlines()] == sensor.sent
    assert "history.sqlite was missing" in warnings(stack)
    stack.stop("history")  # and its warning with it


def test_a_result_from_years_ahead_is_not_recent(stack, sensor):
    sensor.send(1, time_unix_ns=time.time_ns() + 9 * 365 * 86400 * 10**9)
    wait_until(lambda: sensor.stored() == sensor.sent)
    options = "--since", "10m", "--sensor", sensor.name, "--json"
    lines = bandwatch("results", *options, config=stack.config_path).stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == sensor.sent[:-1]


def test_a_follower_that_never_reached_history_says_so_and_ends(stack):
    stack.stop("history")
    done = bandwatch("results", "--follow", config=stack.config_path, status=1)
    assert "cannot reach history" in done.stderr
