"""Tells a wideband signal from noise of the same spectrum, by its statistics."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from bandwatch.arrays import Samples
from bandwatch.dsp.echo import SIGNIFICANT, find_echo
from bandwatch.dsp.spectra import kurtosis, noise_quantile, order_statistic, power_of, row_sums

MIN_SHARE = 0.12  # a fainter signal could be neither measured nor named
_DEVIATIONS = 5.0  # of an estimate, that noise must be ruled out by
_LINE_LEVEL = 25.0  # over the bins around it; noise does this once in 10**10 bins
_LINE_GROUP = 128  # the bins around it
_PREFIX_SHARE = 1 / 8  # of a typical OFDM symbol
_STRETCHES = 5  # a step spoils one or two, which their median ignores
_MOMENT_CELLS = 48  # independent samples in which the power of noise is steady to 15 %
_MIN_MOMENTS = 8  # in a stretch, for it to have a quartile
_QUARTILE_ERROR = 0.8  # of one moment: four standard errors
_CLIPPING, _HARD_LIMITED = 1.3, 0.65  # clipping steadies noise, by the root of its share


class Shares(NamedTuple):
    """Roughly the share of the power that is not Gaussian noise, by each test."""

    pulsed: float = math.nan  # the only one that sees the noise itself, between the pulses
    steady: float = math.nan
    prefix: float = math.nan
    line: float = math.nan


def signal_shares(samples: Samples, filled: float, clipped: float = 0) -> Shares:
    """They are NaN where there are too few samples to tell.

    The band is `filled` this far, and `clipped` of the samples lie on the rails.
    Noise has a steady power, a kurtosis of 2, no cyclic prefix and no cyclostationary lines.
    Pulses fail the first test, a constant envelope the second, OFDM the third and PSK the fourth.
    """
    power, cells = power_of(samples), len(samples) * filled
    if cells < _MIN_MOMENTS * _MOMENT_CELLS or not power.any():
        return Shares()
    moment = round(_MOMENT_CELLS / filled)
    levels = row_sums(power[: len(power) // moment * moment].reshape(-1, moment))
    # Each stretch is judged alone, since a step in gain or a slow fade is no pulsing.
    count = min(len(levels) // _MIN_MOMENTS, _STRETCHES) or 1
    stretches = levels[: len(levels) // count * count].reshape(count, -1)
    quiet = order_statistic(stretches, 0.25) / noise_quantile(_MOMENT_CELLS, 0.25)
    pulsed = (
        1
        - np.median(quiet / (stretches.mean(axis=1) + 1e-30))
        - _QUARTILE_ERROR / math.sqrt(len(levels))
    )
    steadiness = 2 - kurtosis(power) - 2 * _DEVIATIONS / math.sqrt(cells)
    by_clipping = min(_CLIPPING * math.sqrt(clipped), _HARD_LIMITED)
    steady = math.sqrt(steadiness) if steadiness > MIN_SHARE + by_clipping else 0
    echo = find_echo(samples)
    prefix = min(echo.strength / _PREFIX_SHARE, 1) if echo.significance > SIGNIFICANT else 0
    return Shares(float(pulsed), steady, prefix, _line_share(samples / np.sqrt(power.mean())))


def _line_share(samples: Samples) -> float:
    """From the strongest line in the square of unit-power samples, which BPSK and MSK have."""
    size = len(samples) // _LINE_GROUP * _LINE_GROUP
    spectrum = power_of(scipy.fft.fft(np.square(samples[:size]), norm="forward"))
    groups = np.sort(spectrum.reshape(-1, _LINE_GROUP))
    is_line = groups[:, -1] > _LINE_LEVEL / math.log(2) * groups[:, _LINE_GROUP // 2]
    return min(math.sqrt(groups[is_line, -1].sum()), 1)
