"""Cuts the power of a stack under load, and checks that all it acknowledged holds. It needs root.

    python -m benchmarks.power_cuts [--cuts 20] [--seed 0]

The data folder is an ext4 image on a loop mount. At a random moment every process is frozen, a
random part of the files is flushed, and the image is copied as it stands, without what is only in
the page cache. The stack then starts from the copy. One cut in four comes during that start.

Three live sensors and a replay at ten times real time send blocks throughout, and an operator
labels results, makes and revokes tokens, and promotes models. A disk that lies about its own cache,
or tears a sector, is not modelled.
"""

import argparse
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bandwatch.client import list_results, service_status
from bandwatch.client.config import SERVICES, split_address
from bandwatch.client.tokens import issue_config, list_tokens, revoke_token
from bandwatch.client.training import add_model, list_labels, training
from bandwatch.models.bundle import bundle_files, new_bundle
from bandwatch.models.model import Model
from bandwatch.models.store import choose_bundles
from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import training_pb2 as pb
from bandwatch.v1.access_pb2 import Role
from benchmarks.fault_rig import Link, Sensor, check_results, tell
from tests.pipeline.helpers import new_name

USUAL_CUTS = 20
IMAGE_BYTES = 4 * 2**30  # sparse
SPEEDS = None, None, None, 10  # of the sensors; None is live
# Which files reach the disk before the cut, by a random number from 0 to 1 and their path.
FLUSHES = {
    "no file": lambda _chance, _path: False,
    "a third of the files": lambda chance, _path: chance < 1 / 3,
    "two thirds of the files": lambda chance, _path: chance < 2 / 3,
    "the offsets and history": lambda _chance, path: "offset" in path or "history" in path,
}


def obstacle():
    """Why this machine cannot make power cuts, or ""."""
    if os.geteuid() or not (shutil.which("mkfs.ext4") and Path("/dev/loop-control").exists()):
        return "they need root, mkfs.ext4 and loop devices"
    return ""


class Disk:
    def __init__(self, scratch):
        self._image, self._copy, self.root = (scratch / name for name in ("image", "copy", "disk"))
        self.root.mkdir()
        with self._image.open("wb") as image:
            image.truncate(IMAGE_BYTES)
        # All of it now: a kernel thread that did so later would be writing during the copies.
        options = "lazy_itable_init=0,lazy_journal_init=0"
        subprocess.run(["mkfs.ext4", "-q", "-E", options, self._image], check=True)

    @contextmanager
    def mounted(self):
        """As it was at the last `cut`."""
        if self._copy.exists():
            self._copy.replace(self._image)
        subprocess.run(["mount", "-o", "loop", self._image, self.root], check=True)
        try:
            yield
        finally:
            subprocess.run(["umount", "--lazy", self.root], check=True)

    def cut(self, is_flushed):
        """Nothing may be writing."""
        for path in sorted(self.root.rglob("*")):
            with suppress(FileNotFoundError):
                if path.is_file() and is_flushed(str(path.relative_to(self.root))):
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
        written_ns = None
        while written_ns != (written_ns := self._image.stat().st_mtime_ns):  # as of one instant
            time.sleep(0.05)  # longer than a tick of that clock
            subprocess.run(["cp", "--sparse=always", self._image, self._copy], check=True)


