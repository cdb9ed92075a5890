"""Whatever goes wrong, every acknowledged block's results appear, once each."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import ConfigResource

from bandwatch.analysis import preprocess
from bandwatch.client import is_drained, service_status
from bandwatch.messaging.features_codec import encode_features
from bandwatch.messaging.publisher import Publisher
from bandwatch.messaging.topics import (
    FEATURES,
    IQ,
    MAX_BATCH_BYTES,
    REJECTED,
    RESULTS,
    SEGMENT_BYTES,
)
from bandwatch.models.bundle import new_bundle, write_bundle
from bandwatch.sensor.uplink import Uplink
from bandwatch.v1 import records_pb2 as pb
from benchmarks.fault_rig import check_results
from benchmarks.faults import FaultRun
from tests.pipeline.helpers import (
    RATE_HZ,
    assert_all_arrive_once,
    bandwatch,
    burst_blocks,
    by_hand,
    metric,
    new_name,
    printed_results,
    wait_until,
)


@pytest.mark.timeout(900)  # it starts a dozen processes, which a busy machine is slow to do
def test_a_short_fault_run(stack, cluster, model):
    with ExitStack() as held:
        run = FaultRun(stack, cluster, held, sensor_count=2, is_short=True)
        outcomes = run.run(None, seed=0)
        assert check_results(stack, run.sensors, model) > len(outcomes)
    assert sum(outcome["noticed_s"] is not None for outcome in outcomes) == 2
    # The flood that filled the budget has been trimmed away.
    wait_until(lambda: cluster.disk_bytes(IQ) <= len(cluster.spans(IQ)) * SEGMENT_BYTES)


@pytest.mark.parametrize(
    ("name", "source", "fault", "last_words"),
    [
        ("preprocess", IQ, "break", "records in a row"),
        ("classify", FEATURES, "disk", "No space left"),
        ("preprocess", IQ, "skip", "jumped to offset"),
    ],
)
def test_a_worker_that_goes_wrong_stops_without_committing(
    stack, cluster, model, name, source, fault, last_words
):
    blocks = burst_blocks(new_name(), 24)
    wait_until(lambda: is_drained(stack.config))
    stack.stop(name)
    assert f"cannot reach {name}" in bandwatch("status", config=stack.config_path, status=1).stderr
    Uplink(stack.config).publish(blocks)
    with by_hand(stack, name, "tests.pipeline.faulty_service", name, fault) as worker:
        assert last_words in worker.communicate(timeout=120)[1]
    assert worker.returncode == 1
    # With no worker left, the lag is still told.
    wait_until(lambda: metric(stack, "ingest", f'lag_records{{topic="{source.name}"}}') > 0)
    stack.start(name)
    assert_all_arrive_once(stack, blocks, model)


def test_a_record_that_trips_a_bug_is_set_aside(stack, cluster):
    blocks = burst_blocks(new_name(), 8)
    wait_until(lambda: is_drained(stack.config))
    rejected_before = cluster.waiting(REJECTED)
    stack.stop("preprocess")
    with by_hand(
        stack, "preprocess", "tests.pipeline.faulty_service", "preprocess", "bug"
    ) as worker:
        Uplink(stack.config).publish(blocks[:1])
        wait_until(lambda: service_status(stack.config, "preprocess").warnings)
        assert "warning: a record is held" in bandwatch("status", config=stack.config_path).stdout
        assert cluster.waiting(IQ) == 1
        Uplink(stack.config).publish(blocks[1:])
        starts_s = {line["start_s"] for line in printed_results(stack, blocks[0].stream.source)}
        assert {int(start_s * RATE_HZ / 2**14) for start_s in starts_s} == set(range(1, 8))
        assert cluster.waiting(REJECTED) == rejected_before + 1
        assert not service_status(stack.config, "preprocess").warnings

        # It leaves its group on SIGTERM, where a killed worker stays until its session lapses.
        worker.terminate()
        assert worker.wait(60) == 0
    with closing(KafkaAdminClient(**cluster.client_options)) as admin:
        assert admin.describe_groups([IQ.reader])[IQ.reader]["members"] == []


@contextmanager
def refusing_records(stack, topic):
    with closing(KafkaAdminClient(bootstrap_servers=stack.config.address("kafka"))) as admin:

        def limit(size):
            admin.alter_configs([ConfigResource("TOPIC", topic.name, {"max.message.bytes": size})])

        limit("100")
        try:
            time.sleep(0.5)  # the broker applies it soon after it answers
            yield
        finally:
            limit(str(MAX_BATCH_BYTES))


@pytest.mark.parametrize(("name", "sink"), [("preprocess", FEATURES), ("classify", RESULTS)])
def test_a_send_that_the_broker_refuses_is_not_committed(stack, model, name, sink):
    blocks = burst_blocks(new_name(), 12)
    child = stack.children[name]
    exits = child.exits
    with refusing_records(stack, sink):
        Uplink(stack.config).publish(blocks)
        wait_until(lambda: child.exits > exits)
        assert "MessageSizeTooLarge" in child.log.read_text()
    assert_all_arrive_once(stack, blocks, model)


def test_ingest_acknowledges_nothing_that_the_broker_refuses(stack, model):
    blocks = burst_blocks(new_name(), 12)
    news = []
    uplink = Uplink(stack.config, notify=news.append)
    with ThreadPoolExecutor() as pool:
        with refusing_records(stack, IQ):
            sending = pool.submit(uplink.publish, blocks)
            wait_until(lambda: news)
            assert "Kafka did not take the record" in news[0]
            assert uplink.acknowledged_blocks == 0
        sending.result()
    assert_all_arrive_once(stack, blocks, model)


def test_poison_goes_to_rejected_and_the_stream_goes_on(stack, cluster, model):
    blocks = burst_blocks(new_name(), 4)
    (features,) = preprocess(blocks[0], model)
    poison = [
        (IQ, b"\xff not protobuf"),
        (IQ, b""),
        (FEATURES, b"\xff\xff"),
        (FEATURES, encode_features(replace(features, inputs=features.inputs[..., :5]))),
        (FEATURES, encode_features(replace(features, inputs=features.inputs * np.nan))),
        (RESULTS, b"\xfe"),
    ]
    exits = {name: child.exits for name, child in stack.children.items()}
    with closing(
        KafkaConsumer(bootstrap_servers=cluster.servers, consumer_timeout_ms=60_000)
    ) as reader:
        reader.assign([TopicPartition(REJECTED.name, 0)])
        reader.seek(TopicPartition(REJECTED.name, 0), cluster.spans(REJECTED)[0].end)
        for topic, record in poison:
            with closing(Publisher(cluster, topic)) as publisher:
                publisher.publish(record)
        Uplink(stack.config).publish(blocks)
        rejected = [pb.Rejected.FromString(next(reader).value) for _ in poison]
    assert {(r.topic, r.record) for r in rejected} == {(t.name, record) for t, record in poison}
    assert all(r.reason for r in rejected)
    assert_all_arrive_once(stack, blocks, model)
    assert exits == {name: child.exits for name, child in stack.children.items()}


def test_a_backlog_keeps_its_model_after_a_restart_with_another(stack, bundle, model, tmp_path):
    other = new_bundle(replace(bundle.manifest, name="other"), bundle.graphs)
    write_bundle(other, tmp_path / "other")
    blocks = burst_blocks(new_name(), 6)
    stack.stop("classify")
    Uplink(stack.config).publish(blocks)
    with by_hand(stack, "classify", model=tmp_path / "other"):
        assert_all_arrive_once(stack, blocks, model)
        assert service_status(stack.config, "classify").models["iq"] == other.id


def test_a_lost_index_is_rebuilt_from_the_topic(stack, model):
    blocks = burst_blocks(new_name(), 6)
    Uplink(stack.config).publish(blocks)
    before = printed_results(stack, blocks[0].stream.source)
    stack.stop("history")
    for file in stack.data_dir.glob("history.sqlite*"):
        file.unlink()
    stack.start("history")
    wait_until(lambda: len(printed_results(stack, blocks[0].stream.source)) == len(before))
    assert_all_arrive_once(stack, blocks, model)


def test_results_are_trimmed_only_past_their_share_and_once_indexed(stack, cluster):
    wait_until(lambda: is_drained(stack.config))
    stack.stop("history")
    bulky = pb.Result(emission=pb.Emission(id="bulky", excerpt=bytes(2**20)))
    record = pb.Results(results=[bulky]).SerializeToString()
    kept_bytes = RESULTS.kept_share * cluster.budget_bytes(RESULTS)
    count = int(kept_bytes + 2 * SEGMENT_BYTES - cluster.disk_bytes(RESULTS)) // len(record)
    with closing(Publisher(cluster, RESULTS)) as publisher:
        for _ in range(count):
            publisher.publish(record)
    cluster.trim(RESULTS)
    assert cluster.waiting(RESULTS) == count
    stack.start("history")
    wait_until(lambda: cluster.disk_bytes(RESULTS) <= kept_bytes)
    assert sum(span.end - span.first for span in cluster.spans(RESULTS).values()) > 0
