"""FFTs along the last axis, by NumPy: importing SciPy's would add half to the start-up time.

Each divides by its length, because NumPy runs an unscaled one in double precision.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from bandwatch.arrays import Array

fft: Callable[..., Array] = partial(np.fft.fft, norm="forward")
rfft: Callable[..., Array] = partial(np.fft.rfft, norm="forward")
ifft: Callable[..., Array] = partial(np.fft.ifft, norm="backward")


def even_fast_length(least: int) -> int:
    """The next even length that has no prime factor above 11."""
    lengths = _fast_lengths(1 << least.bit_length())
    return lengths[bisect_left(lengths, least)]


@cache
def _fast_lengths(longest: int) -> list[int]:
    lengths = [2]
    for prime in (2, 3, 5, 7, 11):
        for length in lengths:  # visits those that it appends too
            if length * prime <= longest:
                lengths.append(length * prime)
    return sorted(lengths)
