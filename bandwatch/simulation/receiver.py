"""A cheap receiver: its noise, and the faults that it adds to whatever is on the air."""

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Samples
from bandwatch.simulation.junk import junk
from bandwatch.simulation.shaping import (
    chance,
    filtered,
    log_uniform,
    phasor,
    resampled,
    wander,
    white_noise,
)

_HEADROOM = 4.5  # full scale over the RMS level, when the gain is well set


def receive(
    rng: Generator, air: Samples, overdrive: float = 0, peak: float | None = None
) -> Samples:
    """Add noise of power 1 to `air` and digitise it, with full scale at 1.

    `overdrive` is the peak level in units of full scale; 0 sets the gain well. The gain is set
    for `peak`, or else for the peak of these samples.
    """
    count = len(air)
    samples = air + white_noise(rng, count)
    for _ in range(rng.choice([0, 0, 1, 3, 8])):
        spur = phasor(rng.uniform(-0.5, 0.5) * np.arange(count) + rng.random())
        samples += spur * np.float32(np.sqrt(log_uniform(rng, 50, 10_000) / count))
    if chance(rng, 0.7):
        edge, floor = rng.uniform(0.36, 0.46), log_uniform(rng, 0.1, 0.8)
        ripple = rng.lognormal(0, 0.04, 6)
        corners = np.r_[-0.5, np.linspace(-edge, edge, 6), 0.5]
        samples = filtered(samples, corners, np.r_[floor, ripple, floor])
    if chance(rng, 0.6):  # unequal I and Q paths make an image
        samples += samples.conj() * np.complex64(
            log_uniform(rng, 0.002, 0.05) * 1j ** (4 * rng.random())
        )
    if not peak and chance(rng, 0.06):  # automatic gain steps
        samples[rng.integers(count) :] *= np.float32(log_uniform(rng, 0.3, 3))
    if chance(rng, 0.8):
        flicker = wander(rng, count, 40) + 1j * wander(rng, count, 40)
        samples += complex(*rng.normal(0, log_uniform(rng, 0.05, 5), 2)) + flicker * rng.uniform(
            0, 0.1
        )
    peak = peak or float(np.abs(samples).max())
    if overdrive > 1.5 and chance(rng, 0.4):  # the tuner saturates first, and makes no harmonics
        samples /= np.hypot(1, np.abs(samples) * np.float32(overdrive / peak / rng.uniform(1, 2)))
    gain = overdrive / peak if overdrive else rng.uniform(0.2, 1) / max(peak, _HEADROOM)
    parts = np.clip(samples.view(np.float32) * np.float32(gain), -1, 1)
    # Eight bits, where their steps would not drown the noise that the scene's SNRs refer to.
    if gain * 128 > 1.5 and chance(rng, 0.7):
        parts = (np.minimum(np.floor(parts * 128), 127) + np.float32(0.5)) / 128
    return np.asarray(parts, np.float32).view(np.complex64)


def bad_site(rng: Generator, count: int) -> Samples:
    """What is heard indoors besides the receiver's own noise: a hump at 0 Hz, whistles, buzz."""
    heard = np.zeros(count, np.complex64)
    if chance(rng, 0.4):
        corners = np.linspace(-0.5, 0.5, 513)
        hump = rng.uniform(1, 6) / np.hypot(1, corners / log_uniform(rng, 0.002, 0.05))
        heard += filtered(white_noise(rng, count), corners, hump)
    for _ in range(rng.choice([0, 1, 2, 4])):
        wobble = log_uniform(rng, 0.01, 3) * wander(rng, count, log_uniform(rng, 3, 300))
        whistle = phasor(rng.uniform(-0.5, 0.5) * np.arange(count) + wobble)
        heard += whistle * np.float32(np.sqrt(log_uniform(rng, 2000, 25_000) / count))
    for _ in range(rng.choice([0, 0, 1, 3])):  # the rough harmonics of a switching supply
        cycles = log_uniform(rng, 100, 1500)
        rough = wander(rng, count, cycles) + 1j * wander(rng, count, cycles)
        rough *= np.sqrt(min(cycles * log_uniform(rng, 2, 40) / count, 1) / 2)
        heard += rough * phasor(rng.uniform(-0.5, 0.5) * np.arange(count))
    if chance(rng, 0.4):
        buzz = junk(rng, count, 1.5)
        heard += buzz * np.float32(log_uniform(rng, 0.3, 1.5) / buzz.std())
    return heard


def channel_filtered(rng: Generator, samples: Samples, low: float, high: float) -> Samples:
    """As saved from behind a filter that passes `low` to `high`, perhaps with a tilt."""
    edge, stopped = log_uniform(rng, 0.005, 0.1), log_uniform(rng, 1e-4, 0.2)
    slope = np.geomspace(stopped, 1, 6)
    corners = np.r_[np.linspace(low - edge, low, 6), np.linspace(high, high + edge, 6)]
    tilt = rng.lognormal(0, rng.choice([0, 0.25]))
    passed = filtered(samples, corners, np.r_[slope * tilt, slope[::-1] / tilt])
    return passed + white_noise(rng, len(passed)) * np.float32(passed.std() * 1e-4)


def upsampled(rng: Generator, samples: Samples, count: int) -> Samples:
    """As saved by a program that raises the rate: the receiver's whole band, amid silence."""
    passed = len(samples) / count / 2 - rng.uniform(0, 0.05)
    stretched = channel_filtered(rng, resampled(samples, count), -passed, passed)
    return stretched + white_noise(rng, count) * np.float32(
        samples.std() * log_uniform(rng, 1e-5, 1e-3)
    )


def to_cu8(samples: Samples) -> bytes:
    """The bytes that a dongle would send."""
    return np.clip(np.floor(samples.view(np.float32) * 128 + 128), 0, 255).astype("u1").tobytes()
