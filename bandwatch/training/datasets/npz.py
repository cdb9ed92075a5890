"""NumPy archives: RadioML frames as `X`, `mod`, `snr` and `row`, or saved emissions."""

from pathlib import Path

import numpy as np

from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.datasets.emissions import FIELDS, read_emissions
from bandwatch.training.datasets.ready_cut import as_frames, ready_cut_set, split_in_blocks


def read_npz(path: Path) -> DataSet:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        arrays = {key: np.asarray(values) for key, values in archive.items()}
    if missing := [
        key for key in (FIELDS if "frames" in arrays else ("X", "mod", "snr")) if key not in arrays
    ]:
        raise DataSetError(f"{path.name} has no array named {' or '.join(missing)}")
    if "frames" in arrays:
        return read_emissions(path.name, arrays)
    frames = as_frames(arrays["X"], f"X in {path.name}")
    columns = {"row": np.arange(len(frames))} | arrays
    for key in ("mod", "snr", "row"):
        if columns[key].shape != (len(frames),):
            raise DataSetError(
                f"{key} in {path.name} has shape {columns[key].shape}, for {len(frames)} frames"
            )
    labels, targets = np.unique(columns["mod"].astype(str), return_inverse=True)
    split = split_in_blocks(targets, columns["snr"], columns["row"])
    return ready_cut_set(path.name, labels.tolist(), frames, targets, columns["snr"], split)
