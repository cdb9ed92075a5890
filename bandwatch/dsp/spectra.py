"""Measurements on a power spectrum or any other profile."""

import numpy as np

from bandwatch.arrays import Array

OCCUPIED_SHARE = 0.98


def power_of(values: Array) -> Array:
    return np.asarray(values.real**2 + values.imag**2)


def occupied_band(power: Array, share: float = OCCUPIED_SHARE) -> tuple[int, int]:
    """The bins [low, high) that leave an equal part of the other power on either side."""
    total = np.maximum.accumulate(np.cumsum(power, dtype=np.float64))
    outside = (1 - share) / 2
    low, high = np.searchsorted(total, total[-1] * np.array([outside, 1 - outside]))
    return int(low), int(high) + 1


def runs(mask: Array, max_gap: int = 0) -> list[tuple[int, int]]:
    """The [start, stop) of each stretch of True, bridging gaps of up to `max_gap`."""
    where = np.flatnonzero(mask)
    if not len(where):
        return []
    breaks = np.flatnonzero(where[1:] - where[:-1] > max_gap + 1)
    starts = [int(where[0]), *where[breaks + 1].tolist()]
    stops = [*(where[breaks] + 1).tolist(), int(where[-1]) + 1]
    return list(zip(starts, stops, strict=True))


def order_statistic(values: Array, share: float) -> Array:
    """A quick quantile along the last axis, without interpolation."""
    return np.asarray(np.sort(values)[..., int(share * (values.shape[-1] - 1))])
