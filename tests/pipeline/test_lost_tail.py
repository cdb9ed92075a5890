"""A broker that has lost its newest records gives their offsets to others. None is skipped."""

import shutil
import signal
from contextlib import closing

from kafka import KafkaAdminClient, TopicPartition
from kafka.structs import OffsetAndMetadata

from bandwatch.client import is_drained
from bandwatch.messaging.table import Table
from bandwatch.messaging.topics import IQ, MODELS
from bandwatch.sensor.uplink import Uplink
from tests.pipeline.helpers import assert_all_arrive_once, burst_blocks, new_name, wait_until


def test_an_offset_past_the_end_skips_nothing(stack, cluster, model):
    wait_until(lambda: is_drained(stack.config))
    stack.stop("preprocess")
    offsets = {
        TopicPartition(IQ.name, partition): OffsetAndMetadata(span.end + 100, "", -1)
        for partition, span in cluster.spans(IQ).items()
    }
    with closing(KafkaAdminClient(**cluster.client_options)) as admin:
        errors = admin.alter_group_offsets(IQ.reader, offsets).values()
        assert {error.__name__ for error in errors} == {"NoError"}
    Uplink(stack.config).publish(blocks := burst_blocks(new_name(), 12))
    assert cluster.waiting(IQ) >= len(blocks)
    stack.start("preprocess")
    assert_all_arrive_once(stack, blocks, model)


def test_nor_does_one_that_the_log_has_grown_past_again(stack, cluster, model, tmp_path):
    """The logs go back in time and the offsets do not, as when only those had reached the disk.

    Preprocess and the follower of a table live through it. Classify starts after it.
    """
    data = stack.data_dir / "kafka/data"
    patterns = "iq-*", "features-*", "results-*", "models-*", "*-offset-checkpoint"
    table, seen = Table(cluster, MODELS), {}
    wait_until(lambda: is_drained(stack.config))
    stack.children["kafka"].send_signal(signal.SIGSTOP)
    for path in (path for pattern in patterns for path in data.glob(pattern)):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / path.name)
    stack.children["kafka"].send_signal(signal.SIGCONT)

    with closing(table.follow()) as changes:
        Uplink(stack.config).publish(burst_blocks(new_name(), 10))
        table.put_all([(f"lost {number}", b"") for number in range(3)])
        assert ("lost 2", b"") in changes
        wait_until(lambda: is_drained(stack.config))
        stack.stop("classify")
        stack.children["preprocess"].send_signal(signal.SIGSTOP)  # until the log has grown again
        try:
            stack.children["kafka"].send_signal(signal.SIGKILL)
            stack.stop("kafka")
            for path in tmp_path.iterdir():
                shutil.rmtree(data / path.name, ignore_errors=True)
                shutil.move(path, data / path.name)
            stack.start("kafka")
            Uplink(stack.config).publish(blocks := burst_blocks(new_name(), 40))
        finally:
            stack.children["preprocess"].send_signal(signal.SIGCONT)
        Table(cluster, MODELS).put_all([(f"new {number}", b"") for number in range(5)])
        while "new 4" not in seen:
            seen.update([next(changes)])
        assert seen.keys() >= {f"new {number}" for number in range(5)}
    wait_until(lambda: not cluster.waiting(IQ))
    stack.start("classify")
    assert_all_arrive_once(stack, blocks, model)
