"""A live sensor's lag beside recordings that are sent with --fast, through a stack of its own.

    python -m benchmarks.fairness [--gigabytes 2] [--replays 1] [--dongles 1] [--bandwatch PROGRAM]

The dongles are simulated and live. Each replay is a file of the same kind of air, and together they
have the size that is given. Lag is as in `benchmarks.pipeline`, from the replays' start until their
last result is in history. `--bandwatch` names the program that sends, such as an earlier release's.
It exits with 1 if the lag ever reaches 3 s, or a live block has no results.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bandwatch.client import list_results
from bandwatch.serving.settings import load_settings
from bandwatch.simulation.live import LiveScene
from bandwatch.stack.local import LocalStack
from bandwatch.v1 import services_pb2 as api
from benchmarks.pipeline import BANDWATCH, SETTLING_S, Follower, dongle
from benchmarks.throughput import DONGLE_BYTES_PER_S, RATE_HZ

MAX_LAG_S = 3


def write_recording(path, size_bytes):
    with path.open("wb") as file:
        for chunk in LiveScene(100, RATE_HZ).chunks():
            file.write(chunk)
            if file.tell() >= size_bytes:
                return


def has_result_after(config, sensor, unix_s):
    query = api.Query(sensor=sensor, since_unix_ns=int(unix_s * 1e9), limit=1)
    return any(list_results(config, query))


def run(stack, recording, options):
    """Return the lags, the blocks that gave no results, and how long the replays took."""
    names = [f"dongle-{number}" for number in range(options.dongles)]
    follower = Follower(stack.config, names)
    command = [*options.bandwatch, "sensor", recording, "--rate", str(RATE_HZ), "--fast"]
    command += ["--config", stack.config_path]
    with ExitStack() as held:
        for number in range(options.dongles):
            held.enter_context(dongle(stack, number, follower, options.bandwatch))
        time.sleep(SETTLING_S)
        first, started_s = len(follower.lags_s), time.time()
        replays = []
        for number in range(options.replays):
            replays.append(subprocess.Popen([*command, "--id", f"replay-{number}"]))
            held.callback(replays[-1].kill)
        if any(replay.wait() for replay in replays):
            sys.exit("a replay failed")
        sent_s = time.time()
        # The queue is first in, first out, so a live result from after that is behind it all.
        while not all(has_result_after(stack.config, name, sent_s) for name in names):
            time.sleep(0.5)
        return follower.lags_s[first:], follower.blocks_missing, time.time() - started_s


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--replays", type=int, default=1)
    parser.add_argument("--dongles", type=int, default=1)
    parser.add_argument("--bandwatch", nargs=1, default=BANDWATCH, metavar="PROGRAM")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "air.cu8")
        write_recording(recording, options.gigabytes * 1e9 / options.replays)
        sent_bytes = recording.stat().st_size * options.replays
        with LocalStack(load_settings(data_dir=Path(folder, "data"))) as stack:
            stack.start_all()
            lags_s, missing, seconds = run(stack, recording, options)
    print(
        f"live lag: median {np.median(lags_s):.2f} s, 99th percentile "
        f"{np.percentile(lags_s, 99):.2f} s, most {max(lags_s):.2f} s; {missing} blocks missing\n"
        f"replays: {sent_bytes / 1e9:.2f} GB in {seconds:.0f} s, which is "
        f"{sent_bytes / seconds / DONGLE_BYTES_PER_S:.1f} dongles' worth"
    )
    sys.exit(bool(max(lags_s) >= MAX_LAG_S or missing))


if __name__ == "__main__":
    main()
