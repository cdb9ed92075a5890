"""The peak memory of `bandwatch train` on two generated files in the RadioML 2018 layout.

python -m benchmarks.training_memory [ROWS]    # rows for each class and SNR in the smaller file
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

CLASSES, SNRS_DB = 24, (0, 10)
# Each thread has a heap of its own, which makes the peak vary from run to run.
_STEADY = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
# A child's peak starts at the size of the process that forked it, so a small one does the forking.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Megabytes(NamedTuple):
    file: float
    memory: float


def write_2018_layout(path: Path, rows_per_group: int, length: int = 1024) -> None:
    rng = np.random.default_rng(0)
    per_class = len(SNRS_DB) * rows_per_group
    with h5py.File(path, "w") as file:
        frames = file.create_dataset("X", (CLASSES * per_class, length, 2), np.float32)
        for start in range(0, len(frames), per_class):
            shape = (per_class, length, 2)
            frames[start : start + per_class] = rng.standard_normal(shape, np.float32)
        file["Y"] = np.eye(CLASSES, dtype=np.int64).repeat(per_class, axis=0)
        file["Z"] = np.tile(np.repeat(SNRS_DB, rows_per_group), CLASSES)[:, None]


def peak_megabytes(folder: Path, rows_per_group: int) -> Megabytes:
    path = folder / f"{rows_per_group}.hdf5"
    write_2018_layout(path, rows_per_group)
    train = [sys.executable, "-m", "bandwatch", "train", "--arch", "compact", "--epochs", "1"]
    train += ["--batch-size", "32", "--data", str(path), "--out", str(path.with_suffix(""))]
    printed = subprocess.check_output(
        [sys.executable, "-c", _MEASURE, *train], env=os.environ | _STEADY
    )
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return Megabytes(path.stat().st_size / 1e6, int(printed.split()[-1]) * unit_bytes / 1e6)


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 256
    with tempfile.TemporaryDirectory() as folder:
        for rows_per_group in rows, 10 * rows:
            file, memory = peak_megabytes(Path(folder), rows_per_group)
            print(f"file {file:.0f} MB, peak memory {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
