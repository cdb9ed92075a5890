"""How soon the console opens on a full history, and how it fares under a flood of results.

    python -m benchmarks.console [--results 100000] [--seconds 600] [--openings 5] [--json]

It starts a stack of its own and needs `chromium` and `chromedriver` on PATH. The results are
those of a simulated scene, repeated under one sensor's name straight into the `results` topic.
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from bandwatch import load_model
from bandwatch.analysis import analyse
from bandwatch.blocks import Stream, cut_blocks
from bandwatch.client import is_drained
from bandwatch.client.channel import connect
from bandwatch.messaging.cluster import Cluster
from bandwatch.messaging.codec import results_message
from bandwatch.messaging.publisher import Publisher
from bandwatch.messaging.topics import RESULTS
from bandwatch.serving.settings import load_settings
from bandwatch.simulation.live import LiveScene
from bandwatch.stack.local import LocalStack
from bandwatch.v1 import sensors_pb2
from bandwatch.v1.sensors_pb2_grpc import SensorsStub
from tests.pipeline.browser import has_chromium, open_browser
from tests.pipeline.helpers import wait_until

SENSOR, RATE_HZ, CENTER_HZ = "flood", 1e6, 433.92e6
MAX_OPENING_S, MAX_RESPONSE_S, MAX_GROWTH_MB = 2, 0.2, 5
SAMPLE_INTERVAL_S = 15
SETTLING_S = 3  # a browser is busy for a while after it starts
WITH_EXCERPTS = 3000  # of the stored results; every live one has its own
# Notes when the list and the map's axes are first painted, and how long each key takes to show.
WATCH = """
    window.seen = {};
    window.responses = [];
    const afterPaint = (note) => requestAnimationFrame(() => setTimeout(note));
    const watch = new MutationObserver(() => {
        for (const [name, selector] of [["list", "tbody tr"], ["map", ".map .scale"]])
            if (!(name in seen) && document.querySelector(selector)) {
                seen[name] = null;
                afterPaint(() => (seen[name] = performance.now() / 1000));
            }
        if ("map" in seen) watch.disconnect();
    });
    watch.observe(document, {childList: true, subtree: true});
    addEventListener("keydown", ({timeStamp}) =>
        afterPaint(() => responses.push((performance.now() - timeStamp) / 1000)));
