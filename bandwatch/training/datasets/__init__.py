"""Data sets, read as they are distributed."""

from pathlib import Path

from bandwatch.dsp.framing import Framing
from bandwatch.training.dataset import DataSet
from bandwatch.training.datasets import sweeps
from bandwatch.training.datasets.npz import read_npz

SIMULATOR = "simulator"


def open_dataset(
    source: str, framing: Framing, *, examples: int = 20_000, seed: int = 0, workers: int = 1
) -> DataSet:
    """Open a file or folder, or run the simulator. Ready-cut sets ignore all but `source`."""
    if source == sweeps.SWEEP_SIMULATOR:
        return sweeps.simulated_sweep_set(framing.frame_length, examples, seed, workers)
    if sweeps.is_electrosense(Path(source)):
        return sweeps.read_electrosense(Path(source))
    if source == SIMULATOR:
        from bandwatch.training.datasets.emissions import emission_set, simulate

        return emission_set(SIMULATOR, simulate(examples, framing, seed, workers), framing)
    return read_npz(Path(source))
