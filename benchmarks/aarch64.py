"""The base install on an emulated Raspberry Pi: does its sensor send what this machine's does?

    python -m benchmarks.aarch64 [--scenes 6]

It needs Debian's apt and qemu-user-static, but not root. Debian's arm64 Python and the base
install's aarch64 wheels are unpacked in the cache folder, once. The same samples then go through
`bandwatch sensor` on both, in each mode, to ingest's own handlers. It exits with 1 if blocks
differ, under 99.5 % of edge mode's top answers agree, or the DAE's kernel strays from ONNX Runtime.
Emulation says nothing about speed.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwatch.messaging.codec import result_from
from bandwatch.messaging.topics import PSD
from bandwatch.models.bundle import open_bundle
from bandwatch.models.model import Model
from bandwatch.models.probes import probe_frames
from bandwatch.simulation.receiver import to_cu8
from bandwatch.simulation.scenes import random_scene
from bandwatch.stack.tools import cache_dir
from benchmarks.models import LENGTHS, dae_of
from benchmarks.squelch import BURSTS_S, site
from tests.sensor.ingest import Ingest

PROJECT = Path(__file__).parents[1]
QEMU = "qemu-aarch64-static"
RATE_HZ = 250e3
# That of a Pi 4. Under emulation, libraries would otherwise read this machine's.
CPU = "cortex-a72"
CPU_INFO = (
    "processor\t: {}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
    "CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"
)
PREDICT = """
import json, sys
import numpy as np
from bandwatch.models.model import Model
from benchmarks.models import dae_of
model = Model(dae_of(int(sys.argv[1])))
frames = np.frombuffer(sys.stdin.buffer.read(), np.complex64).reshape(-1, model.frame_length)
print(json.dumps([model.runtime, model.predict(frames).tolist()]))
"""


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, **options)
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


def unpack_python(root):
    """With an apt state of its own, so that this machine's is left alone."""
    with tempfile.TemporaryDirectory() as scratch:
        for folder in "lists/partial", "archives/partial":
            Path(scratch, folder).mkdir(parents=True)
        Path(scratch, "status").touch()
        settings = {"APT::Architecture": "arm64", "APT::Architectures": "arm64"}
        settings |= {"Dir::State": scratch, "Dir::Cache": scratch, "APT::Sandbox::User": "root"}
        settings |= {"Dir::State::status": f"{scratch}/status", "Debug::NoLocking": "1"}
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        run(*apt, "update")
        run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
        for package in Path(scratch, "archives").glob("*.deb"):
            run("dpkg-deb", "--extract", package, root)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    compileall.compile_dir(root / "usr" / "lib", quiet=2)
    (root / "proc").mkdir()
    (root / "proc" / "cpuinfo").write_text("".join(map(CPU_INFO.format, range(os.cpu_count()))))


