"""Breaks a running stack in every way we know, while live sensors stream through it.

    python -m benchmarks.faults [--faults 100] [--seed 0] [--sensors 3] [--short] [--only RE]
                                [--power-cuts 20]

The stack has TLS, tokens and two workers a stream. The sensors are `bandwatch sensor -`, with their
spools, behind a link that can be cut. Each of their blocks holds one burst.

Two times are taken from the end of each cause. The stack has recovered once every service is
healthy, ingest has taken new blocks, and every partition's reader has committed again. It has
caught up once history has the results of every block up to 1.5 s past that end, backlog and all. A
killed service's start is part of its recovery, but the broker's own start is part of the cause.

The full run ends with the power cuts of `benchmarks.power_cuts`, which need root.

It exits with 1 if a result is missing, doubled or wrong, a stall is not reported, or a recovery
takes more than 15 s.
"""

import argparse
import itertools
import json
import math
import operator
import os
import random
import re
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from bandwatch.blocks import MAX_BLOCK_SAMPLES, IqBlock, Stream
from bandwatch.client import ServiceError, list_results
from bandwatch.client.channel import connect
from bandwatch.client.config import GRPC_SERVICES, SERVICES, split_address
from bandwatch.messaging.cluster import BrokerError
from bandwatch.messaging.topics import FEATURES, IQ, RESULTS, least_budget_bytes
from bandwatch.models.model import Model
from bandwatch.models.store import choose_bundles
from bandwatch.sensor.uplink import Uplink
from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack
from bandwatch.v1.sensors_pb2 import SensorReport
from bandwatch.v1.sensors_pb2_grpc import SensorsStub
from benchmarks import power_cuts
from benchmarks.fault_rig import BLOCK_S, Link, Sensor, check_results, tell
from tests.pipeline.helpers import new_name, wait_until

MAX_RECOVERY_S = 15
PARTITIONS = 2
STREAMS = ("preprocess", "classify")
PROOF_S = 1.5  # enough blocks that some pass through every partition


