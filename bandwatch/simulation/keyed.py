"""Transmitters that switch their amplitude or frequency: remotes, sensors, pagers, radar.

Each takes a sample count and the rough width to occupy, as a share of the sample rate.
"""

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Array, Samples
from bandwatch.simulation.linear import pulse_shaped
from bandwatch.simulation.shaping import (
    blur,
    chance,
    hold,
    log_uniform,
    oscillate,
    phasor,
    repeated,
    wander,
)

MIN_CHIPS = 10


def packet_chips(rng: Generator, keyed_off: bool) -> Array:
    """One packet as 0 and 1 at the chip rate: a preamble, then bits in some line code."""
    bits = rng.random(int(log_uniform(rng, 24, 600))) < rng.choice([0.5, 0.5, 0.3, 0.7])
    short, long = rng.integers(1, 3), rng.integers(3, 5)
    gap = rng.integers(2, 6)
    codes = [
        ([0], [1]),
        ([0, 1], [1, 0]),  # Manchester
        ([1] * short + [0] * long, [1] * long + [0] * short),  # PWM with a fixed period
        ([1] * short + [0] * short, [1] * long + [0] * short),  # PWM with a fixed gap
        ([1] + [0] * gap, [1] + [0] * 2 * gap),  # PPM
    ]
    shares = [0.15, 0.25, 0.2, 0.15, 0.25] if keyed_off else [0.64, 0.22, 0.07, 0.07, 0]
    zero, one = codes[rng.choice(len(codes), p=shares)]
    preamble = [1, 0] * int(rng.choice([0, 4, 8, 16, 32]))
    sync = [1] * rng.integers(0, 9) + [0] * rng.integers(0, 9)
    return np.array(preamble + sync + [chip for bit in bits for chip in (one if bit else zero)])


def _morse_chips(rng: Generator) -> Array:
    """Marks of one or three units, and spaces of one, three or seven."""
    marks = rng.choice([1, 3], 200)
    spaces = rng.choice([1, 3, 7], 200, p=[0.66, 0.28, 0.06])
    return np.repeat(np.tile([1, 0], 200), np.c_[marks, spaces].ravel())


def _chip_rate(rate: float, count: float) -> float:
    return min(max(rate, MIN_CHIPS / count), 0.5)


def _keyed_carrier(rng: Generator, keying: Array, chip_rate: float) -> Samples:
    """Key a cheap oscillator, which may restart, pull in frequency and overshoot on each pulse."""
    count = len(keying)
    rises = np.diff(keying > 0.5 * keying.max(), prepend=False) & (keying > 0.5 * keying.max())
    pulse = np.cumsum(rises)
    age_chips = (np.arange(count) - np.r_[0, np.flatnonzero(rises)][pulse]) * chip_rate
    settling = np.exp(-(age_chips / log_uniform(rng, 0.05, 2)).astype(np.float32))
    envelope = blur(keying, log_uniform(rng, 0.003, 0.25) / chip_rate)
    if chance(rng, 0.4):
        envelope *= 1 + rng.uniform(-0.5, 0.5) * settling
    pull = rng.choice([-1, 1]) * log_uniform(rng, 0.3, 40) * chip_rate * chance(rng, 0.6)
    if chance(rng, 0.5):  # it slides away as it starts, and again as it dies
        slide = 1 - blur(keying, log_uniform(rng, 0.03, 0.3) / chip_rate) / keying.max()
        settling = settling * rng.integers(2) + 6 * slide.clip(0, 1) ** 2
    carrier = oscillate(np.clip(pull, -0.1, 0.1) * settling)
    if chance(rng, 0.4):
        carrier *= phasor(rng.random(pulse[-1] + 1))[pulse]
    return np.asarray(envelope * carrier, np.complex64)


def ook(rng: Generator, count: int, width: float) -> Samples:
    if width > 0.5:
        return _squitters(rng, count)
    if chance(rng, 0.75 if count * width < 400 else 0.1):  # by hand, with soft edges
        unit_rate = min(max(width / log_uniform(rng, 4, 25), rng.uniform(5, 12) / count), 0.25)
        keying = hold(_morse_chips(rng), unit_rate, count)
        return blur(keying, log_uniform(rng, 0.003, 0.15) / unit_rate).astype(np.complex64)
    chip_rate = _chip_rate(width / log_uniform(rng, 3, 20), count / 2)
    pause = np.zeros(int(min(int(rng.integers(0, 40)), 0.02 * count * chip_rate)))
    keying = hold(np.r_[1, 0, packet_chips(rng, keyed_off=True), pause], chip_rate, count)
    leak = log_uniform(rng, 0.005, 0.2) * chance(rng, 0.25)
    samples = _keyed_carrier(rng, np.maximum(keying, leak), chip_rate)
    if chance(rng, 0.35):  # a spurious mode of the oscillator, keyed along with it
        beside = min(width * log_uniform(rng, 0.4, 12), 0.25)
        spread = wander(rng, count, count * beside * log_uniform(rng, 0.01, 0.5)) * rng.integers(3)
        mode = log_uniform(rng, 0.04, 0.4) * phasor(beside * np.arange(count) + spread / 3)
        samples *= 1 + (mode if chance(rng, 0.6) else mode.real * rng.choice([1, 1j]))
    if chance(rng, 0.15):  # a weaker carrier close by, which clipping may squash during the pulses
        beside = min(width * log_uniform(rng, 0.1, 8), 0.25)
        strength = log_uniform(rng, 0.08, 0.4) * (1 - rng.integers(2) * keying)
        samples += (strength * phasor(beside * np.arange(count))).astype(np.complex64)
    return samples


