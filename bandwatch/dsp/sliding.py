"""Windows that slide along a profile. `scipy.ndimage` has them, but is too slow to import."""

import numpy as np

from bandwatch.arrays import Array


def wrapped(values: Array, count: int) -> Array:
    """A circle of values, continued by `count` more. Half of those come first, rounded up."""
    return np.concatenate([values[len(values) - (count + 1) // 2 :], values, values[: count // 2]])


def sliding_means(values: Array, width: int) -> Array:
    """The mean of each whole window: (len(values) - width + 1,)."""
    return np.correlate(values, np.full(width, 1 / width, values.dtype))


def sliding_extremes(pick: np.ufunc, values: Array, width: int) -> Array:
    """The `np.minimum` or `np.maximum` of each whole window: (len(values) - width + 1,)."""
    covered = 1
    while step := min(covered, width - covered):
        values, covered = pick(values[:-step], values[step:]), covered + step
    return values