class FaultRun:
    """Each fault is a method that returns as its cause ends."""

    def __init__(self, stack, cluster, held, sensor_count, is_short):
        self.stack, self.cluster, self.is_short = stack, cluster, is_short
        self.second_workers = [f"{stream}-2" for stream in STREAMS]
        held.callback(self._stop_further_workers)
        stack.start(*self.second_workers)
        self.link = held.enter_context(closing(Link(split_address(stack.config.address("ingest")))))
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="bandwatch-sensors-")))
        self.sensors = [
            held.enter_context(closing(Sensor(stack, self.link, folder, 30 + n)))
            for n in range(sensor_count)
        ]
        self.pool = held.enter_context(ThreadPoolExecutor(16))
        self.noticed_s = []  # how long each service took to report the current fault's stall
        self.afterwards = []  # what restores the stack once it has recovered
        self.wait_for_recovery()

    def _stop_further_workers(self):
        for name in [name for name in self.stack.children if "-" in name]:
            self.stack.stop(name)

    def faults(self):
        """By name. The short run has one of each kind."""
        faults = {f"kill {name}": partial(self.kill, name) for name in SERVICES}
        faults |= {
            "keep the broker down": partial(self.take_broker_down, 0 if self.is_short else 60),
            "cut the link": partial(self.break_link, self.link.cut, 2 if self.is_short else 8),
            "fill the byte budget": self.fill_budget,
            "add a preprocess worker": partial(self.add, "preprocess-3"),
            "remove a classify worker": partial(self.remove, "classify-2"),
            "lose a preprocess worker": partial(self.remove, "preprocess-2", signal.SIGKILL),
        }
        if self.is_short:
            return faults
        return faults | {
            "kill the broker": self.kill_broker,
            "freeze the broker": partial(self.freeze, "kafka", 15),
            "silence the link": partial(self.break_link, self.link.silence, 35),
            "add a classify worker": partial(self.add, "classify-3"),
            "remove a preprocess worker": partial(self.remove, "preprocess-2"),
            "lose a classify worker": partial(self.remove, "classify-2", signal.SIGKILL),
            **{f"freeze a {name} worker": partial(self.freeze, name, 10) for name in STREAMS},
        }

    def kill(self, name):
        self.stack.children[name].send_signal(signal.SIGKILL)

    def kill_broker(self):
        child = self.stack.children["kafka"]
        exits = child.exits
        self.kill("kafka")
        wait_until(lambda: child.exits > exits)
        self._wait_for_broker()

    def take_broker_down(self, seconds):
        ends_s = time.monotonic() + seconds
        self.kill("kafka")
        self.stack.stop("kafka")
        self._expect_unhealthy(self._on_kafka(), "Kafka", ends_s)
        self.stack.start("kafka")
        self._wait_for_broker()

    def freeze(self, name, seconds):
        ends_s = time.monotonic() + seconds
        self.stack.children[name].send_signal(signal.SIGSTOP)
        try:
            if name == "kafka":
                self._expect_unhealthy(self._on_kafka(), "Kafka", ends_s)
            time.sleep(max(0, ends_s - time.monotonic()))
        finally:
            self.stack.children[name].send_signal(signal.SIGCONT)

    def break_link(self, how, seconds):
        how()
        time.sleep(seconds)
        self.link.mend()

    def add(self, name):
        self.afterwards.append(partial(self.stack.stop, name))
        self.stack.start(name, wait=False)

    def remove(self, name, first_signal=None):
        self.afterwards.append(partial(self.stack.start, name))
        if first_signal:
            self.stack.children[name].send_signal(first_signal)
        self.stack.stop(name)

    def fill_budget(self):
        """With preprocess away, a further live sensor sends silence until ingest pushes back."""
        workers = ["preprocess", "preprocess-2"]
        list(self.pool.map(self.stack.stop, workers))
        stream = Stream(new_name(), "s", "cf32", 2.4e6)
        largest = IqBlock(stream, 0, bytes(8 * MAX_BLOCK_SAMPLES), 0, MAX_BLOCK_SAMPLES)
        budget_bytes, size_bytes = self.cluster.budget_bytes(IQ), len(largest.data)
        uplink = Uplink(self.stack.config)

        def report(**state):
            with connect(self.stack.config, "ingest") as channel:
                SensorsStub(channel).Report(SensorReport(name=stream.source, **state))

        def is_full():
            report(spool_limit_bytes=1)  # a recording would be held back for the live sensors
            return self.cluster.disk_bytes(IQ) > budget_bytes - size_bytes * 1.1

        sending = self.pool.submit(uplink.publish, [largest] * (budget_bytes // size_bytes + 2))
        self.afterwards += [sending.result, partial(report, is_finished=True)]
        try:
            wait_until(is_full)
            self._expect_unhealthy(["ingest"], "byte budget", time.monotonic() + 1)
            assert not sending.done(), "ingest did not push back"
            assert self.cluster.disk_bytes(IQ) <= budget_bytes
            assert self.cluster.waiting(IQ) >= uplink.acknowledged_blocks > 0
        finally:
            self.stack.start(*workers, wait=False)

    def _services(self):
        return [name for name in self.stack.children if name not in ("kafka", "prometheus")]

    def _on_kafka(self):
        return [name for name in self._services() if name.partition("-")[0] in GRPC_SERVICES]

    def _expect_unhealthy(self, names, cause, until_s):
        """Each must come to name the cause itself, and then stay unhealthy."""
        began_s = time.monotonic()

        def watch(name):
            wait_until(lambda: cause in self.stack.problem(name), 60)
            self.noticed_s.append(time.monotonic() - began_s)
            while time.monotonic() < until_s:
                assert self.stack.problem(name), f"{name} calls itself healthy while it is stalled"
                time.sleep(0.5)

        list(self.pool.map(watch, names))

    def _wait_for_broker(self):
        def answers():
            with suppress(BrokerError):
                return self.cluster.spans(IQ)

        wait_until(answers)

    def wait_for_recovery(self):
        """Return how long it took to recover, and to catch up."""
        began_s = time.monotonic()
        proof_blocks = round(PROOF_S / BLOCK_S)
        due = {sensor: set(range(sensor.written_blocks + proof_blocks)) for sensor in self.sensors}

        def has_results(sensor):
            assert sensor.process.poll() is None, sensor.log.read_text()
            with suppress(ServiceError):
                for page in list_results(self.stack.config, sensor.query):
                    sensor.indexed |= {int(result.emission.start_s / BLOCK_S) for result in page}
            return due[sensor] <= sensor.indexed

        def offsets():
            with suppress(BrokerError):  # a broker that was frozen takes a moment
                spans = [self.cluster.spans(topic).values() for topic in (IQ, FEATURES, RESULTS)]
                taken = sum(span.end for span in spans[0])
                return [taken, *(span.next for span in itertools.chain(*spans))]

        def have_all_moved():
            now = offsets()
            return now and all(map(operator.gt, now, before))

        while not (before := offsets()):
            time.sleep(0.1)
        wait_until(have_all_moved)
        wait_until(lambda: not any(map(self.stack.problem, self._services())))
        recovery_s = time.monotonic() - began_s
        for sensor in self.sensors:
            wait_until(partial(has_results, sensor), 600)
        return {"recovery_s": recovery_s, "caught_up_s": time.monotonic() - began_s}

    def run(self, count, seed, tell=lambda _outcome: None, only="", limit_s=math.inf):
        """Every fault once in a seeded order, and so on until `count`; by default, one round."""
        rng, outcomes, deadline_s = random.Random(seed), [], time.monotonic() + limit_s
        faults = {name: fault for name, fault in self.faults().items() if re.search(only, name)}
        rounds = (rng.sample(sorted(faults), len(faults)) for _ in itertools.count())
        for name in itertools.islice(itertools.chain.from_iterable(rounds), count or len(faults)):
            if time.monotonic() > deadline_s:
                break
            time.sleep(rng.uniform(0, BLOCK_S))
            exits = {child: child.exits for child in self.stack.children.values()}
            self.noticed_s, self.afterwards = [], []
            faults[name]()
            outcome = {"fault": name, **self.wait_for_recovery(), "load": os.getloadavg()[0]}
            outcome["noticed_s"] = max(self.noticed_s, default=None)
            outcome["other_restarts"] = [
                child.name
                for child in self.stack.children.values()
                if child.exits - exits.get(child, 0) > (name == f"kill {child.name}")
                and child.name != "kafka"
            ]
            outcomes.append(outcome)
            tell(outcome)
            for restore in self.afterwards:
                restore()
            if self.afterwards:
                self.wait_for_recovery()
        return outcomes


def summary(outcomes, blocks):
    by_fault = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome["fault"]):
        by_fault[outcome["fault"]].append(outcome)
    lines = [
        "| Fault | Times | Recovered (median, most) | Caught up | Unhealthy within |",
        "|---|---|---|---|---|",
    ]
    for name, rows in by_fault.items():
        cells = [name, str(len(rows))]
        for times_s in ([row[key] for row in rows] for key in ("recovery_s", "caught_up_s")):
            cells.append(f"{statistics.median(times_s):.1f}, {max(times_s):.1f} s")
        noticed_s = [row["noticed_s"] for row in rows if row["noticed_s"] is not None]
        cells.append(f"{max(noticed_s):.1f} s" if noticed_s else "")
        lines.append(f"| {' | '.join(cells)} |")
    loads = [outcome["load"] for outcome in outcomes]
    lines.append(f"Load average: {statistics.median(loads):.1f}, and {max(loads):.1f} at most")
    restarts = Counter(name for outcome in outcomes for name in outcome["other_restarts"])
    lines.append(f"Services that ended by themselves: {dict(restarts) or 'none'}")
    lines.append(f"{len(outcomes)} faults; all {blocks} blocks have their results, once each")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--faults", type=int, help="100, or with --short or --only one of each kind"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sensors", type=int, default=3)
    parser.add_argument("--short", action="store_true", help="fewer kinds, and brief outages")
    parser.add_argument(
        "--data-dir", type=Path, help="keeps the logs; by default, a scratch folder"
    )
    parser.add_argument("--only", default="", metavar="RE", help="the faults whose names match")
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no fault after this")
    parser.add_argument("--power-cuts", type=int, help="20, or with --short or --only none")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the sensors end too

    with ExitStack() as held:
        scratch = held.enter_context(tempfile.TemporaryDirectory(prefix="bandwatch-faults-"))
        settings = load_settings(
            data_dir=options.data_dir or scratch,
            partitions=PARTITIONS,
            kafka_budget=least_budget_bytes(PARTITIONS),
        )
        stack = held.enter_context(LocalStack(settings, tell, is_secure=True))
        stack.start_all()
        cluster = stack.connect_to_kafka()
        run = FaultRun(
            stack, held.enter_context(closing(cluster)), held, options.sensors, options.short
        )
        count = options.faults or (None if options.short or options.only else 100)
        outcomes = run.run(count, options.seed, tell, options.only, 60 * options.minutes)
        blocks = check_results(stack, run.sensors, Model(choose_bundles(settings.model)["iq"]))
    figures = {"blocks": blocks, "faults": outcomes}
    if not options.json:
        print(summary(outcomes, blocks), flush=True)
    if (cuts := options.power_cuts) is None:
        cuts = 0 if options.short or options.only else power_cuts.USUAL_CUTS
    if cuts and (obstacle := power_cuts.obstacle()):
        tell(f"no power cuts were made: {obstacle}")
    elif cuts:
        figures["power_cuts"] = power_cuts.run(cuts, options.seed, tell)
        if not options.json:
            print(power_cuts.summary(figures["power_cuts"]))
    if options.json:
        print(json.dumps(figures))
    if slow := [outcome for outcome in outcomes if outcome["recovery_s"] > MAX_RECOVERY_S]:
        sys.exit(f"{len(slow)} recoveries took more than {MAX_RECOVERY_S} s")


if __name__ == "__main__":
    main()
