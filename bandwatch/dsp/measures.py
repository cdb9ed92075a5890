"""What a few short frames cannot show: statistics of a whole emission, each of order 1.

None changes when the emission is scaled, turned in phase or mirrored.
"""

import math

import numpy as np
import scipy.fft

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.channel import Channel
from bandwatch.dsp.modulation import FEATURE_COUNT, modulation_features
from bandwatch.dsp.spectra import column_sums, group_sums, kurtosis, power_of, row_peaks, row_sums
from bandwatch.dsp.transforms import unit_power

# Stored labels and lessons hold the basic measures. Raise the version when any of those changes.
MEASURES_VERSION, BASIC_COUNT = 1, 74
FRONT_END = 2  # raise it when detection or framing changes what a model is shown
MEASURE_COUNT = BASIC_COUNT + FEATURE_COUNT  # a model takes the basic ones, or all
_LINE_SAMPLES, _HISTOGRAM_SAMPLES = 2048, 4096
_LINE_GROUP = 32  # the bins around a line, against which it is prominent

_SPECTRUM_BINS = 32
_WINDOWED_DFT = np.fft.fft(np.diag(np.hanning(_SPECTRUM_BINS))).astype(np.complex64)
_TURN_COSINES = np.cos(np.arange(1, 10, dtype=np.float32) * 0.2)[:, None]


def _middle(values: Array, count: int) -> Array:
    return values[max(len(values) - count, 0) // 2 :][:count]


def _root_density(counts: Array) -> Array:
    return np.asarray(np.sqrt(counts * (len(counts) / (float(counts.sum()) + 1e-30))))


def _amplitude_histogram(power: Array, top: float, bins: int) -> Array:
    places = np.minimum(np.sqrt(power) * (bins / top), bins - 1).astype(np.intp)
    return _root_density(np.bincount(places, minlength=bins))


def _turn_histogram(samples: Samples) -> Array:
    """How far the phase turns a sample, in bins of 0.2 radians and weighted by power."""
    steps = samples[1:] * samples[:-1].conj()
    weights = np.abs(steps)
    # Counting the edges that the cosine has passed is several times as quick as an arctangent.
    passed = steps.real / (weights + 1e-30) <= _TURN_COSINES
    places = passed.view(np.uint8).sum(axis=0, dtype=np.uint8)
    return _root_density(np.bincount(places, weights, len(_TURN_COSINES) + 1))


def _spectral_shape(samples: Samples) -> Array:
    """The mean and the difference of the two sides of the spectrum, from the centre outwards."""
    padded = np.concatenate([samples, np.zeros(-len(samples) % _SPECTRUM_BINS, np.complex64)])
    segments = padded.reshape(-1, _SPECTRUM_BINS)
    spectrum = column_sums(power_of(segments @ _WINDOWED_DFT))
    levels = np.log10(spectrum / (spectrum.sum() / _SPECTRUM_BINS + 1e-30) + 1e-3)
    upper, lower = levels[:12], levels[-np.arange(12)]
    return np.concatenate([(upper + lower) / 2, np.abs(upper - lower)[2:8]])


def _lines(samples: Samples, power: Floats) -> Array:
    """The strongest spectral line in each of some functions of the samples, and its prominence.

    Powers of x show the order of PSK; the envelope and the frequency show a symbol clock; the
    product of delayed steps shows a linear sweep.
    """
    size = 1 << max(len(samples) - 1, 63).bit_length()
    turn = samples * (1 / np.sqrt(power + 0.05))
    squared = turn * turn
    fourth = squared * squared
    step = turn[1:] * turn[:-1].conj()
    bend = np.square((step[1:] * step[:-1].conj()).imag)
    series = [samples, squared * power, fourth * power, fourth * fourth]
    series += [power - power.sum() / len(power)]
    series += [values - values.sum() / len(step) for values in (step.imag, bend)]
    series += [turn[12:] * turn[:-12].conj()]
    stacked = np.zeros((len(series), size), np.complex64)
    for row, values in zip(stacked, series, strict=True):
        row[: len(values)] = values
    spectra = power_of(scipy.fft.fft(stacked, norm="forward", overwrite_x=True)).reshape(
        -1, _LINE_GROUP
    )
    least = 1e-12 / size**2
    sums = row_sums(spectra).reshape(len(series), -1) + _LINE_GROUP * least
    peaks = row_peaks(spectra).reshape(sums.shape) + least
    prominence = _LINE_GROUP * (peaks / sums).max(axis=1)
    shares = peaks.max(axis=1) / row_sums(sums)
    return np.concatenate([np.log10(shares) + 1.5, np.log2(prominence) - 3])


def measure(channel: Channel, rate_hz: float) -> Floats:
    """(MEASURE_COUNT,). Bandwidth in hertz says nothing of modulation, but tells devices apart."""
    samples = unit_power(channel.samples)
    strength, significance, again, rhythm = channel.echo
    power = power_of(samples)
    slow_power = group_sums(power, 32) / 32
    some = _middle(samples, _HISTOGRAM_SAMPLES)
    scalars = [
        min(max(math.log10(channel.snr), -1), 4) - 1.5,
        math.log10(channel.bandwidth * rate_hz) / 2 - 2,
        min(max(math.log10(channel.bandwidth * (channel.stop - channel.start)), 0), 4.5) - 3,
        math.log10(len(samples)) - 3.5,
        max(math.log10(channel.bandwidth), -2) + 1,
        channel.fills_block,
        math.log(kurtosis(power) + 0.01),
        math.log(slow_power.dot(slow_power) / len(slow_power) + 0.01),
        math.log10(strength + 0.003) + 1,
        math.log(significance + 1) - 1.5,
        min(again, 1.5),
        math.log(min(rhythm, 50) + 1),
    ]
    return np.concatenate(
        [
            scalars,
            _amplitude_histogram(_middle(power, _HISTOGRAM_SAMPLES), 2.4, 12),
            _amplitude_histogram(slow_power, 2.0, 6),
            _turn_histogram(some),
            _spectral_shape(some),
            _lines(_middle(samples, _LINE_SAMPLES), _middle(power, _LINE_SAMPLES)),
            modulation_features(samples),
        ],
        dtype=np.float32,
    )
