"""Has a release store one of everything, from simulated air, for later releases to open.

Run it in a checkout of that release, with that release and its `all` extra installed:

    PYTHONPATH=. python PATH/TO/store_samples.py PATH/TO/stored/VERSION.tar.xz

The keys and tokens in the archive are made here, and open nothing else.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np

from bandwatch import load_model
from bandwatch.client import service_status
from bandwatch.client.training import label_recording
from bandwatch.models.bundle import open_bundle
from bandwatch.sensor.spool import frames_in
from bandwatch.sensor.uplink import Uplink
from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack
from bandwatch.sweeps import band_plan
from bandwatch.v1 import training_pb2 as pb
from tests.labels.devices import DOORBELL, METER, TYRE
from tests.pipeline.helpers import bandwatch, json_lines, printed_results, wait_until
from tests.sweeps.logs import write_log

DEVICES = {"gas meter": METER, "tyre sensor": TYRE, "doorbell": DOORBELL}
PIPE = "sensor", "-", "--format", "cu8", "--rate", "250k", "--center", "433.92M"
PIPE += "--spool", "spool"


def train_a_bundle():
    recipe = "--examples", 600, "--epochs", 2, "--int8"
    bandwatch("train", "--arch", "dae", "--data", "simulator", *recipe, "--out", "mine")
    frames = np.random.default_rng(0).normal(size=(8, 256)).astype("f4").view("c8")
    np.savez("mine.npz", frames=frames, probabilities=load_model("mine").predict(frames))
    return open_bundle("mine").id


def hear(stack, sensor, device, numbers):
    for number in numbers:
        Uplink(stack.config).publish(device.blocks(number, sensor))


def label(stack, name, numbers):
    for number in numbers:
        label_recording(stack.config, pb.RecordingHeading(name=name), DEVICES[name].blocks(number))


def teach(stack, log):
    """A refit knows the meter and the tyre sensor. The doorbell is labelled after it."""
    config = stack.config_path
    hear(stack, "bench", TYRE, range(4))
    bandwatch("sensor", log, "--id", "sweeper", "--fast", config=config)
    ids = [line["id"] for line in printed_results(stack, "bench")]
    bandwatch("label", *ids, "--as", "tyre sensor", config=config)
    label(stack, "gas meter", range(6))
    withdrawn = json_lines("labels", "list", "--label", "gas meter", config=config)[-1]
    bandwatch("labels", "withdraw", withdrawn["emission"]["id"], config=config)
    station = printed_results(stack, "sweeper")[0]["id"]
    bandwatch("label", station, "--as", "local radio", config=config)
    verdicts = json_lines("models", "refit", "--kind", "iq", config=config)
    assert [verdict["outcome"] for verdict in verdicts] == ["promoted"], verdicts
    label(stack, "doorbell", range(4))


@contextmanager
def piped_sensor(name, *options):
    command = [sys.executable, "-m", "bandwatch", *PIPE, "--config", f"{name}.toml", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        yield process
        process.terminate()


def feed(process, numbers):
    process.stdin.write(b"".join(map(METER.samples, numbers)))


def leave_a_backlog(stack, log):
    """In each topic, by stopping its reader."""
    for number, (reader, topic) in enumerate(
        [("history", "results"), ("classify", "features"), ("preprocess", "iq")]
    ):
        stack.stop(reader)
        hear(stack, f"in-{topic}", METER, [20 + number])
        wait_until(lambda topic=topic: waiting(stack)[topic])
    bandwatch("sensor", log, "--id", "in-psd", "--fast", config=stack.config_path)
    return waiting(stack)


def waiting(stack):
    return {topic.name: topic.waiting for topic in service_status(stack.config, "ingest").topics}


def spool_through_an_outage(stack):
    """One sensor spools samples. Another spools results, and keeps the model that it fetched."""
    with piped_sensor("shed", "--edge") as shed:
        shed.stdin.write(np.random.default_rng(0).normal(127.5, 2, 2**16).astype("u1").tobytes())
        wait_until(lambda: list(Path("spool").glob("shed-*.models/iq/[!.]*/manifest.json")))
        stack.stop("ingest")
        feed(shed, range(30, 35))
        wait_until(lambda: spooled("shed"))
    with piped_sensor("roof") as roof:
        feed(roof, range(40, 45))
        wait_until(lambda: spooled("roof"))
    return {name: len(spooled(name)) for name in ("roof", "shed")}


def spooled(name):
    files = sorted(Path("spool").glob(f"{name}-*/*.spool"))
    return [record for file in files for _, record in frames_in(file.read_bytes())]


def store(scratch):
    facts = {"bundle": train_a_bundle(), "shipped": open_bundle("compact").id}
    shutil.copy(Path(band_plan.__file__).with_suffix(".toml"), "band_plan.toml")
    Path("air").mkdir()
    for name, device in DEVICES.items():
        Path("air", f"{name}_433.92M_250k.cu8").write_bytes(device.samples(99))
    log = write_log(scratch, 100, [("WFM", 101.1), ("WFM", 104.3)])
    with LocalStack(load_settings(data_dir=Path("data")), print, is_secure=True) as stack:
        stack.start_all()
        config = stack.config_path
        for name in "roof", "shed", "stolen":
            bandwatch("enrol", name, "--out", f"{name}.toml", config=config)
        bandwatch("tokens", "create", "guest", "--out", "guest.toml", config=config)
        bandwatch("tokens", "revoke", "stolen", config=config)
        bandwatch("models", "promote", "mine", config=config)
        bandwatch("models", "rollback", config=config)
        bandwatch("models", "promote", "dae-psd", config=config)
        teach(stack, log)
        for command in "results", "labels list", "models list", "models verdicts", "tokens list":
            facts[command] = json_lines(*command.split(), config=config)
        facts["waiting"] = leave_a_backlog(stack, log)
        facts["spooled"] = spool_through_an_outage(stack)
    Path("facts.json").write_text(json.dumps(facts, indent=1))
    for folder in "logs", "prometheus":  # they name this machine's folders
        shutil.rmtree(Path("data", folder))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(archive):
    archive, checkout = Path(archive).absolute(), Path.cwd()
    os.environ["PYTHONPATH"] = str(checkout)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "samples")).mkdir()
        with chdir(folder):
            store(Path(scratch))
        for file in filter(Path.is_file, folder.rglob("*")):
            for path in scratch, checkout, sys.prefix, Path.home():
                assert f"{path}/".encode() not in file.read_bytes(), f"{file} names {path}"
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
