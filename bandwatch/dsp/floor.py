"""The noise floor: what the spectrogram would show with nothing narrow or brief on the air."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import grey_opening, uniform_filter1d

from bandwatch.arrays import Floats
from bandwatch.dsp.spectra import order_statistic

WIDEST_SHARE = 0.45  # a steady signal wider than this share of the band is taken for floor
DYNAMIC_RANGE = 1e-7
_STRETCHES = 12
_FAINT_LINE = 20.0
_LINE_BINS = 5
_ROW_SHARE = 0.25
_ROW_QUANTILE_OF_NOISE = 0.62  # where that share of a row of pure noise lies, over its mean


@dataclass(frozen=True)
class Floor:
    spectrum: Floats  # (bins,): follows roll-off, tilt and stop bands
    lines: Floats  # (bins,): the faint steady spurs that stand on it
    rise: Floats  # (rows,): 1 or more, by gain steps, clicks, splatter or a band-filling burst


def estimate_floor(power: Floats) -> Floor:
    """From a spectrogram's power (rows, bins)."""
    rows, bins = power.shape
    length = -(-rows // _STRETCHES)
    stretches = power[: rows // length * length].reshape(-1, length, bins).mean(axis=1)
    totals = stretches.sum(axis=1)
    heard = stretches[totals >= totals.max() * DYNAMIC_RANGE]  # some recorders store pauses as 0
    steady = order_statistic(heard.T, 0.3) + np.float32(DYNAMIC_RANGE * stretches.max() + 1e-30)
    smooth = uniform_filter1d(steady, max(bins // 64, 3), mode="wrap")
    spectrum = grey_opening(smooth, int(bins * WIDEST_SHARE), mode="wrap")
    # Both the quantile and the opening sit below the mean; the bins near the floor say how far.
    ratio = np.median(heard, axis=0) / spectrum
    quiet = ratio[ratio < 2]
    spectrum *= max(float(np.median(quiet)), 1) if len(quiet) > bins // 8 else 1.2
    under_lines = grey_opening(steady, _LINE_BINS, mode="wrap")
    is_faint = (steady < _FAINT_LINE * spectrum) & (under_lines < 2 * spectrum)
    is_faint &= np.roll(is_faint, 1) & np.roll(is_faint, -1)
    lines = np.where(is_faint, np.maximum(steady - spectrum, 0), 0)
    step = max(bins // 256, 1)
    is_passed = spectrum[::step] > np.median(spectrum) / 10
    relative = (power[:, ::step] / spectrum[::step])[:, is_passed]
    rise = order_statistic(relative, _ROW_SHARE) / np.float32(_ROW_QUANTILE_OF_NOISE)
    return Floor(spectrum, lines, np.maximum(rise, 1))
