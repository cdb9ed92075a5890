"""A sweep log gives the same results in one process, through Kafka and through the API."""

import subprocess
import sys

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.analysis import preprocess
from bandwatch.blocks import BlockError
from bandwatch.messaging.codec import decode_block, encode_block
from bandwatch.messaging.features_codec import decode_features, encode_features
from bandwatch.messaging.topics import IQ, PSD
from bandwatch.sweeps import DEFAULT_SWEEP_MODEL
from bandwatch.sweeps.blocks import PsdStream
from bandwatch.sweeps.cutting import cut_psd_blocks
from bandwatch.sweeps.logs import read_sweeps
from bandwatch.v1 import records_pb2 as pb
from tests.pipeline.helpers import (
    assert_same,
    bandwatch,
    json_lines,
    new_name,
    printed_results,
    wait_until,
)
from tests.sweeps.logs import write_log


@pytest.fixture
def log(tmp_path):
    """Two stations in the FM band, one beyond it, and a bin that is always missing."""
    path = write_log(tmp_path, 100, [("WFM", 101.1), ("WFM", 104.3), ("WFM", 113.5)])
    rows = [row.split(", ") for row in path.read_text().splitlines()]
    path.write_text("".join(", ".join([*row[:20], "nan", *row[21:]]) + "\n" for row in rows))
    return path


def by_frequency(lines):
    return [line | {"offset_hz": line["center_hz"]} for line in lines]


def records_in(cluster, topic):
    return sum(span.end for span in cluster.spans(topic).values())


def test_a_replayed_log(stack, cluster, log):
    expected = by_frequency(json_lines("classify", log))
    assert {(line["label"], line["out_of_band"]) for line in expected} >= {
        ("WFM", True),
        ("WFM", False),
    }
    name, before = new_name(), [records_in(cluster, topic) for topic in (IQ, PSD)]
    bandwatch("sensor", log, "--id", name, "--fast", config=stack.config_path)
    assert_same(by_frequency(printed_results(stack, name)), expected, ("id", "source"))
    assert [records_in(cluster, topic) for topic in (IQ, PSD)] == [before[0], before[1] + 2]
    table = bandwatch("results", "--sensor", name, config=stack.config_path).stdout
    assert table.count("WFM") == 3


@pytest.mark.parametrize("options", [(), ("--no-band-plan",)])
def test_the_classify_api(stack, log, options):
    remote = json_lines("classify", log, *options, config=stack.config_path)
    assert_same(by_frequency(remote), by_frequency(json_lines("classify", log, *options)))


def test_a_live_pipe_gives_results_while_it_is_still_open(stack, log):
    name = new_name()
    command = [sys.executable, "-m", "bandwatch", "sensor", "-", "--id", name]
    with subprocess.Popen(
        [*command, "--config", stack.config_path], stdin=subprocess.PIPE
    ) as sensor:
        sensor.stdin.write(log.read_bytes())
        sensor.stdin.flush()
        wait_until(lambda: printed_results(stack, name))
    assert sensor.returncode == 0


def test_a_sensor_that_reduces_its_iq(stack, tmp_path):
    """Truly modulated FM, so this also checks the sweep simulator against physics."""
    rng, rate_hz, count = np.random.default_rng(0), 1_024_000, 2**20
    programme = np.convolve(rng.normal(size=count), np.hanning(300), "same")
    pilot = np.cos(2 * np.pi * 19e3 / rate_hz * np.arange(count))
    frequency_hz = 200e3 + 22e3 * programme / programme.std() + 6.75e3 * pilot
    station = 30 * np.exp(2j * np.pi * np.cumsum(frequency_hz) / rate_hz)
    path, name = tmp_path / "station.cu8", new_name()
    np.rint(127.5 + station.view(float) + rng.normal(0, 5, 2 * count)).astype("u1").tofile(path)
    options = "--rate", rate_hz, "--center", "98M", "--psd", "--fast"
    bandwatch("sensor", path, "--id", name, *options, config=stack.config_path)
    (result,) = printed_results(stack, name)
    assert (result["label"], result["center_hz"]) == ("WFM", pytest.approx(98.2e6, abs=1e4))


def test_records_keep_a_block_and_refuse_impossible_bands(log):
    block = next(cut_psd_blocks(PsdStream("log", "0"), read_sweeps([log.read_bytes()])))
    assert decode_block(encode_block(block)) == block
    (features,) = preprocess(block, load_model(DEFAULT_SWEEP_MODEL))
    message = pb.Features.FromString(encode_features(features))
    message.candidates.bands = b"\xff" * len(message.candidates.bands)
    with pytest.raises(BlockError):
        decode_features(message.SerializeToString())