class Operator:
    """Makes changes one after another, and remembers which were acknowledged."""

    def __init__(self):
        self.labels, self.tokens, self.revoked, self.promotions = {}, set(), set(), 0
        self._sweep_model = choose_bundles(())["psd"]  # the sensors' results do not depend on it
        self._may_be_live = {self._sweep_model.id}
        self._query, self._unlabelled = api.Query(), []

    @contextmanager
    def at_work(self, config):
        is_over, failures = threading.Event(), []

        def work():
            for change in itertools.cycle([self._label, self._enrol, self._revoke, self._promote]):
                try:
                    change(config)
                except Exception as error:
                    failures.append(error)
                    return
                if is_over.wait(0.05):
                    return

        (worker := threading.Thread(target=work, daemon=True)).start()
        try:
            yield failures
        finally:
            is_over.set()
            worker.join()

    def _label(self, config):
        while not self._unlabelled:
            self._unlabelled = next(list_results(config, self._query))
        result_id, name = self._unlabelled.pop().emission.id, f"device {len(self.labels) % 5}"
        with training(config) as train:
            train.LabelResults(pb.LabelResultsRequest(result_ids=[result_id], name=name))
        self.labels[result_id] = name

    def _enrol(self, config):
        self.tokens.add(issue_config(config, new_name(), Role.SENSOR, None, False).sensor)

    def _revoke(self, config):
        name = issue_config(config, new_name(), Role.SENSOR, None, False).sensor
        revoke_token(config, name)
        self.revoked.add(name)

    def _promote(self, config):
        manifest = replace(self._sweep_model.manifest, name=new_name())
        model_id = add_model(
            config, bundle_files(new_bundle(manifest, self._sweep_model.graphs))
        ).id
        self._may_be_live.add(model_id)  # if the cut comes before the answer, either may be
        with training(config) as train:
            train.Promote(pb.PromoteRequest(model=model_id))
        self._may_be_live = {model_id}
        self.promotions += 1

    def check(self, config):
        labels = {one.emission.id: one.name for one in list_labels(config, pb.LabelSelection())}
        assert self.labels.items() <= labels.items(), "a label is lost"
        is_revoked = {one.name: one.HasField("revoked_unix_ns") for one in list_tokens(config)}
        assert all(is_revoked.get(name) for name in self.revoked), "a revocation is lost"
        assert all(is_revoked.get(name) is False for name in self.tokens), "a token is lost"
        for service in "preprocess", "classify", "train":
            status = service_status(config, service)
            assert status.models["psd"] in self._may_be_live, f"a promotion is lost: {status}"


def cut_power(stack, disk, rng):
    """Return which files were flushed."""
    children, flushed = list(stack.children.values()), rng.choice(sorted(FLUSHES))
    for child in children:
        child.send_signal(signal.SIGSTOP)
    try:
        disk.cut(lambda path: FLUSHES[flushed](rng.random(), path))
    finally:
        for child in children:
            child.send_signal(signal.SIGKILL)
    return flushed


def run(cuts, seed, tell=lambda _news: None):
    """Raise if anything is lost. Return how much was checked."""
    rng, operator, link, sensors = random.Random(seed), Operator(), None, []
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="bandwatch-power-")))
        disk = Disk(scratch)
        settings = load_settings(data_dir=disk.root / "data", partitions=2, refit_interval_s=0)
        for number in range(1, cuts + 2):
            with disk.mounted(), LocalStack(settings, is_secure=True) as stack:
                ingest = split_address(stack.config.address("ingest"))
                link = link or held.enter_context(closing(Link(ingest)))
                link.target = ingest
                if number % 4 == 0 and number <= cuts:
                    stack.start("kafka", *SERVICES, "prometheus", wait=False)
                    time.sleep(rng.uniform(1, 10))
                    tell(f"cut {number}, at the start, with {cut_power(stack, disk, rng)} flushed")
                    continue
                stack.start_all()
                assert "prometheus" in stack.children, "Prometheus did not start"
                operator.check(stack.config)
                sensors = sensors or [
                    held.enter_context(closing(Sensor(stack, link, scratch, 30 + n, speed)))
                    for n, speed in enumerate(SPEEDS)
                ]
                if number > cuts:
                    blocks = check_results(stack, sensors, Model(choose_bundles(())["iq"]))
                    break
                with operator.at_work(stack.config) as failures:
                    time.sleep(rng.uniform(2, 8))
                    assert not failures, failures
                    tell(f"cut {number}, with {cut_power(stack, disk, rng)} flushed")
    return {
        "cuts": cuts,
        "blocks": blocks,
        "labels": len(operator.labels),
        "tokens": len(operator.tokens),
        "revocations": len(operator.revoked),
        "promotions": operator.promotions,
    }


def summary(figures):
    return (
        "{cuts} power cuts: all {blocks} blocks have their results, once each, and nothing is lost "
        "of {labels} labels, {tokens} tokens, {revocations} revocations and {promotions} promotions"
    ).format(**figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cuts", type=int, default=USUAL_CUTS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if cause := obstacle():
        sys.exit(f"no power cuts can be made: {cause}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the disk is unmounted
    print(summary(run(options.cuts, options.seed, tell)))


if __name__ == "__main__":
    main()
