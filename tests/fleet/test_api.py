import threading
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import grpc
import pytest
from kafka.errors import KafkaError

from bandwatch.access.callers import Caller
from bandwatch.client import ServiceError
from bandwatch.client.channel import connect
from bandwatch.client.sensors import fetch_bundle, forget_sensor
from bandwatch.fleet.limits import MAX_CALLS_PER_SENSOR, MAX_REPORTS_PER_S, Allowance
from bandwatch.messaging.codec import encode_block, encode_edge_results
from bandwatch.messaging.topics import IQ
from bandwatch.sensor.uplink import Uplink
from bandwatch.v1.access_pb2 import Role
from bandwatch.v1.sensors_pb2 import SensorReport
from bandwatch.v1.sensors_pb2_grpc import SensorsStub
from tests.fleet.test_checks import with_emission
from tests.pipeline.helpers import burst_blocks
from tests.sensor.ingest import Ingest, eventually

(BLOCK,) = burst_blocks("roof", 1)


@pytest.fixture
def ingest():
    with Ingest(max_sensors=2) as ingest:
        ingest.start()
        yield ingest


@pytest.fixture
def still_clock(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100.0)
    monkeypatch.setattr("bandwatch.fleet.limits.time", clock)
    return clock


def block_with(**changes):
    return replace(BLOCK, stream=replace(BLOCK.stream, **changes))


def refusal(call):
    with pytest.raises(ServiceError) as caught:
        call()
    return caught.value.code


def publish(ingest, *records):
    with connect(ingest.config, "ingest") as channel:
        return list(channel.stream_stream("/bandwatch.v1.Ingest/Publish")(iter(records)))


def report(ingest, name):
    with connect(ingest.config, "ingest") as channel:
        SensorsStub(channel).Report(SensorReport(name=name))


def test_a_sensor_speaks_only_for_itself_and_never_labels(ingest, monkeypatch):
    monkeypatch.setattr("bandwatch.fleet.api.caller_of", lambda _: Caller("roof", Role.SENSOR))
    own = encode_block(BLOCK)
    for call in (
        lambda: publish(ingest, own, encode_block(block_with(source="shed"))),
        lambda: publish(ingest, encode_block(block_with(label="Doorbell"))),
        lambda: publish(ingest, encode_edge_results([with_emission(source="shed")])),
        lambda: report(ingest, "shed"),
    ):
        assert refusal(call) == grpc.StatusCode.PERMISSION_DENIED
    assert ingest.blocks() == [BLOCK] and not ingest.results() and "shed" not in ingest.roster


def test_one_sensor_too_many_is_refused_until_one_is_forgotten(ingest):
    Uplink(ingest.config).publish([block_with(source=name) for name in "ab"])
    assert refusal(lambda: Uplink(ingest.config).publish([BLOCK])).name == "RESOURCE_EXHAUSTED"
    forget_sensor(ingest.config, "a")
    Uplink(ingest.config).publish([BLOCK])
    assert refusal(lambda: forget_sensor(ingest.config, "a")).name == "NOT_FOUND"
    assert refusal(lambda: fetch_bundle(ingest.config, "../a")).name == "NOT_FOUND"


def test_a_flood_of_reports_is_refused_and_hurts_no_other(ingest, still_clock):
    for _ in range(MAX_REPORTS_PER_S - 1):
        report(ingest, "roof")
    assert refusal(lambda: [report(ingest, "roof") for _ in "12"]).name == "RESOURCE_EXHAUSTED"
    report(ingest, "shed")


def test_a_sensor_past_its_rate_waits_and_no_other_does(still_clock):
    allowance = Allowance()
    assert [allowance.spend("roof", 0.5) for _ in range(4)] == [0, 0, 0.5, 1]
    assert allowance.spend("shed", 0.5) == 0
    still_clock.monotonic = lambda: 1000.0
    assert [allowance.spend("roof", 1) for _ in range(2)] == [0, 1]


def test_a_sensors_oldest_call_makes_way_for_its_newest(ingest):
    def one_block_then_nothing():
        yield encode_block(BLOCK)
        is_over.wait()

    is_over, calls = threading.Event(), []
    with connect(ingest.config, "ingest") as channel, ExitStack() as cleanup:
        cleanup.callback(is_over.set)
        for _ in range(MAX_CALLS_PER_SENSOR + 1):
            calls.append(
                channel.stream_stream("/bandwatch.v1.Ingest/Publish")(one_block_then_nothing())
            )
            next(calls[-1])
        assert calls[0].code() == grpc.StatusCode.CANCELLED
        assert all(call.is_active() for call in calls[1:])


def test_blocks_go_to_kafka_together_and_none_is_acknowledged_before_it_is_there(ingest):
    receipts = []
    ingest.topics[IQ] = SimpleNamespace(send=lambda *_: receipts.append(Future()) or receipts[-1])
    with connect(ingest.config, "ingest") as channel:
        records = iter([encode_block(BLOCK)] * 20)
        call = channel.stream_stream("/bandwatch.v1.Ingest/Publish")(records)
        eventually(lambda: len(receipts) == 8)
        receipts[0].set_result(None)
        receipts[2].set_result(None)
        next(call)
        eventually(lambda: len(receipts) == 9)
        receipts[1].set_exception(KafkaError("no"))
        with pytest.raises(grpc.RpcError, match="Kafka did not take the record"):
            next(call)
    assert len(receipts) == 9
