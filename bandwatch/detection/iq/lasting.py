"""Whether a block holds a lasting signal. The squelch asks, and has no memory for a compiler."""

import numpy as np
from scipy import ndimage

from bandwatch.arrays import Samples
from bandwatch.detection.iq.floor import LASTING_LEVEL, estimate_floor
from bandwatch.detection.iq.receiver import clipped_shares, dc_offset, own_line
from bandwatch.dsp.baseband import basebands
from bandwatch.dsp.spectra import runs
from bandwatch.dsp.stft import Box, stft


def holds_lasting_signal(samples: Samples) -> bool:
    """Whether anything but the receiver's own lines is there for about a third of the time."""
    view = stft(samples - dc_offset(samples))
    floor = estimate_floor(view, clipped_shares(samples, view.long.hop))
    snr = ndimage.uniform_filter1d(floor.usual / floor.noise, 3)
    boxes = [Box(0, len(samples), *band) for band in runs(snr > LASTING_LEVEL, 1)]
    lines = (own_line(view, floor, box, basebands(view, np.array([box]))[0]) for box in boxes)
    return bool(floor.wideband) or not all(lines)
