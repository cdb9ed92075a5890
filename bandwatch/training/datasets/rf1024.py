"""RF1024: six MATLAB files, already split. Its classes are numbered, and it gives no SNR."""

from pathlib import Path

import numpy as np

from bandwatch.arrays import Array
from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.datasets.ready_cut import as_frames, ready_cut_set


def read_rf1024(folder: Path) -> DataSet:
    parts, numbers = [], []
    for split in ("train", "val", "test"):
        data_path, label_path = folder / f"{split}Data.mat", folder / f"{split}Labels.mat"
        parts.append(as_frames(_variable(data_path, f"Packet{split.title()}Data"), data_path.name))
        numbers.append(_variable(label_path, f"{split.title()}Labels").ravel())
        if len(numbers[-1]) != len(parts[-1]):
            raise DataSetError(
                f"{label_path.name} has {len(numbers[-1])} labels for {len(parts[-1])} frames"
            )
    classes, targets = np.unique(np.concatenate(numbers).astype(float), return_inverse=True)
    train, validation, test = np.split(
        np.arange(len(targets)), np.cumsum([len(part) for part in parts[:2]])
    )
    return ready_cut_set(
        folder.resolve().name,
        [f"class-{number:g}" for number in classes],
        np.concatenate(parts),
        targets,
        np.full(len(targets), np.nan),
        (train, validation, test),
    )


def _variable(path: Path, name: str) -> Array:
    from scipy.io.matlab import MatReadError, loadmat  # slow to import

    with path.open("rb") as file:
        try:
            variables = loadmat(file, variable_names=[name])
        except (MatReadError, NotImplementedError) as error:
            raise DataSetError(f"{path.name} cannot be read: {error}") from None
    if name not in variables:
        raise DataSetError(f"{path.name} has no variable {name}")
    return np.asarray(variables[name])
