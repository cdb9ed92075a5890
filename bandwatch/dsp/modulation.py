"""Features of an emission's samples that tell data from speech, and one keying from another.

None changes when the samples are scaled, turned in phase or mirrored.
"""

import math

import numpy as np
import scipy.fft

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.framing import most_modulated
from bandwatch.dsp.spectra import group_sums, kurtosis, power_of, row_peaks, row_sums
from bandwatch.dsp.transforms import unit_power

FEATURE_COUNT = 119
_MAX_SAMPLES, _MIN_SAMPLES = 4096, 256
_SCALES = (1, 3, 12, 48)  # samples in a point: symbols last from two samples to hundreds
_QUANTILES = np.array([0.02, 0.08, 0.17, 0.27, 0.38, 0.46])
_OCTAVES = np.array([0, 1, 2, 4, 8, 16, 32, 64, 96, 128, 192]) / 256  # of half the rate
_LINE_GROUP = 32  # the bins around a line, against which it is prominent
_CHIRP_LAGS = (4, 40, 160)


def modulation_features(samples: Samples) -> Floats:
    """(FEATURE_COUNT,), each of order 1."""
    samples = unit_power(most_modulated(samples, _MAX_SAMPLES))
    size = max(1 << (len(samples) - 1).bit_length(), _MIN_SAMPLES)
    power = power_of(samples)
    steps = samples[1:] * samples[:-1].conj()
    # The discriminator's output, muted where there is no signal to have a frequency.
    frequency = np.angle(steps) * np.minimum(np.abs(steps) * 4, 1)
    frequency = _centred(frequency)
    amplitude = np.sqrt(power)
    slopes = [_slope(frequency, scale) for scale in _SCALES[:3]]
    real = _spectra([frequency, _centred(amplitude), _centred(power), *slopes], size)
    limited = samples / (amplitude + 0.1)
    squared = samples * samples
    delayed = [limited[lag:] * limited[: max(len(samples) - lag, 0)].conj() for lag in _CHIRP_LAGS]
    series = [samples, squared, squared * squared, *(own - own.sum() / size for own in delayed)]
    spectra = _spectra(series, size)
    real_power, spectra_power = power_of(real[:, : size // 2]), power_of(spectra)
    parts: list[Array | list[float]] = [
        *(_levels(group_sums(steps, scale) if scale > 1 else steps) for scale in _SCALES),
        _octave_levels(real_power[:2]),
        _lines(real_power),
        _lines(spectra_power),
        _concentration(spectra_power[0]),
        _at_symbols(power, real[2, : size // 2]),
        _sidebands(spectra[0]),
    ]
    return np.nan_to_num(np.concatenate(parts).astype(np.float32)).clip(-6, 6)


def _spectra(series: list[Array], size: int) -> Samples:
    stacked = np.zeros((len(series), size), series[0].dtype)
    for row, values in zip(stacked, series, strict=True):
        row[: len(values)] = values
    transform = scipy.fft.fft if np.iscomplexobj(stacked) else scipy.fft.rfft
    return np.asarray(transform(stacked, norm="forward", overwrite_x=True))


def _centred(values: Array) -> Array:
    return np.asarray(values - values.sum() / len(values))


def _slope(frequency: Array, lag: int) -> Array:
    """How fast the frequency changes. FSK changes it only at the ticks of its symbol clock."""
    phase = np.concatenate([np.zeros(2 * lag + 1, np.float32), frequency.cumsum()])
    change = np.abs(phase[2 * lag :] - 2 * phase[lag:-lag] + phase[: -2 * lag])[: len(frequency)]
    return _centred(change)


def _levels(steps: Samples) -> list[float]:
    """The distribution of the frequency while the signal is on, and how it moves: 12 values.

    FSK dwells on its tones, speech near the middle, and a chirp everywhere alike.
    """
    strengths = np.abs(steps)
    turns = _centred(np.angle(steps[strengths >= 0.3 * strengths.sum() / len(steps)]))
    spread = math.sqrt(turns @ turns / len(turns)) + 1e-4
    moves = turns[1:] - turns[:-1] if len(turns) > 1 else turns
    sizes = np.sort(np.abs(moves))[[len(moves) // 4, len(moves) // 2, len(moves) * 9 // 10]]
    turns.sort()
    places = (_QUANTILES * len(turns)).astype(np.intp)
    pairs = list(zip(turns[places].tolist(), turns[-1 - places].tolist(), strict=True))
    return [
        *((high - low) / spread - 1.5 for low, high in pairs),
        math.log10(spread) + 0.5,
        sum(abs(high + low) for low, high in pairs) / spread / len(pairs),
        abs(4 * np.count_nonzero(moves > 0) / len(moves) - 2),  # a sweep goes one way
        *(math.log10(size / spread + 0.01) for size in sizes.tolist()),
    ]


def _octave_levels(spectra: Floats) -> Array:
    """The power in each octave of each spectrum. Speech has no bass, and data does."""
    starts = (_OCTAVES * spectra.shape[1]).astype(np.intp)
    return np.asarray(np.log10(np.add.reduceat(spectra, starts, axis=1) + 1e-6).ravel() / 2 + 1.2)


def _lines(spectra: Floats) -> Array:
    """For each spectrum: the prominence of its clearest line, the share of the power in its
    strongest, and the prominence of the clearest in another place."""
    groups = spectra.reshape(-1, _LINE_GROUP)
    sums = row_sums(groups).reshape(len(spectra), -1) + 1e-20
    peaks = row_peaks(groups).reshape(sums.shape)
    prominence = np.sort(peaks / (sums - peaks + 1e-4 * sums) * _LINE_GROUP)[:, -2:]
    shares = peaks.max(axis=1) / row_sums(sums)
    return np.concatenate([np.log10(prominence + 1).ravel() - 1, np.log10(shares + 1e-5) + 1.5])


def _concentration(spectrum: Floats) -> Array:
    """The share of the power outside the strongest bins, and the spectrum's flatness."""
    ordered = np.sort(spectrum)[::-1] / (spectrum.sum() + 1e-20)
    outside = 1 - ordered[:256].cumsum()[[0, 2, 7, 23, 79, 239]]
    flatness = np.log10(ordered[[len(ordered) // 8, len(ordered) // 3]] * len(ordered) + 1e-3)
    return np.concatenate([np.log10(np.abs(outside) + 1e-3), flatness])


def _at_symbols(power: Floats, spectrum: Samples) -> Array:
    """The symbol rate that the envelope shows, and the variance of the power at the symbols and
    between them. That of PSK vanishes at the symbols, and that of QAM does not."""
    lowest = len(spectrum) // 4
    line = lowest + int(np.abs(spectrum[lowest:]).argmax())
    rate = line / (2 * len(spectrum))
    phases = np.arange(len(power), dtype=np.float32) * np.float32(2 * np.pi * rate)
    beat = np.cos(phases + np.angle(spectrum[line]))
    variances = np.array([kurtosis(power[near]) - 1 for near in (beat > 0.85, beat < -0.85)])
    return np.array([4 * rate - 1.5, *(np.log10(np.abs(variances) + 1e-3) + 0.7)])


def _sidebands(spectrum: Samples) -> Array:
    """About the strongest line: +1 if the sidebands are those of AM, and -1 if of narrow FM."""
    carrier = int(np.abs(spectrum).argmax())
    offsets = np.arange(2, len(spectrum) // 4)
    above, below = (spectrum.take(carrier + side * offsets, mode="wrap") for side in (1, -1))
    product = above @ below * np.sign(spectrum[carrier]).conjugate() ** 2
    coherence = 2 * product / (np.vdot(above, above).real + np.vdot(below, below).real + 1e-20)
    return np.array([coherence.real, abs(coherence)])
