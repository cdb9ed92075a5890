"""Measurements on a power spectrum or any other profile."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from bandwatch.arrays import Array

OCCUPIED_SHARE = 0.98


def power_of(values: Array) -> Array:
    magnitudes = np.abs(values)
    return np.asarray(np.square(magnitudes, out=magnitudes))


@lru_cache(maxsize=1024)
def _ones(length: int, dtype: np.dtype[np.generic]) -> Array:
    return np.ones(length, dtype)


def column_sums(values: Array) -> Array:
    """Sums along the last axis but one."""
    sums: Array = _ones(values.shape[-2], values.dtype) @ values
    return sums


def row_sums(values: Array) -> Array:
    """Sums along the last axis; several times as quick as `sum` where that axis is short."""
    sums: Array = values @ _ones(values.shape[-1], values.dtype)
    return sums


def row_peaks(values: Array) -> Array:
    """The greatest of each row of (rows, length); thrice as quick as `max` where rows are short."""
    peaks: Array = values.take(values.argmax(axis=1) + np.arange(0, values.size, values.shape[1]))
    return peaks


def group_sums(values: Array, group: int) -> Array:
    """The sum of each `group` values in turn. The last group may be short."""
    whole = len(values) // group * group
    sums = np.empty(-(-len(values) // group), values.dtype)
    sums[-1:] = np.add.reduce(values[whole:])
    sums[: whole // group] = row_sums(values[:whole].reshape(-1, group))
    return sums


def occupied_band(power: Array, share: float = OCCUPIED_SHARE) -> tuple[int, int]:
    """The bins [low, high) that leave an equal part of the other power on either side."""
    total = power.cumsum(dtype=np.float64)
    outside = total[-1] * (1 - share) / 2
    low = int((total >= outside).argmax())
    return low, max(int((total >= total[-1] - outside).argmax()), low) + 1


def kurtosis(power: Array) -> float:
    """The mean square of `power` over its squared mean: 1 if steady, 2 for Gaussian noise."""
    relative = power / (power.sum() + np.float32(1e-30))
    return float(relative @ relative) * len(power)


@lru_cache(maxsize=4096)
def noise_quantile(cells: float, share: float) -> float:
    """Of the mean of that many independent cells of noise of power 1 (Wilson and Hilferty)."""
    return (1 - 1 / (9 * cells) + NormalDist().inv_cdf(share) / math.sqrt(9 * cells)) ** 3


def runs(mask: Array, max_gap: int = 0) -> list[tuple[int, int]]:
    """The [start, stop) of each stretch of True, bridging gaps of up to `max_gap`."""
    where = mask.nonzero()[0]
    if not len(where):
        return []
    breaks = (where[1:] - where[:-1] > max_gap + 1).nonzero()[0]
    starts = [int(where[0]), *where[1:][breaks].tolist()]
    stops = [*(where[breaks] + 1).tolist(), int(where[-1]) + 1]
    return list(zip(starts, stops, strict=True))


def order_statistic(values: Array, share: float) -> Array:
    """A quick quantile along the last axis, without interpolation."""
    ordered = values.copy()
    ordered.sort()
    return ordered[..., int(share * (values.shape[-1] - 1))]
