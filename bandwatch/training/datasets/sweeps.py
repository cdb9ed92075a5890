"""Power spectra: the sweep simulator's, and the labelled bands that Electrosense publishes."""

import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.framing import Framing
from bandwatch.results import UNKNOWN
from bandwatch.sweeps.layout import CELL_COUNT, FULL_LENGTH, PAPER_LENGTH, arrange, own_bins
from bandwatch.training.augmentation import mirror_cells
from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.datasets.emissions import SCENES_PER_HELD_OUT
from bandwatch.training.datasets.ready_cut import Split, split_in_blocks

SWEEP_SIMULATOR = "sweep-simulator"
ELECTROSENSE_FILES = "SpectrumBands_*.npy"
MIN_SENSORS_TO_HOLD_OUT = 8
_TECHNOLOGY = re.compile(r"SpectrumBands_[\d.]+_[\d.]+_([a-z-]+)_", re.IGNORECASE)
_ELECTROSENSE_LABELS = {"FM": "WFM", "DVBT": "DVB", "DVB-T": "DVB", "UNKN": UNKNOWN}


def simulated_sweep_set(frame_length: int, examples: int, seed: int, workers: int) -> DataSet:
    from bandwatch.sweeps.simulation.examples import LABELS, simulate_sweep_examples

    made = simulate_sweep_examples(examples, seed, workers)
    length = FULL_LENGTH if frame_length == FULL_LENGTH else CELL_COUNT
    frames, measures = arrange(made.cells, made.measures, length)
    turn = made.scene % SCENES_PER_HELD_OUT
    split = np.flatnonzero(turn > 1), np.flatnonzero(turn == 0), np.flatnonzero(turn == 1)
    data = _psd_set(SWEEP_SIMULATOR, LABELS, frames, made.labels, made.snr_db, split, measures)
    return replace(data, augmentations=(mirror_cells,))


def is_electrosense(folder: Path) -> bool:
    return folder.is_dir() and any(folder.rglob(ELECTROSENSE_FILES))


def read_electrosense(folder: Path) -> DataSet:
    """Each sweep of each file is an example, padded with zeros to the paper's length.

    Whole sensors are held out where there are enough, since one sensor's sweeps are near-copies.
    """
    frames: list[Floats] = []
    names, sensors = [], []
    for path in sorted(folder.rglob(ELECTROSENSE_FILES)):
        if not (match := _TECHNOLOGY.match(path.name)):
            raise DataSetError(f"{path} is not named like SpectrumBands_88_108_fm_Esp_88_108.npy")
        label = _ELECTROSENSE_LABELS.get(match[1].upper(), match[1].upper())
        for sweep in _read_sweeps(path):
            if (seen := np.flatnonzero(np.isfinite(sweep))).size:
                filled = np.interp(np.arange(sweep.size), seen, sweep[seen]).astype(np.float32)
                frames.append(own_bins(filled, PAPER_LENGTH))
                names.append(label)
                sensors.append(zlib.crc32(bytes(path.relative_to(folder).parent.parent)))
    if not frames:
        raise DataSetError(f"the files in {folder} hold no sweeps")
    labels, targets = np.unique(names, return_inverse=True)
    distinct, sensor = np.unique(sensors, return_inverse=True)
    split = split_in_blocks(targets, np.zeros(len(targets)))
    if len(distinct) >= MIN_SENSORS_TO_HOLD_OUT:
        turn = sensor % MIN_SENSORS_TO_HOLD_OUT
        split = np.flatnonzero(turn > 1), np.flatnonzero(turn == 0), np.flatnonzero(turn == 1)
    snr_db = np.full(len(targets), np.nan, np.float32)
    return _psd_set(folder.name, tuple(labels.tolist()), np.stack(frames), targets, snr_db, split)


def _read_sweeps(path: Path) -> Array:
    try:
        sweeps: Array = np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise DataSetError(f"{path} is not a NumPy array: {error}") from None
    if sweeps.ndim != 2 or sweeps.dtype.kind not in "fiu":
        raise DataSetError(f"{path} holds {sweeps.dtype} {sweeps.shape}, not real (sweeps, bins)")
    return sweeps


def _psd_set(
    name: str,
    labels: tuple[str, ...],
    frames: Floats,
    targets: Array,
    snr_db: Floats,
    split: Split,
    measures: Floats | None = None,
) -> DataSet:
    framing = Framing(frames.shape[1], 1.0, ((1, 1),))
    one_frame = np.ascontiguousarray(frames[:, None])
    return DataSet(
        name, labels, labels, framing, one_frame, targets, snr_db, *split, measures, (), "psd"
    )
