import numpy as np
import pytest

from bandwatch.sweeps.simulation.receiver import Receiver
from bandwatch.sweeps.simulation.scenes import render
from bandwatch.sweeps.simulation.transmitters import TRANSMITTERS
from bandwatch.sweeps.simulation.writing import rtl_power_rows


@pytest.fixture
def write_log(tmp_path):
    """Write what a dongle would log of (label, MHz) transmitters, from `low_mhz` on."""

    def write(low_mhz, transmitters, bin_hz=1e4, hops=8, sweeps=12):
        rng = np.random.default_rng(1)
        hop_bins = 2 * round(1e6 / bin_hz)
        receiver = Receiver(
            low_mhz * 1e6, bin_hz, hop_bins, hops, sweeps, "hann", 200, 4, 1, 0, True, 10
        )
        placed = [(TRANSMITTERS[label](rng), mhz * 1e6, 25) for label, mhz in transmitters]
        path = tmp_path / "log.csv"
        path.write_text("".join(rtl_power_rows(render(rng, receiver, placed).sweeps)))
        return path

    return write
