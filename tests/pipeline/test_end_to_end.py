"""The same samples give the same results in one process, through Kafka and through the API."""

import csv
import json
import subprocess
import sys
import urllib.parse

import numpy as np
import pytest

from bandwatch.client.config import SERVICES
from bandwatch.recordings import ReaderOptions
from bandwatch.sensor.sources import recorded_blocks
from bandwatch.sensor.uplink import Uplink
from bandwatch.simulation.crowds import raster_scene
from bandwatch.simulation.scenes import random_scene
from tests.pipeline.helpers import (
    RATE_HZ,
    assert_same,
    bandwatch,
    burst_blocks,
    bursts,
    http_text,
    json_lines,
    new_name,
    printed_results,
    wait_for_history,
    wait_until,
)

NAMED_BY_THE_SENSOR = ("id", "source")


@pytest.fixture
def classify(settings):
    model = [f"--model={name}" for name in settings.model]
    return lambda *arguments: json_lines("classify", *arguments, *model)


def replayed(stack, path, *options):
    name = new_name()
    bandwatch("sensor", path, "--id", name, "--fast", *options, config=stack.config_path)
    return printed_results(stack, name)


@pytest.mark.parametrize(
    ("suffix", "dtype", "scale", "zero"),
    [
        ("cu8", "u1", 120, 127.5),
        ("cs8", "i1", 120, 0),
        ("cs16", "<i2", 3e4, 0),
        ("cf32", "<f4", 1, 0),
    ],
)
def test_a_simulated_recording(stack, classify, tmp_path, suffix, dtype, scale, zero):
    parts = random_scene(np.random.default_rng(3), 250e3, 200_000).samples.view(np.float32)
    path = tmp_path / f"scene.{suffix}"
    (parts / abs(parts).max() * scale + zero).astype(dtype).tofile(path)
    options = "--rate", "250k", "--center", "433.92M"
    expected = classify(path, *options)
    assert expected
    assert_same(replayed(stack, path, *options), expected, NAMED_BY_THE_SENSOR)
    if suffix == "cf32":
        assert_same(json_lines("classify", path, *options, config=stack.config_path), expected)


def test_a_crowded_band(stack, classify, tmp_path):
    path = tmp_path / "crowd_2400k.cf32"
    raster_scene(np.random.default_rng(0), 2.4e6, 2**20, most=70).samples.tofile(path)
    expected = classify(path)
    assert len(expected) > 50
    assert_same(replayed(stack, path), expected, NAMED_BY_THE_SENSOR)


def test_ready_cut_frames(stack, classify, model, tmp_path):
    path = tmp_path / "frames.npy"
    parts = np.random.default_rng(0).normal(size=(700, 2 * model.frame_length))
    np.save(path, parts.astype(np.float32).view(np.complex64))
    expected = classify(path, "--rate", "1M")
    assert len(expected) == 700
    assert_same(replayed(stack, path, "--rate", "1M"), expected, NAMED_BY_THE_SENSOR)


def test_frames_that_the_live_model_cannot_take_are_refused(stack, model, tmp_path):
    path = tmp_path / "frames.npy"
    np.save(path, np.ones((3, model.frame_length + 1), np.complex64))
    arguments = "sensor", path, "--id", new_name(), "--fast"
    (line,) = bandwatch(*arguments, config=stack.config_path, status=1).stderr.splitlines()
    assert line.endswith(f"the live model {model.id} takes {model.frame_length}")


def test_real_recordings(stack, classify, shared_data):
    with (shared_data / "captures/labels.csv").open(encoding="utf-8") as table:
        paths = [
            str(shared_data / "captures" / row["path"])
            for row in csv.DictReader(table)
            if row["path"].startswith("rtl_433_tests")
            and (row["format"], row["sample_rate_hz"]) == ("cu8", "250000")
        ][::5]
    expected = classify(*paths, "--rate", "250k")
    assert len(expected) > len(paths) > 20
    first = [line for line in expected if line["source"] == paths[0]]
    assert_same(replayed(stack, paths[0], "--rate", "250k"), first, NAMED_BY_THE_SENSOR)

    name = new_name()
    for index, path in enumerate(paths):  # what the command does, less a start-up for each file
        blocks = recorded_blocks(path, ReaderOptions(250e3), f"{name}-{index}", is_paced=False)
        Uplink(stack.config).publish(blocks)
    wait_for_history(stack)
    found = json_lines("results", config=stack.config_path)
    for index, path in enumerate(paths):
        assert_same(
            [line for line in found if line["source"] == f"{name}-{index}"],
            [line for line in expected if line["source"] == path],
            NAMED_BY_THE_SENSOR,
        )


