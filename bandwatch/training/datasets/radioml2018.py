"""RadioML 2018.01A: 21 GB of HDF5, read a batch at a time."""

from pathlib import Path

import h5py
import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.datasets.ready_cut import (
    as_frames,
    frame_length_of,
    ready_cut_set,
    split_in_blocks,
)

# The order of the columns of Y. The classes.txt that comes with the file is wrong.
LABELS = (
    *("OOK", "4ASK", "8ASK", "BPSK", "QPSK", "8PSK", "16PSK", "32PSK"),
    *("16APSK", "32APSK", "64APSK", "128APSK", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM"),
    *("AM-SSB-WC", "AM-SSB-SC", "AM-DSB-WC", "AM-DSB-SC", "FM", "GMSK", "OQPSK"),
)
LABEL_ROWS_PER_READ = 2**12


class StoredFrames:
    def __init__(self, stored: h5py.Dataset, name: str) -> None:
        self._stored, self._name = stored, name
        self.shape = (len(stored), 1, frame_length_of(stored.shape, name))

    def __getitem__(self, rows: Array) -> Samples:
        is_run = rows[-1] - rows[0] == len(rows) - 1
        return as_frames(self._stored[slice(rows[0], rows[-1] + 1) if is_run else rows], self._name)


def read_radioml2018(path: Path) -> DataSet:
    file = h5py.File(path)  # stays open for as long as the frames are wanted
    for key in "XYZ":
        if not isinstance(file.get(key), h5py.Dataset):
            raise DataSetError(f"{path.name} has no {key}; RadioML 2018 has X, Y and Z")
    frames = StoredFrames(file["X"], f"X in {path.name}")
    count, one_hot, levels = frames.shape[0], file["Y"], file["Z"]
    if one_hot.shape != (count, len(LABELS)) or levels.shape not in ((count,), (count, 1)):
        raise DataSetError(
            f"Y and Z in {path.name} have shapes {one_hot.shape} and {levels.shape}, "
            f"not {count, len(LABELS)} and {count, 1}"
        )
    columns = np.empty(count, np.int8)
    for start in range(0, count, LABEL_ROWS_PER_READ):
        rows = slice(start, start + LABEL_ROWS_PER_READ)
        marks = one_hot[rows] != 0
        if (marks.sum(axis=1) != 1).any():
            raise DataSetError(f"Y in {path.name} does not mark exactly one class in every row")
        columns[rows] = marks.argmax(axis=1)
    present, targets = np.unique(columns, return_inverse=True)
    snr_db = levels[:].reshape(count).astype(np.float32)
    labels = [LABELS[column] for column in present]
    return ready_cut_set(
        path.name, labels, frames, targets, snr_db, split_in_blocks(targets, snr_db)
    )
