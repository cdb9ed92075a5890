"""Read a pickle of plain values and numeric arrays, and refuse any other.

Not even NumPy's own constructors are handed to the file, since they can be made to forge objects:
stand-ins collect the shape, type and bytes.
"""

import pickle
import re
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bandwatch.arrays import Array
from bandwatch.training.dataset import DataSetError


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch("[fiu][1248]", code):
            raise pickle.UnpicklingError(f"it holds an array of {code!r:.20}, not of real numbers")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code


class PickledArray:
    values: Array

    def __init__(self, *_: object) -> None:
        """NumPy pickles an empty array first, and then its state."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        self.values = _values(data, dtype).reshape(shape, order="F" if is_fortran else "C")


def _values(data: str | bytes, dtype: _Dtype) -> Array:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.code)


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> PickledArray:
    array = PickledArray()
    array.__setstate__((1, shape, dtype, order == "F", data))
    return array


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": PickledArray,
    "numpy.core.multiarray._reconstruct": PickledArray,
    "numpy.core.multiarray.scalar": lambda dtype, data: _values(data, dtype).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _: text,
}


class _Unpickler(pickle._Unpickler):
    """In Python, because the C one fills as much memory as an index in the file asks for."""

    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]  # for the same reason
    }

    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if wanted not in _STAND_INS:
            raise pickle.UnpicklingError(f"it would run {wanted!r:.80}; only arrays are admitted")
        return _STAND_INS[wanted]


def load_arrays(path: Path) -> object:
    """Each array comes back as a `PickledArray`. Python 2's strings are read as Latin-1."""
    with path.open("rb") as file:
        try:
            return _Unpickler(file, encoding="latin1").load()
        except pickle.UnpicklingError as error:
            raise DataSetError(f"{path.name} is refused: {error}") from None
        except Exception as error:  # a damaged pickle can raise anything
            raise DataSetError(f"{path.name} is cut short, damaged or not a pickle") from error
