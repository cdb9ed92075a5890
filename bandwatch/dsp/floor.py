"""The noise floor: what the spectrogram would show with nothing narrow or brief on the air."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.sliding import sliding_extremes, sliding_means, wrapped
from bandwatch.dsp.spectra import order_statistic
from bandwatch.dsp.spectrogram import HANN_NOISE_BINS, Spectrogram

WIDEST_SHARE = 0.45  # a steady signal wider than this share of the band is taken for floor
DYNAMIC_RANGE = 1e-7
_STRETCHES, _END_ROWS = 12, 5
SPUR_LIMIT = 40.0  # a steady tone's power over the noise in one bin, below which it is a spur
_FAINT_LINE = SPUR_LIMIT / HANN_NOISE_BINS
_TONE_SHARE = 0.55
_COHERENCE_STEP, _COHERENCE_LAG = 4, 5  # in frames, and in such steps
_ROW_SHARE = 0.25
_ROW_QUANTILE_OF_NOISE = 0.62  # where that share of a row of pure noise lies, over its mean


@dataclass(frozen=True)
class Floor:
    spectrum: Floats  # (bins,): follows roll-off, tilt and stop bands
    lines: Floats  # (bins,): the faint steady spurs that stand on it
    is_steady: Array  # (bins,): where something stands on it for most of the block
    rise: Floats  # (rows,): 1 or more, by gain steps, clicks, splatter or a band-filling burst


def estimate_floor(view: Spectrogram) -> Floor:
    power = view.power
    rows, bins = power.shape
    length = -(-rows // _STRETCHES)
    stretches = power[: rows // length * length].reshape(-1, length, bins).mean(axis=1)
    totals = stretches.sum(axis=1)
    heard = stretches[totals >= totals.max() * DYNAMIC_RANGE]  # some recorders store pauses as 0
    ordered = np.sort(heard.T.copy()).T
    steady = ordered[3 * (len(heard) - 1) // 10] + np.float32(
        DYNAMIC_RANGE * stretches.max() + 1e-30
    )
    width = max(bins // 64, 3)
    smooth = sliding_means(wrapped(steady, width - 1), width)
    spectrum = _opened(smooth, int(bins * WIDEST_SHARE))
    # Both the quantile and the opening sit below the mean; the bins near the floor say how far.
    ratio = ordered[(len(heard) - 1) // 2] / spectrum
    quiet = ratio[ratio < 2]
    spectrum *= max(float(order_statistic(quiet, 0.5)), 1) if len(quiet) > bins // 8 else 1.2
    # A spur can be blotted out for a while by a loud signal, but it does not come and go.
    at_ends = np.maximum(power[:_END_ROWS].mean(axis=0), power[-_END_ROWS:].mean(axis=0))
    is_steady = (steady > 1.5 * spectrum) & (at_ends > 0.45 * steady)
    faint = np.flatnonzero(is_steady & (steady < _FAINT_LINE * spectrum))
    lines = np.zeros(bins, np.float32)
    # A tone's own bins are all coherent, but only a faint tone has no louder bin beside them.
    nearby = sliding_extremes(np.maximum, wrapped(steady / spectrum, 4), 5)
    faint = faint[nearby[faint] < _FAINT_LINE]
    excess = (steady - spectrum)[faint]
    lines[faint] = 1.2 * excess * (_tone_power(view, faint) > _TONE_SHARE * excess)
    around_dc = (np.arange(-3, 4) - view.first_bin) % bins
    near_dc = steady[around_dc] / spectrum[around_dc]
    if near_dc.max() < _FAINT_LINE and near_dc[[0, -1]].max() < 2:  # the receiver's own flicker
        lines[around_dc] = 4 * np.maximum(steady - spectrum, 0)[around_dc]
    step = max(bins // 256, 1)
    is_passed = spectrum[::step] > order_statistic(spectrum, 0.5) / 10
    relative = (power[:, ::step] / spectrum[::step])[:, is_passed]
    rise = order_statistic(relative, _ROW_SHARE) / np.float32(_ROW_QUANTILE_OF_NOISE)
    return Floor(spectrum, lines, is_steady, np.maximum(rise, 1))


def _opened(spectrum: Floats, width: int) -> Floats:
    """Without the humps that are narrower than `width`."""
    eroded = sliding_extremes(np.minimum, wrapped(spectrum, 2 * (width - 1)), width)
    return sliding_extremes(np.maximum, eroded, width)


def _tone_power(view: Spectrogram, columns: Array) -> Array:
    """The power in each column that keeps its phase from frame to frame, as a bare tone does."""
    series = view.frames[::_COHERENCE_STEP, (view.first_bin + columns) % view.bins].T
    agreement = np.vecdot(series[:, :-_COHERENCE_LAG], series[:, _COHERENCE_LAG:])
    return np.asarray(np.abs(agreement) / series.shape[1])
