"""What every deployment must do."""

import json
import subprocess
import time

from bandwatch.client import is_drained, load_config
from tests.pipeline.helpers import RATE_HZ, assert_same, bursts, wait_until

SERVICES = ("ingest", "preprocess", "classify", "history", "train", "console")


def assert_a_recording_goes_through(bandwatch, config_path, folder):
    """`bandwatch(*arguments)` runs a command as the operator, whose file is at `config_path`."""
    (recording := folder / "a.cu8").write_bytes(bursts(4))
    reading = "--rate", RATE_HZ, "--center", "433.92M"
    bandwatch("sensor", recording, *reading, "--id", "bench", "--fast")
    expected = lines(bandwatch("classify", recording, *reading, "--json"))
    assert len(expected) >= 4
    wait_until(lambda: is_drained(load_config(config_path)))
    found = lines(bandwatch("results", "--sensor", "bench", "--json"))
    assert_same(found, expected, ignoring=["id", "source"])
    bandwatch("status")


def assert_flushes_before_it_acknowledges(rehearsal, broker):
    """By the properties that the image's wrapper made."""
    properties = (rehearsal.root(broker) / "config/server.properties").read_text()
    assert "log.flush.interval.messages=1" in properties.splitlines()


def assert_starts_only_with_room(broker):
    """Its own command, with a `df` that says what it is told, and the image's start left out."""
    *shell, script = broker.arguments
    assert script.endswith("exec /etc/kafka/docker/run")
    for free_kib, words in (65_535, "the disk is full"), (2**30, "started"):
        df = f"df() {{ echo Heading; echo /dev/sda 9 9 {free_kib} 9% /; }}; "
        command = [*shell, df + script.replace("/etc/kafka/docker/run", "echo started")]
        assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == words


def assert_all_stop_on_sigterm(rehearsal, grace_s):
    ours = [rehearsal.processes[name] for name in SERVICES]
    for process in ours:
        process.terminate()
    deadline_s = time.monotonic() + grace_s
    assert [process.wait(deadline_s - time.monotonic()) for process in ours] == [0] * len(ours)
    assert not rehearsal.written_outside_volumes()


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