"""
NEWEST_ID = "return document.querySelector('tbody a').hash.split('=')[1]"


class Flood:
    """Results whose ids count up, `rate` to each second of their own time."""

    def __init__(self, stack, settings, rate):
        model, stream = load_model("compact"), Stream(SENSOR, "s", "cu8", RATE_HZ, CENTER_HZ)
        blocks = itertools.islice(cut_blocks(stream, LiveScene(0, RATE_HZ).chunks()), 12)
        self._scene = itertools.cycle([one for block in blocks for one in analyse(block, model)])
        cluster = Cluster(stack.config.address("kafka"), settings.kafka_budget)
        self._publisher, self._config = Publisher(cluster, RESULTS), stack.config
        self.rate, self.sent = rate, 0

    def send(self, count, unix_s, has_excerpts=True):
        results = []
        for place, result in zip(range(count), self._scene, strict=False):
            number = self.sent + place
            emission = replace(
                result.emission,
                id=f"{number:016}",
                start_s=number / self.rate,
                time_unix_ns=int((unix_s + place / self.rate) * 1e9),
                **({} if has_excerpts else {"excerpt": b"", "evidence": b""}),
            )
            results.append(replace(result, emission=emission))
        self._publisher.publish(results_message(results).SerializeToString())
        self.sent += count

    def fill(self, count):
        start_s = time.time() - count / self.rate
        while (left := count - self.sent) > 0:
            is_recent = left <= WITH_EXCERPTS
            self.send(
                min(left, 50 if is_recent else 1000), start_s + self.sent / self.rate, is_recent
            )

    def run(self, has_ended):
        """In real time, with a spectrum each second as a sensor would send."""
        rng, due_s = np.random.default_rng(0), time.time()
        with connect(self._config, "ingest") as channel:
            for quarter in itertools.count():
                due_s += 0.25
                if has_ended.wait(due_s - time.time()):
                    return
                self.send(self.rate // 4, due_s - 0.25)
                if quarter % 4 == 0:
                    spectrum = sensors_pb2.Spectrum(
                        time_unix_ns=int(due_s * 1e9),
                        first_hz=CENTER_HZ - RATE_HZ / 2,
                        bin_hz=RATE_HZ / 1024,
                        floor_db=-70,
                        levels=rng.integers(0, 20, 1024, np.uint8).tobytes(),
                    )
                    report = {"name": SENSOR, "mode": "iq", "sent_unix_ns": time.time_ns()}
                    SensorsStub(channel).Report(
                        sensors_pb2.SensorReport(**report, spectrum=spectrum)
                    )


@contextmanager
def opened(stack):
    """The console in a new browser, with nothing in its cache."""
    with open_browser(stack.data_dir) as page:
        page.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": WATCH})
        time.sleep(SETTLING_S)
        page.driver.get(stack.config.address("console"))
        wait_until(lambda: page.driver.execute_script("return seen.map"))
        yield page


def watch(page, flood, stack, seconds):
    """Samples of the page and of the services, with keys pressed at random moments between."""
    ask, rng, samples = (
        partial(page.driver.execute_cdp_cmd, cmd_args={}),
        np.random.default_rng(0),
        [],
    )
    ask("Performance.enable")
    processes = {name: psutil.Process(stack.children[name].pid) for name in ("console", "history")}
    start_s = time.monotonic()
    count = 4 * max(seconds // (4 * SAMPLE_INTERVAL_S), 1)
    for number in range(1, count + 1):
        while time.monotonic() < start_s + number * seconds / count:
            time.sleep(rng.uniform(0.2, 0.8))
            page.press("z")
        behind = flood.sent - int(page.driver.execute_script(NEWEST_ID))
        ask("HeapProfiler.collectGarbage")
        metrics = {m["name"]: m["value"] for m in ask("Performance.getMetrics")["metrics"]}
        heap = ask("Runtime.getHeapUsage")
        renderers = [
            child
            for child in psutil.Process().children(recursive=True)
            if "--type=renderer" in " ".join(child.cmdline())
        ]
        samples.append(
            {
                "heap_mb": (heap["usedSize"] + heap.get("backingStorageSize", 0)) / 1e6,
                "nodes": metrics["Nodes"],
                "listeners": metrics["JSEventListeners"],
                "renderer_mb": max(child.memory_info().rss for child in renderers) / 1e6,
                **{f"{name}_mb": one.memory_info().rss / 1e6 for name, one in processes.items()},
                "behind_s": behind / flood.rate,
                "load": os.getloadavg()[0],
            }
        )
    return samples


def run(stack, settings, arguments):
    flood = Flood(stack, settings, arguments.rate)
    flood.fill(arguments.results)
    wait_until(lambda: is_drained(stack.config), timeout_s=3600)
    has_ended = threading.Event()
    feeder = threading.Thread(target=flood.run, args=[has_ended], daemon=True)
    feeder.start()
    start_s = time.monotonic()
    openings = []
    for _ in range(arguments.openings):
        with opened(stack) as page:
            openings.append(page.driver.execute_script("return seen"))
    with opened(stack) as page:
        samples = watch(page, flood, stack, arguments.seconds)
        responses_s = page.driver.execute_script("return responses")
    has_ended.set()
    series = {name: [sample[name] for sample in samples] for name in samples[0]}
    return {
        "stored": arguments.results,
        "seconds": arguments.seconds,
        "rate": (flood.sent - arguments.results) / (time.monotonic() - start_s),
        "list_s": [opening["list"] for opening in openings],
        "map_s": [opening["map"] for opening in openings],
        "response_s": np.percentile(responses_s, [50, 95, 100]).tolist(),
        # A sample may catch a redraw half done, so a leak shows best in the lowest ones.
        "quarters": {
            name: (np.min if name.endswith("_mb") else np.median)(
                np.reshape(values, (4, -1)), axis=1
            ).tolist()
            for name, values in series.items()
        },
    }


def verdicts(figures):
    # The first quarter fills the buffers.
    growth = {name: values[3] - values[1] for name, values in figures["quarters"].items()}
    return {
        f"opens within {MAX_OPENING_S} s": max(figures["map_s"]) <= MAX_OPENING_S,
        f"19 keys in 20 show within {MAX_RESPONSE_S} s": figures["response_s"][1] <= MAX_RESPONSE_S,
        "the list keeps up": growth["behind_s"] < 1,
        f"page and server grow by under {MAX_GROWTH_MB} MB": (
            max(growth["heap_mb"], growth["console_mb"]) < MAX_GROWTH_MB
        ),
    }


def show(figures):
    print("{stored:,} stored results, then {rate:.0f} a second for {seconds} s".format(**figures))
    for part in "list", "map":
        print(f"the {part} shows after", *(f"{time_s:.2f}" for time_s in figures[f"{part}_s"]), "s")
    print(
        "a key shows after {:.3f} s (median), {:.3f} s (95%), {:.3f} s (worst)".format(
            *figures["response_s"]
        )
    )
    print("\neach quarter's lowest megabytes, and medians of the rest:")
    for name, values in figures["quarters"].items():
        print(f"{name:<12}", *(f"{value:9.1f}" for value in values))
    for claim, holds in verdicts(figures).items():
        print("yes" if holds else "NO ", claim)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--rate", type=int, default=200)
    parser.add_argument("--openings", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if not has_chromium():
        sys.exit("this needs chromium and chromedriver on PATH")
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings(data_dir=Path(folder))
        with LocalStack(settings) as stack:
            stack.start("kafka", "ingest", "history", "console")
            figures = run(stack, settings, arguments)
    if arguments.json:
        print(json.dumps(figures))
    else:
        show(figures)
    sys.exit(not all(verdicts(figures).values()))


if __name__ == "__main__":
    main()
