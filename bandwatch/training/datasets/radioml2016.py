"""RadioML 2016.10a, 2016.10b and 2016.04C: a pickled dict from (class, SNR) to frames."""

from pathlib import Path

import numpy as np

from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.datasets.array_pickle import PickledArray, load_arrays
from bandwatch.training.datasets.ready_cut import as_frames, ready_cut_set, split_in_blocks


def read_radioml2016(path: Path) -> DataSet:
    loaded = load_arrays(path)
    wrong = DataSetError(f"{path.name} does not hold a dict from (class, SNR) to an array")
    if not isinstance(loaded, dict) or not loaded:
        raise wrong
    groups = {}
    for key, value in loaded.items():
        match key, value:
            case (str() | bytes() as name, int() | float() as snr_db), PickledArray(values=values):
                groups[name if isinstance(name, str) else name.decode("latin1"), snr_db] = values
            case _:
                raise wrong
    if sum(values.nbytes for values in groups.values()) > path.stat().st_size:
        raise DataSetError(f"{path.name} lists the same frames under several keys")
    keys = sorted(groups)
    parts = [as_frames(groups[key], f"{key} in {path.name}") for key in keys]
    if len(lengths := sorted({part.shape[2] for part in parts})) > 1:
        raise DataSetError(f"{path.name} mixes frames of {lengths[0]} and {lengths[1]} samples")
    names, levels_db = (
        np.repeat(column, list(map(len, parts))) for column in zip(*keys, strict=True)
    )
    labels, targets = np.unique(names, return_inverse=True)
    split = split_in_blocks(targets, levels_db)
    return ready_cut_set(
        path.name, labels.tolist(), np.concatenate(parts), targets, levels_db, split
    )
