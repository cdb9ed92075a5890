import json
import os
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import contextmanager

import numpy as np
import pytest

from bandwatch.analysis import analyse
from bandwatch.blocks import Stream, cut_blocks
from bandwatch.client import is_drained

RATE_HZ = 64_000  # the smallest blocks: 16,384 samples


def bandwatch(*arguments, config=None, status=0):
    """Run the command as a user would."""
    options = ["--config", config] if config else []
    command = [sys.executable, "-m", "bandwatch", *map(str, [*arguments, *options])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == status, done.stderr
    return done


def json_lines(*arguments, config=None):
    output = bandwatch(*arguments, "--json", config=config).stdout
    return [json.loads(line) for line in output.splitlines()]


def wait_until(condition, timeout_s=120):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.25)  # asking costs the stack CPU


def http_text(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


def metric(stack, service, series):
    """The value of `bandwatch_<series>`, asked of the service itself; 0 where it is absent."""
    lines = http_text(f"http://127.0.0.1:{stack.metrics_ports[service]}/metrics").splitlines()
    values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return float(values.get(f"bandwatch_{series}", 0))


def new_name():
    return f"sensor-{uuid.uuid4().hex[:8]}"


def bursts(block_count):
    """cu8 noise with a burst of FSK in the middle of every block."""
    rng = np.random.default_rng(block_count)
    count = block_count * 2**14
    tones = np.repeat(rng.choice([0.1, 0.16], count // 32), 32)
    is_on = abs(np.arange(count) % 2**14 - 2**13) < 3000
    signal = (40 * is_on * np.exp(2j * np.pi * np.cumsum(tones))).view(float)
    return np.rint(127.5 + signal + rng.normal(0, 3, 2 * count)).astype(np.uint8).tobytes()


def burst_blocks(sensor, block_count):
    return list(cut_blocks(Stream(sensor, "s", "cu8", RATE_HZ, 433.92e6), [bursts(block_count)]))


def wait_for_history(stack):
    wait_until(lambda: is_drained(stack.config))
    stack.wait_until_ready("history")


def printed_results(stack, sensor):
    wait_for_history(stack)
    return json_lines("results", "--sensor", sensor, config=stack.config_path)


def assert_same(found, expected, ignoring=()):
    """The same lines, once each, in any order, but for what processors round differently."""

    def place(line):
        return line["start_s"], line["offset_hz"], line["bandwidth_hz"]

    assert len(found) == len(expected)
    for ours, theirs in zip(sorted(found, key=place), sorted(expected, key=place), strict=True):
        assert ours.keys() == theirs.keys()
        for key in ours.keys() - set(ignoring):
            rounded = key in ("confidence", "probabilities", "snr_db", "power_dbfs")
            assert ours[key] == (pytest.approx(theirs[key], abs=1e-4) if rounded else theirs[key])


def assert_all_arrive_once(stack, blocks, model):
    per_block = [analyse(block, model) for block in blocks]
    assert all(per_block), "the loss of a block without results would go unseen"
    expected = [result.to_json() for results in per_block for result in results]
    assert_same(printed_results(stack, blocks[0].stream.source), expected)


@contextmanager
def by_hand(stack, name, *command, **settings):
    """A service outside the stack's care, with the stack's settings but for `settings`."""
    changes = {f"BANDWATCH_{key.upper()}": str(value) for key, value in settings.items()}
    with subprocess.Popen(
        [sys.executable, "-m", *(command or ("bandwatch", "serve", name))],
        env=os.environ | stack.service_environment(name) | changes,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
