"""Names for the array types that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Samples = NDArray[np.complex64]
Floats = NDArray[np.float32]
Array = NDArray[Any]

CACHE_LINE_BYTES = 64


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = np.array(shape).prod()  # as Numba can compile it
    spare = np.empty(size + CACHE_LINE_BYTES, dtype)
    first = -np.intp(spare.ctypes.data) % CACHE_LINE_BYTES // spare.itemsize
    return spare[first : first + size].reshape(shape)
