"""Transmitters of sound, and of sweeps."""

import numpy as np
import scipy.fft
from numpy.random import Generator

from bandwatch.arrays import Array, Samples
from bandwatch.simulation.shaping import (
    blur,
    chance,
    filtered,
    hold,
    log_uniform,
    oscillate,
    phasor,
    resampled,
    wander,
    white_noise,
)

_AUDIO_TOP = 0.25  # audio is made with its highest frequency here, then stretched


def _voices(rng: Generator, count: int, voices: int) -> Samples:
    """Harmonic sounds: one voice that glides, or several that hold notes."""
    total = np.zeros(count, np.complex64)
    for _ in range(voices):
        pitch = _AUDIO_TOP * log_uniform(rng, 0.025, 0.12)
        steps = hold(rng.standard_normal(64), 1 / log_uniform(rng, 800, 8000), count)
        bend = 0.08 * wander(rng, count, count / 2500 + 1) if voices == 1 else 0.2 * steps
        fundamental = oscillate(pitch * np.exp(bend))
        harmonic = fundamental
        for _ in range(min(int(_AUDIO_TOP / pitch), 24 // voices)):
            total += harmonic * np.complex64(rng.lognormal(0, 0.7) * np.exp(6.3j * rng.random()))
            harmonic = harmonic * fundamental
    return total


def audio(rng: Generator, count: int, top: float, voiced: bool = False) -> Samples:
    """Speech-, music- or noise-like sound up to `top`, as an analytic signal whose real part
    peaks near 1."""
    length = scipy.fft.next_fast_len(max(int(count * top / _AUDIO_TOP), 128))
    kind = rng.choice(["speech", "music", "noise", "tones"], p=[0.45, 0.2, 0.28, 0.07])
    if kind == "tones" and not voiced:
        pitches = rng.uniform(0.1, 1, rng.integers(1, 4)) * _AUDIO_TOP
        sound = phasor(pitches[:, None] * np.arange(length)).sum(axis=0)
    elif kind == "noise":  # unvoiced or processed speech, a crowd, or dense music
        sound = white_noise(rng, length)
    else:
        sound = _voices(rng, length, 1 if kind == "speech" else int(rng.integers(2, 6)))
        sound += white_noise(rng, length) * np.float32(sound.std() * log_uniform(rng, 0.01, 0.5))
    lowest, edge = rng.uniform(0.02, 0.12), log_uniform(rng, 0.005, 0.1)
    corners = _AUDIO_TOP * np.r_[lowest * (1 - 10 * edge), np.linspace(lowest, 1 - edge, 8), 1]
    slope = rng.uniform(0.4 if voiced else 0, 1.3)
    gains = rng.lognormal(0, log_uniform(rng, 0.03, 1.2), 8) * np.arange(1, 9) ** -slope
    sound = filtered(sound, corners, np.r_[0, gains, 0])
    if voiced or chance(rng, 0.75 if kind == "speech" else 0.6):  # syllables, and pauses
        syllables = wander(rng, length, length / log_uniform(rng, 400, 4000) + 2)
        loudness = syllables - syllables.max() + rng.uniform(1, 5)
        sound = sound * np.maximum(loudness, log_uniform(rng, 0.02, 0.3))
    sound = resampled(sound, count)
    return np.asarray(sound / np.quantile(np.abs(sound.real[::7]), 0.99), np.complex64)


def _scan_lines(rng: Generator, count: int, width: float) -> Samples:
    """A picture sent by FM, line by line with sync pulses: analogue video, SSTV and fax."""
    period = min(log_uniform(rng, 150, 1000) / width, count / 4)
    lines, pixels = int(count / period) + 1, 256
    shades = [wander(rng, pixels, log_uniform(rng, 2, 128)) for _ in range(3)]
    mix = np.stack([wander(rng, lines, lines / 40 + 1) for _ in shades], axis=1)
    picture = np.tanh(mix @ shades * rng.uniform(0.2, 1.5) + rng.normal(0, 0.5))
    picture += rng.normal(0, log_uniform(rng, 0.01, 0.3), picture.shape)
    picture[:, : int(pixels * rng.uniform(0.02, 0.1))] = -rng.uniform(1.5, 2)
    levels = blur(hold(picture.ravel(), pixels / period, count), 0.5 / width)
    colour = phasor(rng.uniform(0.2, 0.5) * width * np.arange(count)).real * rng.choice([0, 0.2])
    return oscillate((levels + colour + 0.4) * width / 3.2)


def _tone_data(rng: Generator, count: int, top: float) -> Array:
    """Audio FSK, as packet radio and paging put through a voice channel."""
    marks = hold(rng.integers(0, 2, 4096), top * rng.uniform(0.1, 0.45), count)
    return oscillate(top * (0.4 + rng.uniform(0.1, 0.4) * marks)).real


def wide_fm(rng: Generator, count: int, width: float) -> Samples:
    """Broadcast FM, mono or with a stereo multiplex; `width` is that of its 200 kHz channel."""
    if chance(rng, 0.15):
        return _scan_lines(rng, count, width)
    khz = width / 200
    programme = audio(rng, count, log_uniform(rng, 2, 15) * khz).real
    programme = np.tanh(2 * programme) if chance(rng, 0.4) else programme
    if chance(rng, 0.6):
        pilot = phasor(19 * khz * np.arange(count))
        difference = audio(rng, count, 15 * khz).real * rng.uniform(0.05, 0.5)
        programme = 0.8 * programme + 0.1 * pilot.imag + difference * (pilot**2).imag
    return oscillate(75 * khz * log_uniform(rng, 0.15, 1.2) * programme)


def narrow_fm(rng: Generator, count: int, width: float) -> Samples:
    if count * width > 1500 and chance(rng, 0.3):
        return _scan_lines(rng, count, width)
    index = log_uniform(rng, 0.4, 2)
    top = min(width / (2 * index + rng.uniform(0.5, 1.5)), 0.4)
    sound = _tone_data(rng, count, top) if chance(rng, 0.07) else audio(rng, count, top).real
    sound = np.tanh(rng.uniform(1, 2.5) * sound) if chance(rng, 0.5) else sound
    if chance(rng, 0.2):  # nobody speaks: the microphone hears only the room
        sound = sound * log_uniform(rng, 0.04, 0.3)
    squelch_tone = phasor(rng.uniform(0.02, 0.08) * top * np.arange(count)).real
    return oscillate(index * top * (sound + 0.15 * rng.integers(2) * squelch_tone))


def am(rng: Generator, count: int, width: float) -> Samples:
    sound = audio(rng, count, width / 2).real
    if chance(rng, 0.5):  # broadcasters compress
        drive = rng.uniform(0.5, 2.5)
        sound = np.tanh(drive * sound) / np.tanh(drive)
    return np.maximum(1 + rng.uniform(0.25, 1) * sound, 0).astype(np.complex64)


def ssb(rng: Generator, count: int, width: float) -> Samples:
    # Steady tones or steady noise in one sideband would be just that.
    return audio(rng, count, min(width, 0.45), voiced=True)


def chirp(rng: Generator, count: int, width: float) -> Samples:
    """Linear sweeps: sawtooth, triangular, pulsed, or cyclically shifted to carry data (LoRa)."""
    period = min(log_uniform(rng, 32, 4096) / width, count / rng.uniform(0.8, 3))
    sweep, progress = np.divmod(np.arange(count) / period, 1)
    kind = rng.choice(["sawtooth", "triangle", "pulsed", "data"], p=[0.2, 0.1, 0.1, 0.6])
    if kind == "triangle":
        progress = np.where(sweep % 2, 1 - progress, progress)
    if kind == "data":
        shifts = rng.random(int(sweep[-1]) + 1)
        shifts[: rng.integers(0, 9)] = 0
        progress = (progress + shifts[sweep.astype(np.int64)]) % 1
    samples = oscillate((progress - 0.5) * width)
    if kind == "pulsed" and period < count / 20:
        samples *= sweep % rng.integers(2, 5) == 0
    return samples
