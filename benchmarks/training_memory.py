"""The peak memory of `bandwatch train` on two generated files in the RadioML 2018 layout.

python -m benchmarks.training_memory [ROWS]    # rows for each class and SNR in the smaller file
"""

import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from benchmarks.command import cost_of

CLASSES, SNRS_DB = 24, (0, 10)
# Each thread has a heap of its own, which makes the peak vary from run to run.
_STEADY = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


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


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with tempfile.TemporaryDirectory() as folder:
        for rows_per_group in rows, 10 * rows:
            path = Path(folder, f"{rows_per_group}.hdf5")
            write_2018_layout(path, rows_per_group)
            train = "train", "--arch", "compact", "--epochs", 1, "--batch-size", 32
            cost = cost_of(*train, "--data", path, "--out", path.with_suffix(""), **_STEADY)
            print(f"a file of {path.stat().st_size / 1e6:.0f} MB: {cost}", flush=True)


if __name__ == "__main__":
    main()
