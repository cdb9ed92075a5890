"""What ten times the sensors, labels, stored results or file size costs in time.

    python -m benchmarks.scaling

Each size has a new stack. It exits with 1 if anything takes over twelve times as long.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from bandwatch import load_model
from bandwatch.client import list_results
from bandwatch.client.training import label_recording, list_labels, training
from bandwatch.refit.simulated import simulated_for
from bandwatch.sensor.uplink import Uplink
from bandwatch.serving.settings import load_settings
from bandwatch.simulation.live import LiveScene
from bandwatch.stack.local import LocalStack
from bandwatch.stack.tools import cache_dir
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import training_pb2 as pb
from benchmarks.command import cost_of
from benchmarks.console import SENSOR, Flood
from benchmarks.files import record
from tests.labels.devices import METER, TYRE
from tests.pipeline.helpers import wait_until

SENSORS, BLOCKS_EACH, LABELS, RESULTS, FILE_BYTES = 20, 5, 100, 10_000, 20 * 10**6
MAX_RATIO = 12


@contextmanager
def timed(seconds, what):
    start_s = time.perf_counter()
    yield
    seconds[what] = time.perf_counter() - start_s


def wait_for(stack, query, count):
    """Reads each result once."""
    for page in list_results(stack.config, query, follow=True):
        if (count := count - len(page)) <= 0:
            return


def sensors(stack, times, seconds):
    streams = [
        [block for number in range(BLOCKS_EACH) for block in METER.blocks(number, f"pi-{sensor}")]
        for sensor in range(SENSORS * times)
    ]
    what = f"{SENSORS} sensors at once, until their results are in"
    with timed(seconds, what), ThreadPoolExecutor(len(streams)) as pool:
        list(pool.map(lambda blocks: Uplink(stack.config).publish(blocks), streams))
        wait_for(stack, api.Query(), BLOCKS_EACH * len(streams))


def labels(stack, times, seconds):
    recordings = [
        (name, device.blocks(number))
        for name, device in (("meter", METER), ("tyre", TYRE))
        for number in range(LABELS * times // 2)
    ]
    with timed(seconds, f"{LABELS} recordings labelled"):
        for name, blocks in recordings:
            label_recording(stack.config, pb.RecordingHeading(name=name), blocks)
    with timed(seconds, "their labels listed"):
        assert len(list(list_labels(stack.config, pb.LabelSelection()))) >= len(recordings)
    with timed(seconds, "a refit to them"), training(stack.config) as train:
        (verdict,) = train.Refit(pb.RefitRequest(input_kind="iq")).verdicts
    assert verdict.checks, verdict.reason


def newest_id(stack):
    return next(list_results(stack.config, api.Query(newest_first=True, limit=1)))[0].emission.id


def results(stack, settings, times, seconds):
    flood, count, own = Flood(stack, settings, 200), RESULTS * times, api.Query(sensor=SENSOR)
    with timed(seconds, f"{RESULTS:,} results stored"):
        flood.fill(count)
        wait_until(lambda: newest_id(stack) == f"{count - 1:016}")
    with timed(seconds, "all of them listed"):
        assert sum(map(len, list_results(stack.config, own))) == count
    with timed(seconds, "a search of them that finds nothing"):
        assert not any(list_results(stack.config, api.Query(label="none")))


def measure(times):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings(data_dir=Path(folder), refit_interval_s=0)
        with LocalStack(settings) as stack:
            stack.start("kafka", "ingest", "preprocess", "classify", "history", "train")
            sensors(stack, times, seconds)
            labels(stack, times, seconds)
            results(stack, settings, times, seconds)
        path = record(LiveScene(0), Path(folder), FILE_BYTES * times)
        seconds[f"a file of {FILE_BYTES / 1e6:g} MB"] = cost_of("classify", path).wall_s
    return seconds


def main():
    simulated_for(load_model(), cache_dir())  # or the first refit would make them
    few, many = measure(1), measure(10)
    print(f"{'':<50}{'seconds':>9}{'ten times':>11}{'ratio':>7}")
    for what, short_s in few.items():
        print(f"{what:<50}{short_s:>9.2f}{many[what]:>11.2f}{many[what] / short_s:>7.1f}")
    sys.exit(any(many[what] > MAX_RATIO * few[what] for what in few))


if __name__ == "__main__":
    main()
