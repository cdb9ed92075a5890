"""What can happen to the disk under a whole stack. These mount a file system, so they need root."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from bandwatch.blocks import IqBlock, Stream
from bandwatch.client.config import GRPC_SERVICES, SERVICES
from bandwatch.models.model import Model
from bandwatch.models.store import choose_bundles
from bandwatch.sensor.uplink import Uplink
from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack
from benchmarks import power_cuts
from tests.pipeline.helpers import (
    assert_all_arrive_once,
    bandwatch,
    burst_blocks,
    wait_until,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(bool(power_cuts.obstacle()), reason=power_cuts.obstacle()),
]


def test_twenty_power_cuts_lose_nothing_that_was_acknowledged():
    figures = power_cuts.run(20, seed=0, tell=print)
    assert min(figures.values()) >= 20, "too little went on for the run to show much"


def test_a_full_disk_is_named_and_outlasted(tmp_path):
    def leave_free(size_bytes):
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk.root).free - size_bytes)

    disk, news, blocks = power_cuts.Disk(tmp_path), [], burst_blocks("roof", 40)
    filler = disk.root / "filler"
    silence = IqBlock(Stream("flood", "s", "cu8", 2.4e6), 0, bytes(2**20), 0, 2**19)
    with (
        disk.mounted(),
        LocalStack(load_settings(data_dir=disk.root / "data"), news.append) as stack,
        ThreadPoolExecutor() as pool,
    ):
        stack.start_all()
        Uplink(stack.config).publish(blocks[:1])
        # By a backlog: ingest stops short of the end, and the broker lives on.
        stack.stop("preprocess")
        leave_free(200 * 2**20)
        sending = pool.submit(Uplink(stack.config).publish, [silence] * 300)
        wait_until(lambda: "Kafka's disk, which is full" in stack.problem("ingest"), 60)
        stack.start("preprocess")
        sending.result()
        assert not stack.children["kafka"].exits

        # By something else, which takes the broker down.
        subprocess.run(["dd", "if=/dev/zero", f"of={filler}.2", "bs=64k"], capture_output=True)
        sending = pool.submit(Uplink(stack.config).publish, blocks[1:])
        wait_until(lambda: all("is full" in stack.problem(name) for name in GRPC_SERVICES), 60)
        assert "is full" in bandwatch("status", config=stack.config_path, status=1).stderr
        wait_until(lambda: sum("kafka ended (the disk of" in line for line in news) >= 3, 60)
        for path in disk.root.glob("filler*"):
            path.unlink()
        sending.result()
        wait_until(lambda: not any(map(stack.problem, SERVICES)))
        assert_all_arrive_once(stack, blocks, Model(choose_bundles(())["iq"]))
