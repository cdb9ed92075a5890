"""Simulated dongles in real time through a stack of its own: lag, memory, CPU and disk.

    python -m benchmarks.pipeline [--dongles 2] [--seconds 60] [--workers 1] [--model M] [--json]

Lag is how far the results are behind the air: the time at which a result reaches a follower, less
the time of the last sample that it covers. Sensors that cannot keep up therefore count as lag too.
The time starts once all the dongles are on the air.
It exits with 1 if lag grows, a result is missing, or memory or disk pass their limits.
"""

import argparse
import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil

from bandwatch.blocks import core_samples_for
from bandwatch.client import ServiceError, is_drained, list_results, service_status
from bandwatch.results import Cut
from bandwatch.sensor.sources import SIMULATED_RATE_HZ
from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack
from bandwatch.v1 import services_pb2 as api

MAX_SERVICE_MB = 400
MAX_LAG_GROWTH_S = 0.25
IDLE_S = 20
SURVEY_S, SETTLING_S = 2, 5
HOPELESS_LAG_S = 10
BLOCK_S = core_samples_for(SIMULATED_RATE_HZ) / SIMULATED_RATE_HZ
BANDWATCH = sys.executable, "-m", "bandwatch"
USAGE = "peak_rss_mb", "cpu_percent", "idle_cpu_percent"