def _squitters(rng: Generator, count: int) -> Samples:
    """Very short packets at a sample or two a chip, each from another transmitter, as in ADS-B."""
    samples = np.zeros(count, np.complex64)
    chip_rate, mean_gap = rng.uniform(0.4, 1), log_uniform(rng, 30, 30 + count / 8)
    start = 0
    while start < count:
        bits = rng.random(rng.choice([56, 112])) < 0.5
        chips = np.r_[1, 0, 1, 0, 0, 0, 0, 1, 0, 1, [0] * 6, np.c_[bits, ~bits].ravel()]
        length = min(int(len(chips) / chip_rate), count - start)
        late = rng.uniform(0, 0.5)
        pulses = np.convolve(hold(chips, chip_rate, length), [1 - late, late])[:length]
        carrier = phasor(rng.random() + rng.normal(0, 0.04) * np.arange(length))
        samples[start : start + length] = pulses * carrier * log_uniform(rng, 0.3, 1)
        start += length + int(rng.exponential(mean_gap))
    return samples


def ask(rng: Generator, count: int, width: float) -> Samples:
    chip_rate = _chip_rate(width / log_uniform(rng, 1.5, 6), count / 3)
    if chance(rng, 0.35):  # a time signal: a carrier that dips now and then
        chip_rate = rng.uniform(10, 50) / count
        levels = np.where((np.arange(60) + rng.integers(10)) % 10 < rng.integers(1, 3), 0.15, 1)
        code = hold(rng.choice([-1, 1], 512), width / rng.uniform(1, 4), count) * rng.uniform(
            0, 0.045
        )
        envelope = blur(hold(levels, chip_rate, count), 1 / width)
        return np.asarray(envelope * phasor(blur(code, 0.3 / width)), np.complex64)
    if chance(rng, 0.5):
        levels = np.linspace(rng.uniform(0, 0.3), 1, 4)[rng.integers(0, 4, 4096)]
    else:
        levels = np.maximum(packet_chips(rng, keyed_off=True), rng.uniform(0.25, 0.55))
    envelope = blur(hold(levels, chip_rate, count), log_uniform(rng, 0.02, 0.3) / chip_rate)
    return envelope.astype(np.complex64)


def pulse_train(rng: Generator, count: int, width: float) -> Samples:
    chip_rate = _chip_rate(width / log_uniform(rng, 2, 6), count / 12)
    period = int(min(log_uniform(rng, 14, 200), count * chip_rate / 20))
    return _keyed_carrier(rng, hold(np.arange(period) == 0, chip_rate, count) * 1.0, chip_rate)


def _shift_keyed(
    rng: Generator, levels: Array, rate: float, index: float, sigma_symbols: float, count: int
) -> Samples:
    """Send `levels`, spaced by 1, at a modulation index; perhaps after a plain tone."""
    frequency = hold(levels, rate, count).astype(np.float32)
    if chance(rng, 0.25):
        tone = int(min(rng.uniform(0.03, 0.7) * count, count - MIN_CHIPS / rate))
        frequency = np.roll(frequency, tone)
        frequency[: max(tone, 0)] = rng.choice([levels.min(), 0, levels.max()])
    frequency = blur(frequency, sigma_symbols / rate)
    # No filter is flat, so the tones seldom arrive equally strong.
    tilt = 1 + rng.uniform(-0.4, 0.4) * chance(rng, 0.4) * frequency / np.abs(levels).max()
    return np.asarray(oscillate(frequency * index * rate) * tilt, np.complex64)


def _gaussian_sigma_symbols(bandwidth_time: float) -> float:
    return float(np.sqrt(np.log(2)) / (2 * np.pi * bandwidth_time))


