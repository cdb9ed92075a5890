"""The receiver's own lines: faint bare tones, and its flicker around 0 Hz."""

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.channel import Channel
from bandwatch.dsp.fourier import fft
from bandwatch.dsp.sliding import sliding_extremes, sliding_means, wrapped
from bandwatch.dsp.spectra import power_of
from bandwatch.dsp.spectrogram import HANN_NOISE_BINS, HANN_POWER, Box, Spectrogram, hann

SPUR_LIMIT = 50.0  # a steady tone's power over the noise in one bin, below which it is a spur
_AROUND = np.arange(-3, 4)  # the columns that a tone, or a close pair, lights
_FLICKER_PEAKS = 8.0  # over its usual power
_MAX_LINES = 32
_SHARP = 1.4  # a line over the mean of the columns around it, unlike a ripple on a wide signal
_TONE_BINS = 3  # of a column's own spectrum
_TONE_SHARE = 0.8


def spur_limit(view: Spectrogram) -> float:
    """The shortest blocks have twice their share of bins, each with half the noise."""
    return SPUR_LIMIT * (2 if len(view.power) < 96 else 1)


def spur_lines(view: Spectrogram, steady: Floats, floor: Floats, is_steady: Array) -> Floats:
    """The power of the spurs in each column, given the power that is `steady` there."""
    ratio, excess = steady / floor, np.maximum(steady - floor, 0)
    faint = spur_limit(view) / HANN_NOISE_BINS
    is_peak = ratio == sliding_extremes(np.maximum, wrapped(ratio, 4), 5)
    is_sharp = excess > _SHARP * sliding_means(wrapped(excess, len(_AROUND) - 1), len(_AROUND))
    peaks = np.flatnonzero(is_peak & is_sharp & is_steady & (ratio < 2 * faint))
    peaks = peaks[np.argsort(-ratio[peaks])[:_MAX_LINES]]
    around = (peaks[:, None] + _AROUND) % view.bins
    strongest, both = _tone_powers(view, around)
    is_bare = both > _TONE_SHARE * excess[around].sum(axis=1)
    spurs = around[is_bare & (strongest < spur_limit(view) * floor[peaks])]
    lines = np.zeros(view.bins, np.float32)
    lines[spurs] = 1.2 * excess[spurs]
    dc = (np.arange(-2, 3) - view.first_bin) % view.bins
    # Flicker is narrower than a bin, so it leaves a quarter of its power in the next and no more.
    is_narrow = excess[dc[[1, 3]]].mean() < 0.5 * excess[dc[2]] + 0.5 * floor[dc[2]]
    if ratio[dc].max() < 2 * faint and is_narrow and ratio[dc[[0, 4]]].max() < 2:
        lines[dc] = _FLICKER_PEAKS * excess[dc]
    return lines


def _tone_powers(view: Spectrogram, columns: Array) -> tuple[Array, Array]:
    """The power of the strongest bare tone, and of the strongest two, in each row of `columns`."""
    series = view.frames[::2, view.place(columns)].transpose(1, 2, 0)
    spectra = power_of(fft(series * hann(series.shape[2]))).sum(axis=1) / HANN_POWER
    ordered = np.sort(spectra)
    highest = ordered[:, -2 * _TONE_BINS - 1 :] - ordered[:, [ordered.shape[1] // 2]]
    return highest[:, -_TONE_BINS:].sum(axis=1), highest.sum(axis=1)


def is_spur(view: Spectrogram, channel: Channel, noise: float) -> bool:
    """A weak line that carries nothing, or the flicker of a receiver around 0 Hz."""
    bins = view.bins
    if channel.power > spur_limit(view) * noise:
        return False
    if abs(channel.offset) < 1.5 / bins and channel.bandwidth < 2 / bins:
        return True
    power = power_of(channel.samples)
    noise_share = min(noise * channel.rate * bins / power.mean(), 0.9)
    # Noise alone makes a tone's power vary by this much; modulation adds to it, or widens it.
    variance_by_noise = noise_share * (2 - noise_share)
    is_plain = power.var() / power.mean() ** 2 < 1.3 * variance_by_noise + 0.03
    return bool(is_plain and channel.bandwidth < 0.8 / bins)


def is_remnant(view: Spectrogram, floor: Floats, least: Floats, box: Box) -> bool:
    """A stretch of a faint line that is always there, which another signal has interrupted."""
    if box.width > 6 or box.length > 0.8 * len(view.power):
        return False
    noise = float(floor[box.columns].sum())
    excess = view.energy(box) / box.length - noise
    always = float(least[box.columns].sum()) - noise
    return excess < min(2.5 * always, 2 * spur_limit(view) * noise / box.width)
