"""Simulated sweeps as the text that rtl_power would have printed."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import numpy as np

from bandwatch.sweeps.sweep import Sweep


def rtl_power_rows(sweeps: Iterable[Sweep]) -> Iterator[str]:
    """Hops must have an even number of bins, as an FFT's have."""
    for sweep in sweeps:
        stamp = f"{datetime.fromtimestamp(sweep.time_s):%Y-%m-%d, %H:%M:%S}"
        hops = np.split(sweep.levels_db, np.cumsum(sweep.counts)[:-1])
        for low_hz, levels_db in zip(sweep.first_hz, hops, strict=True):
            span = f"{low_hz:.0f}, {low_hz + levels_db.size * sweep.bin_hz:.0f}, {sweep.bin_hz:.2f}"
            levels = ", ".join(f"{level:.2f}" for level in [*levels_db.tolist(), levels_db[-1]])
            yield f"{stamp}, {span}, 64, {levels}\n"
