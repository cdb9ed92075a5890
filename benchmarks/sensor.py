"""What a sensor costs: CPU time, peak memory, uplink and disk writes, in each mode.

    python -m benchmarks.sensor [--seconds 60] [--modes iq,pipe,...]

The sensor hears 2.4 MS/s from the tests' rtl_tcp server, or from a pipe, in real time, and sends to
ingest's own handlers over TLS. The band is busy 5 % of the time. In `outage` there is no server.
Start-up is left out. It exits with 1 if a mode other than `edge` passes 10 % of a core or 150 MB.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.squelch import BURSTS_S, site
from tests.sensor.dongle import BLOCK_BYTES, Dongle
from tests.sensor.ingest import Ingest

RATE_HZ = 2.4e6
MODES = {"iq": [], "pipe": [], "outage": [], **{m: [f"--{m}"] for m in ("squelch", "psd", "edge")}}
WARM_UP_BLOCKS = 80
MAX_CPU_SHARE, MAX_MB = 0.1, 150


class Tally:
    """In place of a topic."""

    size_bytes = 0

    def send(self, record, _is_wanted):
        self.size_bytes += len(record)
        (receipt := Future()).set_result(None)
        return receipt


def write_in_real_time(pipe, blocks):
    due_s = time.monotonic()
    with suppress(BrokenPipeError, ValueError):  # the sensor has gone, or the pipe is closed
        for block in blocks:
            due_s += len(block) / 2 / RATE_HZ
            time.sleep(max(due_s - time.monotonic(), 0))
            pipe.write(block)


def on_a_loop(pieces, is_warm):
    for count, piece in enumerate(itertools.cycle(pieces)):
        if count == WARM_UP_BLOCKS:
            is_warm.set()
        yield piece


def measure(mode, pieces, seconds, folder):
    """The share of a core, peak MB, and kB a second on the uplink and to the disk."""
    blocks = on_a_loop(pieces, is_warm := threading.Event())
    with (
        Ingest(secrets_dir=folder / "secrets") as ingest,
        Dongle([], lambda _: next(blocks)) as air,
    ):
        ingest.topics.update(dict.fromkeys(ingest.topics, sent := Tally()))
        if mode != "outage":
            ingest.start()
        (folder / "pi.toml").write_text(ingest.config.to_toml())
        options = [f"--id={mode}", "--rate=2.4M", "--center=433.92M", f"--spool={folder}"]
        command = [sys.executable, "-m", "bandwatch", "sensor", "-" if mode == "pipe" else air.url]
        with subprocess.Popen(
            [*command, *options, *MODES[mode]],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=os.environ | {"BANDWATCH_CONFIG": str(folder / "pi.toml")},
        ) as sensor:
            if mode == "pipe":
                threading.Thread(target=write_in_real_time, args=[sensor.stdin, blocks]).start()
            process, readings = psutil.Process(sensor.pid), []
            try:
                assert is_warm.wait(120), "the sensor did not start"
                for pause_s in 0, seconds:
                    time.sleep(pause_s)
                    cpu_s, written = sum(process.cpu_times()[:2]), process.io_counters().write_bytes
                    readings.append([cpu_s, sent.size_bytes / 1e3, written / 1e3])
                status = Path(f"/proc/{sensor.pid}/status").read_text()
            finally:
                sensor.kill()
    peak_mb = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    cpu_share, uplink, disk = ((b - a) / seconds for a, b in zip(*readings, strict=True))
    return cpu_share, peak_mb, uplink, disk


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--modes", default=",".join(MODES))
    options = parser.parse_args()
    data, _ = site(0, RATE_HZ, 5, BURSTS_S["10-50 ms"])
    pieces = [data[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES)]
    print("Mode     Of a core  Peak MB  Uplink kB/s  Disk kB/s")
    has_failed = False
    for mode in options.modes.split(","):
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(mode, pieces, options.seconds, Path(folder))
        print("{:<9}{:>9.1%}{:>9.0f}{:>13.1f}{:>11.1f}".format(mode, *figures), flush=True)
        has_failed |= mode != "edge" and (figures[0] > MAX_CPU_SHARE or figures[1] > MAX_MB)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
