"""How much a stack carries when it is fed as fast as it will take, and in how much memory.

    python -m benchmarks.throughput frames [--frames 100000]
    python -m benchmarks.throughput blocks [--gigabytes 1] [--workers 2] [--senders 8]
    python -m benchmarks.throughput backlog [--gigabytes 5]

`frames` sends ready-cut frames in blocks, and one a record as the baseline. `blocks` sends busy
IQ, first with a preprocess that reads each block and does nothing with it. `backlog` fills the `iq`
topic while preprocess is away, and then lets it drain. Times end when both streams have committed.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from bandwatch.blocks import FrameBlock, Stream, cut_blocks
from bandwatch.client import service_status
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


def main():
    checks = {check.__name__: check for check in (frames, blocks, backlog)}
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
