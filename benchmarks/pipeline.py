"""Simulated dongles in real time through a stack of its own: lag, memory, CPU and disk.

    python -m benchmarks.pipeline [--dongles 2] [--seconds 60] [--workers 1] [--model M] [--json]

Lag is how far the results are behind the air: the time at which a result reaches a follower, less
the time of the last sample that it covers. Sensors that cannot keep up therefore count as lag too.
It exits with 1 if lag grows, a result is missing, or memory or disk pass their limits.
"""

import argparse
import contextlib
import json
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil

from bandwatch.client import ServiceError, is_drained, list_results, service_status
from bandwatch.results import Cut
from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack
from bandwatch.v1 import services_pb2 as api

MAX_SERVICE_MB = 400
MAX_LAG_GROWTH_S = 0.25
IDLE_S = 30
SURVEY_S = 3  # each asks the broker some thirty questions


def follow(config, arrivals):
    """Append (sensor, how far into its stream, lag in seconds) for each result cut by its block."""
    with contextlib.suppress(ServiceError):  # the stack stops under it
        for page in list_results(config, api.Query(), follow=True):
            now_s = time.time()
            for emission in (result.emission for result in page if Cut.END in result.emission.cut):
                lag_s = now_s - emission.time_unix_ns / 1e9 - emission.duration_s
                arrivals.append((emission.source, emission.end_s, lag_s))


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
    arrivals, waiting, disk, rss = [], [], [], defaultdict(int)
    threading.Thread(target=follow, args=(stack.config, arrivals), daemon=True).start()
    command = [sys.executable, "-m", "bandwatch", "sensor", "simulated", "--seconds", str(seconds)]
    command += ["--config", str(stack.config_path), "--spool", str(stack.data_dir / "spool")]
    sensors = [
        subprocess.Popen(
            [*command, "--id", f"dongle-{n}", "--seed", str(n)], stderr=subprocess.PIPE
        )
        for n in range(dongles)
    ]
    before = cpu_s(processes) | {"sensors": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])}
    while any(sensor.poll() is None for sensor in sensors):
        time.sleep(SURVEY_S)
        waiting.append(
            sum(topic.waiting for topic in service_status(stack.config, "ingest").topics)
        )
        disk.append(disk_bytes(stack.data_dir / "kafka"))
        for name, process in processes.items():
            rss[name] = max(rss[name], process.memory_info().rss)
    for sensor in sensors:
        if sensor.returncode:
            sys.exit(sensor.stderr.read().decode())
    deadline_s = time.monotonic() + 60
    while not is_drained(stack.config) and time.monotonic() < deadline_s:
        time.sleep(0.5)
    after = cpu_s(processes) | {"sensors": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])}
    time.sleep(IDLE_S)
    idle = cpu_s(processes)

    names, ends_s, lags_s = map(np.array, zip(*arrivals, strict=True))
    second, last = (lags_s[ends_s // (seconds / 4) == quarter] for quarter in (1, 3))
    return {
        "dongles": dongles,
        "seconds": seconds,
        "model": service_status(stack.config, "classify").models["iq"],
        "cores": len(psutil.Process().cpu_affinity()),
        "lag_median_s": np.median(lags_s),
        "lag_99th_s": np.percentile(lags_s, 99),
        "lag_growth_s": np.median(last) - np.median(second),
        "most_records_waiting": max(waiting),
        "least_seconds_covered": min(
            ends_s[names == f"dongle-{n}"].max(initial=0) for n in range(dongles)
        ),
        "peak_disk_mb": max(disk) / 1e6,
        "processes": {
            name: {
                "peak_rss_mb": rss[name] / 1e6 if name in rss else None,
                "cpu_percent": 100 * (after[name] - before[name]) / seconds,
                "idle_cpu_percent": 100 * (idle[name] - after[name]) / IDLE_S
                if name in idle
                else None,
            }
            for name in after
        },
    }


def verdicts(figures):
    largest_mb = max(usage["peak_rss_mb"] or 0 for usage in figures["processes"].values())
    return {
        "no growing lag": bool(figures["lag_growth_s"] < MAX_LAG_GROWTH_S),
        "every dongle's results reach its last second": bool(
            figures["least_seconds_covered"] >= figures["seconds"] - 1
        ),
        f"no service above {MAX_SERVICE_MB} MB": largest_mb <= MAX_SERVICE_MB,
        "the broker's disk inside its budget": figures["peak_disk_mb"] <= figures["budget_mb"],
    }


def show(figures):
    print(
        "{dongles} dongles at 2.4 MS/s for {seconds} s on {cores} cores, with {model}\n"
        "ready in {first_start_s:.1f} s when new and {second_start_s:.1f} s the second time\n"
        "lag: median {lag_median_s:.3f} s, 99th percentile {lag_99th_s:.3f} s, "
        "{lag_growth_s:+.3f} s from the second quarter to the last\n"
        "records uncommitted: at most {most_records_waiting}\n"
        "broker's disk: at most {peak_disk_mb:.0f} MB of {budget_mb:.0f} MB\n".format(**figures)
    )
    print(f"{'':<13}{'peak RSS, MB':>14}{'CPU, % of a core':>18}{'idle CPU, %':>14}")
    for name, usage in figures["processes"].items():
        cells = ["" if value is None else f"{value:.1f}" for value in usage.values()]
        print("{:<13}{:>14}{:>18}{:>14}".format(name, *cells))
    print("(The sensors' CPU includes making their scenes.)\n")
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