class Follower:
    """Notes the lag of each result that its block cut, and which blocks gave results."""

    def __init__(self, config, sensors=(None,)):
        self.lags_s, self.blocks = [], defaultdict(set)
        for sensor in sensors:
            threading.Thread(target=self._follow, args=[config, sensor], daemon=True).start()

    @property
    def blocks_missing(self):
        return sum(int(max(seen)) + 1 - len(seen) for seen in self.blocks.values())

    def _follow(self, config, sensor):
        with contextlib.suppress(ServiceError):  # the stack stops under it
            for page in list_results(config, api.Query(sensor=sensor), follow=True):
                now_s = time.time()
                for found in (result.emission for result in page):
                    self.blocks[found.source].add((found.start_s + found.duration_s / 2) // BLOCK_S)
                    if Cut.END in found.cut:
                        self.lags_s.append(now_s - found.time_unix_ns / 1e9 - found.duration_s)


@contextlib.contextmanager
def dongle(stack, number, follower, program=BANDWATCH):
    """It is on the air once it has made its scene, which takes seconds of CPU."""
    name = f"dongle-{number}"
    command = [*program, "sensor", "simulated", "--id", name]
    command += ["--seed", str(number), "--config", str(stack.config_path)]
    command += ["--spool", str(stack.data_dir / "spool")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sensor:
        try:
            while name not in follower.blocks:
                if sensor.poll() is not None:
                    sys.exit(sensor.stderr.read())
                time.sleep(0.1)
            yield psutil.Process(sensor.pid)
        finally:
            sensor.send_signal(signal.SIGINT)


def cpu_s(processes):
    return {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}


def disk_bytes(folder):
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # trimmed meanwhile
            total += path.stat().st_blocks * 512
    return total


def run(stack, dongles, seconds):
    processes = {name: psutil.Process(child.pid) for name, child in stack.children.items()}
    follower, disk, rss = Follower(stack.config), [], defaultdict(int)
    with contextlib.ExitStack() as on_air:
        sensors = {n: on_air.enter_context(dongle(stack, n, follower)) for n in range(dongles)}
        time.sleep(SETTLING_S)
        first, start_s, before = len(follower.lags_s), time.monotonic(), cpu_s(processes | sensors)
        while (elapsed_s := time.monotonic() - start_s) < seconds:
            time.sleep(min(SURVEY_S, seconds - elapsed_s))
            disk.append(disk_bytes(stack.data_dir / "kafka"))
            for name, process in (processes | sensors).items():
                rss[name] = max(rss[name], process.memory_info().rss)
            if follower.lags_s[-1] > HOPELESS_LAG_S:
                sys.exit(f"the lag passed {HOPELESS_LAG_S} s after {elapsed_s:.0f} s")
        used = {name: now - before[name] for name, now in cpu_s(processes | sensors).items()}
        lags_s = follower.lags_s[first:]
    while not is_drained(stack.config):
        time.sleep(0.5)
    time.sleep(SETTLING_S)
    drained = cpu_s(processes)
    time.sleep(IDLE_S)
    idle = {name: 100 * (now - drained[name]) / IDLE_S for name, now in cpu_s(processes).items()}

    usage = {name: (rss[name] / 1e6, 100 * used[name] / seconds, idle[name]) for name in processes}
    usage["sensors"] = max(map(rss.get, sensors)) / 1e6, 100 * sum(map(used.get, sensors)) / seconds
    _, second, _, last = map(np.median, np.array_split(lags_s, 4))
    return {
        "dongles": dongles,
        "seconds": seconds,
        "model": service_status(stack.config, "classify").models["iq"],
        "cores": len(psutil.Process().cpu_affinity()),
        "lag_median_s": np.median(lags_s),
        "lag_99th_s": np.percentile(lags_s, 99),
        "lag_growth_s": last - second,
        "blocks": sum(map(len, follower.blocks.values())),
        "blocks_missing": follower.blocks_missing,
        "peak_disk_mb": max(disk) / 1e6,
        "idle_percent": sum(idle[name] for name in idle.keys() - {"kafka", "prometheus"}),
        "processes": {name: dict(zip(USAGE, row, strict=False)) for name, row in usage.items()},
    }


def verdicts(figures):
    largest_mb = max(usage["peak_rss_mb"] for usage in figures["processes"].values())
    return {
        "no growing lag": bool(figures["lag_growth_s"] < MAX_LAG_GROWTH_S),
        "every block gave results": not figures["blocks_missing"],
        f"no service above {MAX_SERVICE_MB} MB": largest_mb <= MAX_SERVICE_MB,
        "the broker's disk inside its budget": figures["peak_disk_mb"] <= figures["budget_mb"],
    }


def show(figures):
    print(
        "{dongles} dongles at 2.4 MS/s for {seconds} s on {cores} cores, with {model}\n"
        "ready in {first_start_s:.1f} s when new and {second_start_s:.1f} s the second time\n"
        "lag: median {lag_median_s:.3f} s, 99th percentile {lag_99th_s:.3f} s, "
        "{lag_growth_s:+.3f} s from the second quarter to the last\n"
        "blocks: {blocks} gave results, and {blocks_missing} none\n"
        "when idle, our processes use {idle_percent:.1f} % of a core\n"
        "broker's disk: at most {peak_disk_mb:.0f} MB of {budget_mb:.0f} MB\n".format(**figures)
    )
    print(f"{'':<13}{'peak RSS, MB':>14}{'CPU, % of a core':>18}{'idle CPU, %':>14}")
    for name, usage in figures["processes"].items():
        print("{:<13}{:>14}{:>18}{:>14}".format(name, *(f"{v:.1f}" for v in usage.values()), ""))
    print()
    for claim, holds in figures["verdicts"].items():
        print("ok  " if holds else "FAIL", claim)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dongles", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--workers", type=int, default=1, help="of preprocess")
    parser.add_argument("--model", action="append")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.dongles < 1 or options.seconds < 4:
        parser.error("it needs a dongle and 4 seconds at least")
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings(
            data_dir=Path(folder), model=options.model, partitions=options.workers
        )
        figures = {"budget_mb": settings.kafka_budget / 1e6}
        for start in "first_start_s", "second_start_s":
            with LocalStack(settings, lambda news: print(news, file=sys.stderr)) as stack:
                started_s = time.monotonic()
                stack.start_all()
                figures[start] = time.monotonic() - started_s
                if start == "second_start_s":
                    stack.start(*(f"preprocess-{n}" for n in range(2, options.workers + 1)))
                    figures |= run(stack, options.dongles, options.seconds)
    figures["verdicts"] = verdicts(figures)
    if options.json:
        print(json.dumps(figures))
    else:
        show(figures)
    sys.exit(not all(figures["verdicts"].values()))


if __name__ == "__main__":
    main()
