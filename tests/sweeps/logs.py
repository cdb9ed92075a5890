import numpy as np

from bandwatch.sweeps.simulation.receiver import Receiver
from bandwatch.sweeps.simulation.scenes import render
from bandwatch.sweeps.simulation.transmitters import TRANSMITTERS
from bandwatch.sweeps.simulation.writing import rtl_power_rows


def write_log(folder, low_mhz, transmitters, sweeps=12):
    """What a dongle would log of (label, MHz) transmitters, over 16 MHz from `low_mhz`."""
    rng = np.random.default_rng(1)
    receiver = Receiver(low_mhz * 1e6, 1e4, 200, 8, sweeps, "hann", 200, 4, 1, 0, True, 10)
    placed = [(TRANSMITTERS[label](rng), mhz * 1e6, 25) for label, mhz in transmitters]
    path = folder / "log.csv"
    path.write_text("".join(rtl_power_rows(render(rng, receiver, placed).sweeps)))
    return path