def _through_audio(rng: Generator, levels: int, count: int, width: float) -> Samples:
    """Data put through an FM radio's audio path: any deviation, no DC, a tilt, and hiss."""
    index = log_uniform(rng, 0.3, 3)  # between the outermost tones
    rate = _chip_rate(min(width / (index + 1), 0.3), count / 8)
    symbols = repeated(rng, rng.integers(0, levels, int(count * rate) + 1)) / (levels - 1) - 0.5
    if chance(rng, 0.6):
        wave = pulse_shaped(rng, symbols, count).real
    else:
        wave = blur(hold(symbols, rate, count), rng.uniform(0.1, 0.35) / rate)
    wave = wave - chance(rng, 0.6) * blur(wave, log_uniform(rng, 5, 100) / rate)
    wave = wave + rng.uniform(-0.5, 0.8) * chance(rng, 0.5) * blur(wave, 0.7 / rate)
    hiss = blur(rng.standard_normal(count), log_uniform(rng, 0.08, 0.4) / rate)
    wave = wave / wave.std() + hiss / hiss.std() * log_uniform(rng, 0.02, 0.35)
    return oscillate(wave * symbols.std() * index * rate)


def fsk2(rng: Generator, count: int, width: float) -> Samples:
    """Two tones, hard-switched or Gaussian-shaped (GFSK), from narrow to very wide deviation."""
    if count * width > 500 and chance(rng, 0.15):
        return _through_audio(rng, 2, count, width)
    index = log_uniform(rng, 0.55, 4) if chance(rng, 0.6) else log_uniform(rng, 4, 300)
    index = rng.uniform(0.25, 0.42) if chance(rng, 0.05) else index
    index = float(np.ceil(index)) if chance(rng, 0.15) else index  # which makes spectral lines
    rate = _chip_rate(width / (index + 1.2), count)
    index = min(index, 0.7 / rate)
    sigma = _gaussian_sigma_symbols(log_uniform(rng, 0.3, 1))
    sigma = sigma if chance(rng, 0.45) else log_uniform(rng, 0.004, 0.1)
    chips = np.concatenate([packet_chips(rng, keyed_off=False) for _ in range(rng.integers(1, 3))])
    chips = rng.integers(0, 2, 8192) if chance(rng, 0.3) else chips
    chips = repeated(rng, chips)
    return _shift_keyed(rng, chips - 0.5, rate, index, sigma, count)


def fsk4(rng: Generator, count: int, width: float) -> Samples:
    if count * width > 500 and chance(rng, 0.35):
        return _through_audio(rng, 4, count, width)
    index = rng.uniform(0.2, 0.42) if chance(rng, 0.7) else log_uniform(rng, 0.4, 5)
    rate = _chip_rate(width / (3 * index + 1), count / 3)
    symbols = repeated(rng, rng.integers(0, 4, int(count * rate) + 1)) - 1.5
    if index < 0.42 and chance(rng, 0.55):  # raised-cosine pulses, as in DMR and P25
        return oscillate(pulse_shaped(rng, symbols, count).real * index * rate)
    sigma = rng.uniform(0.15, 0.33) if chance(rng, 0.6) else log_uniform(rng, 0.01, 0.15)
    return _shift_keyed(rng, symbols, rate, index, sigma, count)


def mfsk(rng: Generator, count: int, width: float) -> Samples:
    """Many tones, one at a time, as in FT8, ALE and Olivia."""
    tones, index = int(rng.choice([6, 8, 8, 8, 16, 32, 64])), rng.choice([1, 1, 1, 2, 2, 4])
    rate = max(width / (tones * index + 1), MIN_CHIPS / count)
    index = min(index, 0.7 / rate / tones)
    symbols = repeated(rng, rng.integers(0, tones, 4096)) - (tones - 1) / 2
    return _shift_keyed(rng, symbols, rate, index, log_uniform(rng, 0.005, 0.1), count)


def gmsk(rng: Generator, count: int, width: float) -> Samples:
    """MSK and GMSK, sometimes in time slots of differing power."""
    rate = _chip_rate(width, count / 3)
    bits = rng.integers(0, 2, (256, 156))
    bits[rng.random(256) < rng.choice([0, 0, 0.5, 0.9])] = bits[0]  # idle slots repeat a filler
    bits = bits.ravel() if chance(rng, 0.6) else repeated(rng, packet_chips(rng, keyed_off=False))
    sigma = _gaussian_sigma_symbols(rng.uniform(0.25, 0.6)) if chance(rng, 0.8) else 0.02
    samples = _shift_keyed(rng, bits - 0.5, rate, 0.5, sigma, count)
    if chance(rng, 0.3):
        slots = np.repeat(rng.uniform(rng.uniform(0.2, 1), 1, 8), 156)
        slots[np.arange(len(slots)) % 156 < 5] *= rng.random()
        samples *= blur(hold(slots, rate, count), 1 / rate)
    return samples


def carrier(rng: Generator, count: int, width: float) -> Samples:
    """A bare carrier, which Doppler shift may carry through a few dozen cycles a block."""
    sweep = min(log_uniform(rng, 0.5, 90), count / 8) * chance(rng, 0.5)
    jitter = wander(rng, count, log_uniform(rng, 1, 20)) * log_uniform(rng, 0.001, 0.1)
    return phasor(jitter + sweep / 2 * np.linspace(-0.5, 0.5, count) ** 2)