def arm_python():
    """The command and environment that run the project on the base install's libraries alone."""
    root = cache_dir() / "aarch64" / "root"
    if not (root / "proc" / "cpuinfo").exists():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        unpack_python(root)
    python, libraries = (root / "usr" / "bin" / "python3").resolve(), root / "site-packages"
    run(
        *(sys.executable, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode"),
        *("--python", sys.executable, "--python-version", python.name.removeprefix("python")),
        *("--python-platform", "aarch64-manylinux_2_28", "--only-binary", ":all:"),
        *("-r", PROJECT / "pyproject.toml", "-c", PROJECT / "constraints.txt"),
        *("--target", libraries),
    )
    environment = {"PYTHONHOME": f"{root}/usr", "PYTHONPATH": f"{libraries}:{PROJECT}"}
    environment["NUMBA_CACHE_DIR"] = f"{root}/numba"
    return [QEMU, "-cpu", CPU, "-L", root, python], environment


def sent_by(python, environment, data, arguments, model):
    with Ingest() as ingest, tempfile.TemporaryDirectory() as folder:
        ingest.live["iq"] = replace(open_bundle(model), id="fetched-0")  # not the shipped one's id
        ingest.start()
        Path(folder, "pi.toml").write_text(ingest.config.to_toml())
        places = {"BANDWATCH_CONFIG": f"{folder}/pi.toml", "BANDWATCH_DATA_DIR": folder}
        options = "--id", "pi", "--rate", RATE_HZ, "--center", "433.92M", *arguments
        run(
            *(*python, "-m", "bandwatch", "sensor", "-", *options),
            input=data,
            env=places | environment,
        )
        assert ingest.roster.spectra("pi", 0).spectra, "it reported no spectrum"
        return ingest


def compare_blocks(here, there):
    ours, theirs = ([(b.first_sample, b.data) for b in side.blocks()] for side in (here, there))
    return bool(ours) and ours == theirs, f"{len(ours)} and {len(theirs)} blocks"


def compare_spectra(here, there):
    ours, theirs = (side.blocks(PSD)[0].levels_db() for side in (here, there))
    worst_db = np.abs(ours - theirs).max()
    return worst_db < 0.01, f"{ours.size} levels, within {worst_db:.1g} dB"


def compare_results(here, there):
    ours, theirs = (list(map(result_from, side.results())) for side in (here, there))
    pairs = list(zip(ours, theirs, strict=False))
    agreed = sum(
        (a.label, a.model, a.emission.start_s) == (b.label, b.model, b.emission.start_s)
        and abs(a.emission.offset_hz - b.emission.offset_hz) < 1
        for a, b in pairs
    )
    worst = max(abs(a.confidence - b.confidence) for a, b in pairs)
    count = max(len(ours), len(theirs))
    return agreed >= 0.995 * count, f"{agreed} of {count} agree, confidence within {worst:.1g}"


def compare_kernel(python, environment, length):
    """The DAE's probabilities there, beside ONNX Runtime's here."""
    model = Model(dae_of(length), "onnxruntime")
    frames = probe_frames(model.manifest, 27)  # a group, and a few that fill no tile
    answer = run(*python, "-c", PREDICT, length, input=frames.tobytes(), env=environment)
    runtime, probabilities = json.loads(answer)
    worst = np.abs(model.predict(frames) - probabilities).max()
    return runtime.startswith("fused") and worst < 1e-4, f"{runtime}, within {worst:.1g}"


def report(what, is_same, detail):
    print(f"{what:<16}{'the same' if is_same else 'DIFFERENT':<11}{detail}", flush=True)
    return is_same


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scenes", type=int, default=6)
    options = parser.parse_args()
    if not (shutil.which(QEMU) and shutil.which("apt-get")):
        return "This needs Debian or a relative of it, with qemu-user-static installed."
    arm, rng = arm_python(), np.random.default_rng(0)
    scenes = (random_scene(rng, RATE_HZ, 2**16, signal_count=4) for _ in range(options.scenes))
    busy = b"".join(to_cu8(scene.samples) for scene in scenes)
    quiet, _ = site(0, RATE_HZ, 2, BURSTS_S["10-50 ms"])
    are_same = [report(f"dae at {n}", *compare_kernel(*arm, n)) for n in LENGTHS]
    for data, arguments, model, compare in (
        (busy, [], "compact", compare_blocks),
        (quiet, ["--squelch"], "compact", compare_blocks),
        (busy, ["--psd"], "compact", compare_spectra),
        (busy, ["--edge"], "compact", compare_results),
        (busy, ["--edge"], "dae", compare_results),
    ):
        sides = [sent_by(*side, data, arguments, model) for side in (([sys.executable], {}), arm)]
        mode = " ".join([*arguments, *[model] * ("--edge" in arguments)]) or "IQ"
        are_same.append(report(mode, *compare(*sides)))
    return int(not all(are_same))


if __name__ == "__main__":
    sys.exit(main())
