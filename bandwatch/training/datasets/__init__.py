"""Data sets, read as they are distributed."""

import zlib
from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile

from bandwatch.dsp.framing import Framing
from bandwatch.recordings.sigmf_files import ARCHIVE_SUFFIXES, META_SUFFIX
from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.datasets import sweeps
from bandwatch.training.datasets.annotated import read_annotated
from bandwatch.training.datasets.duplicates import without_duplicates
from bandwatch.training.datasets.emissions import emission_set, simulate
from bandwatch.training.datasets.npz import read_npz
from bandwatch.training.datasets.radioml2016 import read_radioml2016
from bandwatch.training.datasets.rf1024 import read_rf1024

SIMULATOR = "simulator"
_KINDS = "a RadioML pickle or HDF5 file, an .npz, RF1024, annotated SigMF or Electrosense bands"


def open_dataset(
    source: str, framing: Framing, *, examples: int = 20_000, seed: int = 0, workers: int = 1
) -> DataSet:
    """Open a file or folder, or run a simulator. Ready-cut sets ignore all but `source`."""
    if source == sweeps.SWEEP_SIMULATOR:
        return sweeps.simulated_sweep_set(framing.frame_length, examples, seed, workers)
    if source == SIMULATOR:
        return emission_set(SIMULATOR, simulate(examples, framing, seed, workers), framing)
    path = Path(source)
    if not path.exists():
        raise DataSetError(f"{source} is no file or folder, nor `{SIMULATOR}`")
    try:
        data = _read_folder(path, framing) if path.is_dir() else _read_file(path, framing)
        return without_duplicates(data)
    except (
        OSError,
        ValueError,
        TypeError,
        OverflowError,
        EOFError,
        BadZipFile,
        zlib.error,
    ) as error:
        cause = " ".join(str(error).split())
        raise DataSetError(f"{source} cannot be read as a data set: {cause}") from error


def _read_file(path: Path, framing: Framing) -> DataSet:
    if _is_sigmf(path):
        return read_annotated(path.name, [path], framing)
    if reader := _reader_of(path):
        return reader(path)
    raise DataSetError(f"{path} is not {_KINDS}; if it is an archive, unpack it")


def _read_folder(folder: Path, framing: Framing) -> DataSet:
    if sweeps.is_electrosense(folder):
        return sweeps.read_electrosense(folder)
    # Hidden files are not data: macOS leaves a `._` twin beside each file that it copies.
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    if sigmf := list(filter(_is_sigmf, files)):
        return read_annotated(folder.resolve().name, sigmf, framing)
    sets = list(filter(_reader_of, files))
    if not sets:
        raise DataSetError(f"{folder} does not hold {_KINDS}")
    if len(sets) > 1:
        raise DataSetError(f"{folder} holds several data sets; name one, such as {sets[0]}")
    return _read_file(sets[0], framing)


def _is_sigmf(path: Path) -> bool:
    return path.name.lower().endswith((META_SUFFIX, *ARCHIVE_SUFFIXES))


def _reader_of(path: Path) -> Callable[[Path], DataSet] | None:
    match path.suffix.lower():
        case ".npz":
            return read_npz
        case ".pkl" | ".pickle" | ".dat":  # 2016.10b comes as .dat
            return read_radioml2016
        case ".hdf5" | ".h5":
            from bandwatch.training.datasets.radioml2018 import read_radioml2018  # needs h5py

            return read_radioml2018
        case ".mat" if path.name == "trainData.mat":
            return lambda path: read_rf1024(path.parent)
    return None