def test_a_file_sent_twice_counts_once_and_a_changed_one_is_new(stack, tmp_path):
    path, name = tmp_path / "bursts.cu8", new_name()

    def count_after_sending():
        options = ReaderOptions(RATE_HZ)
        Uplink(stack.config).publish(recorded_blocks(str(path), options, name, is_paced=False))
        return len(printed_results(stack, name))

    path.write_bytes(bursts(3))
    once = count_after_sending()
    assert count_after_sending() == once > 0
    path.write_bytes(bursts(3)[::-1])
    assert count_after_sending() > once


def test_a_file_that_goes_bad_is_sent_up_to_there(stack, tmp_path):
    path, name = tmp_path / "bursts.cf32", new_name()
    parts = (np.frombuffer(bursts(12), np.uint8) - np.float32(127.5)) / 128
    parts[-100] = np.nan
    parts.tofile(path)
    arguments = "sensor", path, "--id", name, "--fast", "--rate", RATE_HZ
    (line,) = bandwatch(*arguments, config=stack.config_path, status=1).stderr.splitlines()
    assert "bursts.cf32" in line and "NaN" in line
    assert printed_results(stack, name)


def test_follow_gives_the_past_and_then_the_new(stack):
    name = new_name()
    blocks = burst_blocks(name, 4)
    Uplink(stack.config).publish(blocks[:2])
    past = printed_results(stack, name)
    command = [sys.executable, "-m", "bandwatch", "results", "--follow", "--json", "--sensor", name]
    with subprocess.Popen(
        [*command, "--config", stack.config_path], stdout=subprocess.PIPE
    ) as tail:
        try:
            lines = [json.loads(tail.stdout.readline()) for _ in past]
            Uplink(stack.config).publish(blocks[2:])
            everything = printed_results(stack, name)
            lines += [json.loads(tail.stdout.readline()) for _ in everything[len(past) :]]
        finally:
            tail.kill()
    assert lines == everything != past
    table = bandwatch("results", "--sensor", name, "--band", "433M:434M", config=stack.config_path)
    assert len(table.stdout.splitlines()) == 1 + len(everything)


def test_status_names_the_live_model_and_the_backlog(stack, model):
    (status,) = json_lines("status", config=stack.config_path)
    assert status["healthy"]
    assert status["services"]["classify"]["models"]["iq"] == model.id
    assert 0 <= status["topics"]["iq"]["disk_bytes"] < status["topics"]["iq"]["budget_bytes"]


@pytest.mark.parametrize(
    "expression",
    [
        f"sum(up) == {len(SERVICES)}",
        "bandwatch_ingested_blocks_total > 0",
        "sum(bandwatch_results_total) > 0",
        'bandwatch_latency_seconds_count{topic="features"} > 0',
        'bandwatch_lag_records{topic="features"}',
    ],
)
def test_prometheus_has_the_metrics(stack, expression):
    Uplink(stack.config).publish(burst_blocks(new_name(), 2))
    query = urllib.parse.urlencode({"query": expression})
    url = f"http://{stack.config.address('prometheus')}/api/v1/query?{query}"
    wait_until(lambda: json.loads(http_text(url))["data"]["result"])


def test_the_demo_shows_what_was_found_beside_what_was_sent(stack):
    output = bandwatch("demo", "--data-dir", stack.data_dir, "--seconds", 3).stdout
    rows = [line for line in output.splitlines() if line.count("MHz") == 2]
    assert len(rows) >= 3, output
