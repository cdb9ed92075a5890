"""What a few short frames cannot show: statistics of a whole emission, each of order 1.

None changes when the emission is scaled, turned in phase or mirrored.
"""

import numpy as np
import scipy.fft

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.channel import Channel
from bandwatch.dsp.spectra import kurtosis, power_of
from bandwatch.dsp.transforms import unit_power

MEASURE_COUNT = 72
_LINE_SAMPLES, _HISTOGRAM_SAMPLES = 2048, 4096

_SPECTRUM_BINS = 32
_WINDOWED_DFT = scipy.fft.fft(np.diag(np.hanning(_SPECTRUM_BINS))).astype(np.complex64)


def _histogram(values: Array, top: float, bins: int, weights: Array | None = None) -> Array:
    places = np.minimum((values * np.float32(bins / top)).astype(np.intp), bins - 1)
    counts = np.bincount(places, weights, bins)
    return np.asarray(np.sqrt(counts * bins / (counts.sum() + 1e-30)))


def _spectral_shape(samples: Samples) -> Array:
    """The mean and the difference of the two sides of the spectrum, from the centre outwards."""
    padded = np.concatenate([samples, np.zeros(-len(samples) % _SPECTRUM_BINS, np.complex64)])
    segments = padded.reshape(-1, _SPECTRUM_BINS)
    spectrum = np.ones(len(segments), np.float32) @ power_of(segments @ _WINDOWED_DFT)
    levels = np.log10(spectrum / (spectrum.mean() + 1e-30) + 1e-3)
    upper, lower = levels[:12], levels[-np.arange(12)]
    return np.concatenate([(upper + lower) / 2, np.abs(upper - lower)[2:8]])


def _lines(samples: Samples) -> Array:
    """The strongest spectral line in each of some functions of the samples, and its prominence.

    Powers of x show the order of PSK; the envelope and the frequency show a symbol clock; the
    product of delayed steps shows a linear sweep.
    """
    middle = samples[max(len(samples) - _LINE_SAMPLES, 0) // 2 :][:_LINE_SAMPLES]
    size = 1 << max(len(middle) - 1, 63).bit_length()
    power = power_of(middle)
    turn = middle * (1 / np.sqrt(power + np.float32(0.05)))
    squared = turn * turn
    fourth = squared * squared
    step = turn[1:] * turn[:-1].conj()
    bend = (step[1:] * step[:-1].conj()).imag ** 2
    series = [middle, squared * power, fourth * power, fourth * fourth]
    series += [power - power.mean(), step.imag - step.imag.mean(), bend - bend.sum() / len(step)]
    series += [turn[12:] * turn[:-12].conj()]
    stacked = np.zeros((len(series), size), np.complex64)
    for row, values in zip(stacked, series, strict=True):
        row[: len(values)] = values
    spectra = power_of(scipy.fft.fft(stacked, overwrite_x=True)) + np.float32(1e-12)
    peaks = spectra.max(axis=1)
    groups = spectra.reshape(len(series), -1, 32)
    prominence = (groups / (groups @ np.full((32, 1), 1 / 32, np.float32))).max(axis=(1, 2))
    return np.concatenate([np.log10(peaks / spectra.sum(axis=1)) + 1.5, np.log2(prominence) - 3])


def measure(channel: Channel, rate_hz: float) -> Floats:
    """(MEASURE_COUNT,). Bandwidth in hertz says nothing of modulation, but tells devices apart."""
    samples = unit_power(channel.samples)
    strength, significance = channel.echo
    all_power = power_of(samples)
    some = samples[max(len(samples) - _HISTOGRAM_SAMPLES, 0) // 2 :][:_HISTOGRAM_SAMPLES]
    power = power_of(some)
    steps = some[1:] * some[:-1].conj()
    slow_power = np.add.reduceat(all_power, np.arange(0, len(samples), 32)) / 32
    scalars = [
        np.clip(np.log10(channel.snr), -1, 4) - 1.5,
        np.log10(channel.bandwidth * rate_hz) / 2 - 2,
        np.clip(np.log10(channel.bandwidth * (channel.stop - channel.start)), 0, 4.5) - 3,
        np.log10(len(samples)) - 3.5,
        max(np.log10(channel.bandwidth), -2) + 1,
        channel.fills_block,
        np.log(kurtosis(all_power) + 0.01),
        np.log(np.mean(slow_power**2) + 0.01),
        np.log10(strength + 0.003) + 1,
        np.log(significance + 1) - 1.5,
    ]
    return np.concatenate(
        [
            scalars,
            _histogram(np.sqrt(power), 2.4, 12),
            _histogram(np.sqrt(slow_power), 2.0, 6),
            _histogram(np.abs(np.angle(steps)), 2.0, 10, np.abs(steps)),
            _spectral_shape(some),
            _lines(samples),
        ],
        dtype=np.float32,
    )
