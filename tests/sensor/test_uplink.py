"""The uplink against a small ingest of our own; tests/pipeline has the real one."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from bandwatch.blocks import FrameBlock
from bandwatch.client import Config, ServiceError
from bandwatch.sensor import sources
from bandwatch.sensor.uplink import Uplink
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import services_pb2_grpc as api_grpc
from tests.pipeline.helpers import bandwatch, burst_blocks, bursts

BLOCKS = burst_blocks("roof", 12)


class FlakyIngest:
    def __init__(self, blocks_a_call, code):
        self.blocks_a_call, self.code, self.taken = blocks_a_call, code, []

    def Publish(self, blocks, context):
        for count, block in enumerate(blocks):
            if count == self.blocks_a_call:
                context.abort(self.code, "not now")
            self.taken.append(block.iq.first_sample)
            yield api.Acknowledgement(blocks=count + 1)

    def GetStatus(self, request, context):
        return api.Status()


@contextmanager
def serving(ingest):
    server = grpc.server(ThreadPoolExecutor(4))
    api_grpc.add_IngestServicer_to_server(ingest, server)
    api_grpc.add_MonitorServicer_to_server(ingest, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield Config({"ingest": f"127.0.0.1:{port}"})
    finally:
        server.stop(None)


def test_it_resends_exactly_what_was_not_acknowledged():
    ingest = FlakyIngest(5, grpc.StatusCode.UNAVAILABLE)
    with serving(ingest) as config:
        Uplink(config).publish(BLOCKS)
    assert ingest.taken == [block.first_sample for block in BLOCKS]


@pytest.mark.parametrize(
    ("code", "patience_s"),
    [(grpc.StatusCode.INVALID_ARGUMENT, 1e6), (grpc.StatusCode.UNAVAILABLE, 1)],
)
def test_it_gives_up_on_a_refusal_or_when_its_patience_ends(code, patience_s):
    with serving(FlakyIngest(0, code)) as config, pytest.raises(ServiceError, match="not now"):
        Uplink(config, patience_s).publish(BLOCKS)


def test_frames_are_sent_with_one_warning_if_preprocess_cannot_be_asked():
    ingest, news = FlakyIngest(None, None), []
    with serving(ingest) as config:
        Uplink(config, notify=news.append).publish(
            [FrameBlock(BLOCKS[0].stream, 0, bytes(8), 4)] * 2
        )
    assert len(ingest.taken) == 2
    assert ["no results unless" in line for line in news] == [True]


def test_pacing_keeps_to_the_sample_clock(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(sources.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(sources.time, "sleep", lambda pause_s: clock.append(clock.pop() + pause_s))
    for block in sources.paced(BLOCKS):
        assert clock[0] == pytest.approx((block.first_sample + block.core_samples) / 64e3)
        clock[0] += 0.1  # the time that sending takes must not add up


@pytest.fixture
def nobody_home(tmp_path):
    """A config file for a port that we hold, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        config = Config(dict.fromkeys(["ingest", "history"], address))
        (tmp_path / "client.toml").write_text(config.to_toml())
        yield tmp_path / "client.toml"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sensor a.cu8 --id roof --rate 64k", "cannot reach ingest at 127.0.0.1:"),
        ("sensor a.cu8 --id roof", "a.cu8: the sample rate is unknown"),
        ("sensor b.cu8 --id roof --rate 64k", "b.cu8: No such file"),
        ("sensor empty.cu8 --id roof --rate 64k", "empty.cu8: it is empty"),
        ("results", "cannot reach history"),
        ("status", "cannot reach ingest"),
    ],
)
def test_each_failure_is_one_line(nobody_home, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.cu8").write_bytes(bursts(1))
    (tmp_path / "empty.cu8").touch()
    (line,) = bandwatch(*arguments.split(), config=nobody_home, status=1).stderr.splitlines()
    assert cause in line
