"""What one sensor or one record does to the others, and what the stack says about it."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ConfigResource

from bandwatch.blocks import IqBlock, Stream
from bandwatch.client import is_drained
from bandwatch.client.channel import connect
from bandwatch.client.sensors import forget_sensor
from bandwatch.messaging.codec import encode_block
from bandwatch.messaging.topics import IQ
from bandwatch.sensor.uplink import Uplink
from bandwatch.v1.sensors_pb2 import SensorReport
from bandwatch.v1.sensors_pb2_grpc import SensorsStub
from tests.pipeline.helpers import (
    assert_all_arrive_once,
    bandwatch,
    burst_blocks,
    by_hand,
    json_lines,
    metric,
    new_name,
    wait_until,
)


def test_a_replay_leaves_the_queue_to_a_live_sensor(stack, cluster, model):
    """With preprocess away nothing finishes, so the counts do not depend on the machine's speed."""
    live, replay = burst_blocks(new_name(), 12), Uplink(stack.config)
    silence = IqBlock(Stream(new_name(), "s", "cu8", 2.4e6), 0, bytes(2**20), 0, 2**19)
    wait_until(lambda: is_drained(stack.config))
    stack.stop("preprocess")
    with connect(stack.config, "ingest") as channel:
        SensorsStub(channel).Report(SensorReport(name=live[0].stream.source, spool_limit_bytes=1))
    with ThreadPoolExecutor() as pool:
        try:
            sending = pool.submit(replay.publish, [silence] * 30)
            wait_until(lambda: replay.acknowledged_blocks >= 8)
            Uplink(stack.config).publish(live)
            time.sleep(1)
            assert replay.acknowledged_blocks == 8
            assert not stack.problem("ingest")
        finally:
            stack.start("preprocess")
        sending.result()
    assert_all_arrive_once(stack, live, model)
    forget_sensor(stack.config, live[0].stream.source)


def test_a_record_from_before_the_clock_was_set_back_goes_through(stack, cluster, model):
    (block,) = burst_blocks(new_name(), 1)
    exits = stack.children["preprocess"].exits
    with closing(KafkaAdminClient(**cluster.client_options)) as admin:
        limit = {"message.timestamp.after.max.ms": str(10**10)}  # only so that it can be put there
        admin.alter_configs([ConfigResource("TOPIC", IQ.name, limit)])
    with closing(KafkaProducer(**cluster.client_options)) as producer:

        def is_sent():
            later_ms = int(time.time() + 7200) * 1000
            receipt = producer.send(IQ.name, encode_block(block), timestamp_ms=later_ms)
            producer.flush()
            return receipt.succeeded()

        wait_until(is_sent)
    wait_until(lambda: stack.children["preprocess"].exits > exits or not cluster.waiting(IQ))
    assert stack.children["preprocess"].exits == exits
    assert_all_arrive_once(stack, [block], model)


def test_two_sensors_with_one_id_are_pointed_out(stack, tmp_path):
    name = new_name()
    command = [sys.executable, "-m", "bandwatch", "sensor", "-", "--id", name, "--format", "cu8"]
    command += ["--rate", "64k", "--config", stack.config_path, "--spool"]
    with ExitStack() as held:
        for spool in "ab":
            twin = subprocess.Popen([*command, tmp_path / spool], stdin=subprocess.PIPE, bufsize=0)
            held.callback(held.enter_context(twin).kill)
            twin.stdin.write(burst_blocks(name, 1)[0].data * 8)
        warning = f"warning: {name}: two sensors have this id"
        wait_until(lambda: warning in bandwatch("status", config=stack.config_path).stdout, 30)
        listed = {line["name"]: line for line in json_lines("sensors", config=stack.config_path)}
    assert listed[name]["state"] == "unwell"
    assert "two sensors have this id, at 127.0.0.1:" in listed[name]["problem"]
    forget_sensor(stack.config, name)


def test_what_detection_leaves_out_is_counted(stack):
    wait_until(lambda: is_drained(stack.config))
    stack.stop("preprocess")
    with by_hand(stack, "preprocess", "tests.pipeline.faulty_service", "preprocess", "tally"):
        Uplink(stack.config).publish(burst_blocks(new_name(), 4))
        wait_until(lambda: is_drained(stack.config))
        assert metric(stack, "preprocess", 'artefacts_total{reason="IQ image"}') == 8
        assert metric(stack, "preprocess", "overflow_emissions_total") == 12
        printed = bandwatch("status", config=stack.config_path).stdout
    assert " 8  IQ image" in printed and " 12  past a block's cap" in printed
