"""The noise floor: what the spectrogram would show with nothing narrow or brief on the air."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.sliding import sliding_extremes, sliding_means, wrapped
from bandwatch.dsp.spectra import column_sums, order_statistic, row_sums
from bandwatch.dsp.spectrogram import Spectrogram
from bandwatch.dsp.spurs import spur_lines

WIDEST_SHARE = 0.45  # a steady signal wider than this share of the band is taken for floor
DYNAMIC_RANGE = 1e-7
_STOP_BAND_DEPTH = 1e4
_STRETCHES, _END_ROWS = 12, 5
_ROW_SHARE = 0.25
_ROW_QUANTILE_OF_NOISE = 0.62  # where that share of a row of pure noise lies, over its mean


@dataclass(frozen=True)
class Floor:
    spectrum: Floats  # (bins,): follows roll-off, tilt and stop bands
    lines: Floats  # (bins,): the faint steady spurs that stand on it
    is_steady: Array  # (bins,): where something stands on it for most of the block
    least: Floats  # (bins,): the power that is there even at the quietest times
    has_stop_band: bool  # as a program leaves that filters or resamples
    rise: Floats  # (rows,): 1 or more, by gain steps, clicks, splatter or a band-filling burst


def estimate_floor(view: Spectrogram) -> Floor:
    power = view.power
    rows, bins = power.shape
    length = -(-rows // _STRETCHES)
    in_stretches = power[: rows // length * length].reshape(-1, length, bins)
    stretches = np.full(length, 1 / length, np.float32) @ in_stretches
    totals = row_sums(stretches)
    is_heard = totals >= totals.max() * DYNAMIC_RANGE  # some recorders store pauses as 0
    heard, totals = stretches[is_heard], totals[is_heard]
    ordered = np.sort(heard.T.copy()).T
    loudest = stretches.max() or power.max()  # the stretches leave out the last few rows
    steady = ordered[3 * (len(heard) - 1) // 10] + np.float32(DYNAMIC_RANGE * loudest + 1e-30)
    width = max(bins // 64, 3)
    smooth = sliding_means(wrapped(steady, width - 1), width)
    spectrum = _opened(smooth, int(bins * WIDEST_SHARE))
    # Both the quantile and the opening sit below the mean; the bins near the floor say how far.
    ratio = ordered[(len(heard) - 1) // 2] / spectrum
    quiet = ratio[ratio < 2]
    spectrum *= max(float(order_statistic(quiet, 0.5)), 1) if len(quiet) > bins // 8 else 1.2
    top = spectrum.max()
    has_stop_band = bool(order_statistic(spectrum, 0.1) < top / _STOP_BAND_DEPTH)
    if has_stop_band:  # what leaks into it is no signal
        spectrum = np.maximum(spectrum, top / 1000)
    # A spur can be blotted out for a while by a loud signal, but it does not come and go.
    at_ends = np.maximum(
        *(column_sums(end) / len(end) for end in (power[:_END_ROWS], power[-_END_ROWS:]))
    )
    calm = heard[totals <= 2 * totals.min()]
    is_steady = (steady > 1.5 * spectrum) & (
        np.minimum(at_ends, 1.3 * calm.min(axis=0)) > 0.45 * steady
    )
    lines = spur_lines(view, steady, spectrum, is_steady)
    step = max(bins // 256, 1)
    is_passed = spectrum[::step] > order_statistic(spectrum, 0.5) / 10
    passed = step * np.flatnonzero(is_passed)
    relative = power.take(passed, axis=1) / spectrum[passed]
    rise = order_statistic(relative, _ROW_SHARE) / np.float32(_ROW_QUANTILE_OF_NOISE)
    return Floor(spectrum, lines, is_steady, ordered[0], has_stop_band, np.maximum(rise, 1))


def _opened(spectrum: Floats, width: int) -> Floats:
    """Without the humps that are narrower than `width`."""
    eroded = sliding_extremes(np.minimum, wrapped(spectrum, 2 * (width - 1)), width)
    return sliding_extremes(np.maximum, eroded, width)
