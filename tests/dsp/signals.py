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


def fsk(centre, deviation, samples_per_bit, count=COUNT):
    frequency = centre + deviation * (2 * bits(samples_per_bit, count=count) - 1)
    return np.exp(2j * np.pi * np.cumsum(frequency))


def found(samples, rate_hz=RATE_HZ):
    """(emission, channel) pairs."""
    data = samples.astype(np.complex64).tobytes()
    return find_emissions(IqBlock(Stream("t", "", "cf32", rate_hz), 0, data, 0, len(samples)), 2.5)


def emissions(samples, rate_hz=RATE_HZ):
    return [emission for emission, _ in found(samples, rate_hz)]
