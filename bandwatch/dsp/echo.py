"""Whether a signal repeats itself, and whether it does so as OFDM's cyclic prefix does."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import fft, next_fast_len, rfft

from bandwatch.arrays import Samples
from bandwatch.dsp.spectra import group_sums, order_statistic, power_of

SIGNIFICANT = 4.5  # noise stays below this
_WORTH_A_LOOK = 3.5
_MIN_LAG, _LAG_GROUP, _SHORT_LAG_GROUPS = 16, 32, 16
_SYMBOL_LAGS = (1.02, 1.3)  # a symbol with its prefix, in lags of the echo


class Echo(NamedTuple):
    """A sharp peak of the autocorrelation."""

    strength: float = 0  # as a share of the power
    significance: float = 0  # over the lags around it
    again: float = 0  # the peak at twice the lag, over this one: a buzz has one, a prefix none
    rhythm: float = 0  # how clearly the echo comes and goes once a symbol, as a prefix does


def find_echo(samples: Samples) -> Echo:
    spectrum = power_of(fft(samples, next_fast_len(len(samples)), norm="forward"))
    groups = (min(len(samples) // 3, 2**14) - _MIN_LAG) // _LAG_GROUP
    if groups < 1:
        return Echo()
    # Spectral lines are clipped, since they correlate at every lag.
    clipped = np.minimum(spectrum, 12 * spectrum.sum() / len(spectrum))
    correlation = rfft(clipped / (clipped.sum() + np.float32(1e-30)))
    lags = power_of(correlation[_MIN_LAG:][: groups * _LAG_GROUP]).reshape(groups, _LAG_GROUP)
    ordered = np.sort(lags)
    around = ordered[:, _LAG_GROUP // 2] / math.log(2)  # the mean, were they exponential
    contrast = ordered[:, -1] / (np.maximum(around, 1.3 * order_statistic(around, 0.5)) + 1e-12)

    def echo_in(group: int) -> Echo:
        strength, significance = math.sqrt(ordered[group, -1]), math.sqrt(contrast[group])
        if significance < _WORTH_A_LOOK:
            return Echo(strength, significance)
        lag = _MIN_LAG + group * _LAG_GROUP + int(lags[group].argmax())
        again = float(np.abs(correlation[2 * lag - 1 : 2 * lag + 2]).max(initial=0)) / strength
        return Echo(strength, significance, again, _rhythm(samples, lag))

    # A cell also repeats whole frames, at long lags, which can outshine its prefix.
    suspects = {int(contrast.argmax()), int(contrast[:_SHORT_LAG_GROUPS].argmax())}
    return max(map(echo_in, suspects), key=lambda echo: echo.significance + 2 * echo.rhythm)


def _rhythm(samples: Samples, lag: int) -> float:
    step = lag // 8
    products = group_sums(samples[lag:] * samples[:-lag].conj(), step)
    products /= np.abs(products).max() + np.float32(1e-37)
    size = next_fast_len(len(products))
    spectrum = power_of(fft(products, size, norm="forward"))
    low, high = (int(size * step / (lag * lags)) for lags in reversed(_SYMBOL_LAGS))
    if low < 8:
        return 0
    both_sides = spectrum[low:high] + spectrum[size - low : size - high : -1]
    return math.sqrt(both_sides.max(initial=0) / (2 * order_statistic(spectrum, 0.5) + 1e-30))
