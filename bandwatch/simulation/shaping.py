"""Small tools that every simulated transmitter needs. Frequencies are in cycles a sample."""

import numpy as np
import scipy.fft
from numpy.random import Generator

from bandwatch.arrays import Array, Samples


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def chance(rng: Generator, probability: float) -> bool:
    return rng.random() < probability


def white_noise(rng: Generator, count: int) -> Samples:
    """Complex Gaussian noise of power 1."""
    return (rng.standard_normal(2 * count, np.float32) * np.float32(0.5**0.5)).view(np.complex64)


def phasor(cycles: Array) -> Samples:
    """exp(2 pi j cycles), wrapped first so that single precision is enough."""
    angle = (2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1).view(np.complex64)[..., 0]


def oscillate(frequency: Array) -> Samples:
    """A tone that follows `frequency`, with continuous phase."""
    return phasor(np.cumsum(frequency, dtype=np.float64))


def hold(values: Array, rate: float, count: int) -> Array:
    """Hold each value for 1 / rate samples, starting over when they run out."""
    return values.take((np.arange(count) * rate).astype(np.int64), mode="wrap")


def repeated(rng: Generator, symbols: Array) -> Array:
    """The symbols as they are, or as an idle radio sends them: much of each frame is the same."""
    if chance(rng, 0.7) or len(symbols) < 100:
        return symbols
    period = int(log_uniform(rng, 32, min(3000, len(symbols) / 2)))
    frame = symbols[:period].copy()
    if chance(rng, 0.4):  # padding, or a long preamble
        padding = int(period * rng.uniform(0.05, 0.4))
        frame[:padding] = np.resize(frame[: rng.choice([1, 2, 4])], padding)
    is_fixed = np.arange(len(symbols)) % period < period * rng.choice([0.15, 0.5, 1])
    return np.where(is_fixed, np.resize(frame, len(symbols)), symbols)


def blur(values: Array, sigma_samples: float) -> Array:
    """A Gaussian low-pass filter for real values."""
    size = scipy.fft.next_fast_len(len(values), real=True)
    response = np.exp(-2 * (np.pi * sigma_samples * scipy.fft.rfftfreq(size)) ** 2)
    spectrum = scipy.fft.rfft(values.astype(np.float32), size) * response.astype(np.float32)
    return np.asarray(scipy.fft.irfft(spectrum, size)[: len(values)])


def filtered(samples: Samples, frequencies: Array, gains: Array) -> Samples:
    """Apply the amplitude response that passes through the given points."""
    size = scipy.fft.next_fast_len(len(samples))
    response = np.interp(scipy.fft.fftfreq(size), frequencies, gains).astype(np.float32)
    return np.asarray(scipy.fft.ifft(scipy.fft.fft(samples, size) * response)[: len(samples)])


def wander(rng: Generator, count: int, knots: float) -> Array:
    """A smooth random curve of unit variance that turns about `knots` times."""
    coarse_count = scipy.fft.next_fast_len(int(min(knots, count)) + 2, real=True)
    coarse = rng.standard_normal(2 * coarse_count)
    smooth = scipy.fft.irfft(scipy.fft.rfft(coarse), 16 * coarse_count) * 8
    return np.asarray(np.interp(np.linspace(0, 8 * knots, count), np.arange(len(smooth)), smooth))


def resampled(samples: Array, count: int) -> Samples:
    """Stretch to `count` samples, dropping what no longer fits below the Nyquist frequency."""
    spectrum = scipy.fft.fft(samples.astype(np.complex64))
    half = min(len(samples), count) // 2
    stretched = np.zeros(count, np.complex64)
    stretched[:half], stretched[count - half :] = spectrum[:half], spectrum[len(samples) - half :]
    return np.asarray(scipy.fft.ifft(stretched) * np.float32(count / len(samples)))
