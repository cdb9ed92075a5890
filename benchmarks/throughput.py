"""How much a stack carries when it is fed as fast as it will take, and in how much memory.

    python -m benchmarks.throughput frames [--frames 100000]
    python -m benchmarks.throughput blocks [--gigabytes 1] [--workers 2] [--senders 8]
    python -m benchmarks.throughput backlog [--gigabytes 5]
    python -m benchmarks.throughput flush [--gigabytes 1] [--senders 8]

`frames` sends ready-cut frames in blocks, and one a record as the baseline. `blocks` sends busy
IQ, first with a preprocess that reads each block and does nothing with it. `backlog` fills the `iq`
topic while preprocess is away, and then lets it drain. Times end when both streams have committed.
`flush` times ingest and the broker alone, with and without a flush before each acknowledgement. It
writes under TMPDIR, which should be on the disk in question.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.record import MemoryRecords

from bandwatch.blocks import FrameBlock, IqBlock, Stream, cut_blocks
from bandwatch.client import service_status
from bandwatch.fleet.fairness import MIN_WINDOW_BYTES
from bandwatch.messaging.topics import FEATURES, IQ
from bandwatch.sensor.uplink import Uplink
from bandwatch.serving.settings import load_settings
from bandwatch.simulation.live import LiveScene
from bandwatch.stack.local import LocalStack

RATE_HZ, DONGLE_BYTES_PER_S = 2.4e6, 4.8e6
FRAME_LENGTH, FRAMES_PER_BLOCK, BASELINE_SHARE = 128, 1024, 1 / 25
_IDLE_PREPROCESS = """
import bandwatch_services.preprocess as service
from bandwatch.serving.launch import run_service
from bandwatch.serving.settings import load_settings
service.preprocess = lambda *_: []
run_service(service.main, load_settings())
"""


class Stack(LocalStack):
    only_transports = False

    def _plan(self, name):
        command, folder, environment = super()._plan(name)
        if self.only_transports and name.startswith("preprocess"):
            command = [sys.executable, "-c", _IDLE_PREPROCESS]
        return command, folder, environment


@contextmanager
def running(*names, **settings):
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(load_settings(data_dir=Path(folder), **settings)) as stack,
    ):
        stack.start("kafka", "ingest", "classify", "history", *names)
        yield stack


def is_through(stack):
    waiting = {t.name: t.waiting for t in service_status(stack.config, "ingest").topics}
    return waiting.get(IQ.name) == waiting.get(FEATURES.name) == 0


def seconds_to_carry(stack, *streams):
    start_s = time.monotonic()
    with ThreadPoolExecutor(len(streams)) as senders:
        list(senders.map(lambda blocks: Uplink(stack.config).publish(blocks), streams))
    while not is_through(stack):
        time.sleep(0.25)
    return time.monotonic() - start_s


def frame_blocks(count, frames_per_block):
    stream = Stream("frames", f"{count}-{frames_per_block}", "cf32", 1e6)
    samples = frames_per_block * FRAME_LENGTH
    data = np.random.default_rng(0).standard_normal(2 * samples, np.float32).tobytes()
    return (
        FrameBlock(stream, index * samples, data, FRAME_LENGTH)
        for index in range(count // frames_per_block)
    )


def busy_blocks(scene, name, gigabytes):
    blocks = cut_blocks(Stream(name, "0", "cu8", RATE_HZ), scene.chunks())
    return itertools.islice(blocks, round(gigabytes * 1e9 / 2**20))  # a core is 1 MiB


def frames(options):
    count = options.frames // FRAMES_PER_BLOCK * FRAMES_PER_BLOCK
    with running("preprocess") as stack:
        seconds_to_carry(stack, frame_blocks(100, 1))  # warms up
        few = round(count * BASELINE_SHARE)
        baseline = few / seconds_to_carry(stack, frame_blocks(few, 1))
        ours = count / seconds_to_carry(stack, frame_blocks(count, FRAMES_PER_BLOCK))
    print(
        f"ready-cut frames a second: {ours:,.0f} in blocks, {baseline:,.0f} at one a record: "
        f"{ours / baseline:.1f}x"
    )


def blocks(options):
    scene, gigabytes = LiveScene(0), options.gigabytes or 1
    workers = ["preprocess", *(f"preprocess-{n}" for n in range(2, options.workers + 1))]
    dongles = {}
    with running(partitions=options.workers) as stack:
        for stack.only_transports in (True, False):
            stack.start(*workers)
            name = f"transport-{stack.only_transports}"
            seconds_to_carry(stack, busy_blocks(scene, f"warm-{name}", 0.03))
            share = gigabytes / options.senders
            streams = [busy_blocks(scene, f"{name}-{n}", share) for n in range(options.senders)]
            seconds = seconds_to_carry(stack, *streams)
            dongles[stack.only_transports] = gigabytes * 1e9 / seconds / DONGLE_BYTES_PER_S
            for worker in workers:
                stack.stop(worker)
    print(
        f"dongles' worth of 2.4 MS/s: {dongles[False]:.1f} searched and named, "
        f"{dongles[True]:.1f} with no processing: {dongles[False] / dongles[True]:.0%}"
    )


def backlog(options):
    gigabytes, peaks = options.gigabytes or 5, defaultdict(int)
    with running(kafka_budget=round(2.6 * gigabytes * 1e9 + 5e8)) as stack:
        Uplink(stack.config).publish(busy_blocks(LiveScene(0), "backlog", gigabytes))
        start_s = time.monotonic()
        stack.start("preprocess")
        while not is_through(stack):
            time.sleep(1)
            for name, child in stack.children.items():
                peaks[name] = max(peaks[name], psutil.Process(child.pid).memory_info().rss)
        seconds = time.monotonic() - start_s
    memory = ", ".join(f"{name} {peak / 1e6:.0f}" for name, peak in peaks.items())
    print(f"{gigabytes:g} GB drained in {seconds:.0f} s; peak MB: {memory}")


def flush(options):
    """Blocks of a dongle and the smallest ones, from one sender and from several."""
    print(
        "| Blocks | Senders | Flushed: blocks/s, MB/s | Not flushed | Blocks a flush |\n"
        + "|---" * 5
        + "|"
    )
    for size_bytes, senders in itertools.product((2**20, 2**15), (1, options.senders)):
        count = round((options.gigabytes or 1) * 1e9 / max(size_bytes, 2**18) / senders)
        flushed, grouping = _acknowledged_a_second(size_bytes, count, senders, 1)
        unflushed, _ = _acknowledged_a_second(size_bytes, count, senders, 2**63 - 1)
        cells = [f"{rate:.0f}, {rate * size_bytes / 1e6:.0f}" for rate in (flushed, unflushed)]
        print(f"| {size_bytes // 1024} KiB | {senders} | {' | '.join(cells)} | {grouping:.1f} |")


def _acknowledged_a_second(size_bytes, count, senders, flush_messages):
    """And the records in a batch, which the broker flushes as one."""

    def send(name, count):
        stream = Stream(name, "0", "cu8", RATE_HZ)
        block = IqBlock(stream, 0, bytes(size_bytes), 0, size_bytes // 2)
        Uplink(stack.config).publish([block] * count)

    with (
        tempfile.TemporaryDirectory() as folder,
        LocalStack(load_settings(data_dir=Path(folder), kafka_budget=2**40)) as stack,
    ):
        stack.start("kafka", "ingest")
        with closing(KafkaAdminClient(bootstrap_servers=stack.config.address("kafka"))) as admin:
            setting = {"flush.messages": str(flush_messages)}
            admin.alter_configs([ConfigResource("TOPIC", IQ.name, setting)])
        # With no reader, ingest holds senders back until it sees that the pipeline stands still.
        send("warm-up", 2 * MIN_WINDOW_BYTES // size_bytes)
        before, start_s = _batch_count(stack), time.monotonic()
        with ThreadPoolExecutor(senders) as pool:
            list(pool.map(send, map(str, range(senders)), [count] * senders))
        seconds = time.monotonic() - start_s
        return count * senders / seconds, count * senders / (_batch_count(stack) - before)


def _batch_count(stack):
    segments = stack.data_dir.glob(f"kafka/data/{IQ.name}-0/*.log")
    return sum(
        1 for path in segments for _ in iter(MemoryRecords(path.read_bytes()).next_batch, None)
    )


def main():
    checks = {check.__name__: check for check in (frames, blocks, backlog, flush)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("check", choices=checks)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--gigabytes", type=float)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--senders", type=int, default=8)
    options = parser.parse_args()
    checks[options.check](options)


if __name__ == "__main__":
    main()
