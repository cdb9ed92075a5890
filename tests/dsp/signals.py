"""Signals whose every property is known, made without the simulator."""

import numpy as np

from bandwatch.blocks import IqBlock, Stream
from bandwatch.emissions import find_emissions

RATE_HZ = 250e3
COUNT = 65536


def noise(seed=0, count=COUNT):
    """Of power 1."""
    return np.random.default_rng(seed).normal(0, 0.5**0.5, (count, 2)) @ [1, 1j]


def tone(frequency, count=COUNT):
    return np.exp(2j * np.pi * frequency * np.arange(count))


def flat_band(centre, width, snr_db, seed=1, count=COUNT):
    """Gaussian, with a brick-wall spectrum that stands `snr_db` over `noise`."""
    passed = np.abs(np.fft.fftfreq(count)) < width / 2
    band = np.fft.ifft(np.fft.fft(noise(seed, count)) * passed)
    return band * tone(centre, count) * 10 ** (snr_db / 20)


def bits(samples_per_bit, seed=2, count=COUNT):
    values = np.random.default_rng(seed).integers(0, 2, count // samples_per_bit + 1)
    values[::4], values[1::4] = 1, 0  # no long runs
    return values.repeat(samples_per_bit)[:count]


def gate(start, stop, count=COUNT):
    return (start <= np.arange(count)) & (np.arange(count) < stop)


def fsk(centre, deviation, samples_per_bit, count=COUNT, seed=2, smoothing=0):
    """`smoothing` is the sigma of a Gaussian filter, in bits."""
    levels = 2.0 * bits(samples_per_bit, seed, count) - 1
    if smoothing:
        response = np.exp(-2 * (np.pi * smoothing * samples_per_bit * np.fft.rfftfreq(count)) ** 2)
        levels = np.fft.irfft(np.fft.rfft(levels) * response, count)
    return np.exp(2j * np.pi * np.cumsum(centre + deviation * levels))


def ofdm(count=COUNT, size=128, prefix=16):
    """Of power 1, on every carrier."""
    cells = np.exp(0.5j * np.pi * np.random.default_rng(5).integers(4, size=(count // size, size)))
    bodies = np.fft.ifft(cells, norm="ortho")
    return np.c_[bodies[:, -prefix:], bodies].ravel()[:count]


def clipped(samples, limit):
    return samples.real.clip(-limit, limit) + 1j * samples.imag.clip(-limit, limit)


def found(samples, rate_hz=RATE_HZ, **options):
    """(emission, channel) pairs."""
    data = samples.astype(np.complex64).tobytes()
    block = IqBlock(Stream("t", "", "cf32", rate_hz), 0, data, 0, len(samples))
    return find_emissions(block, 2.5, **options)


def emissions(samples, rate_hz=RATE_HZ, **options):
    return [emission for emission, _ in found(samples, rate_hz, **options)]
