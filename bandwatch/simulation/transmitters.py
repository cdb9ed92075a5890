"""A transmitter for each label, with the drift and fading that lie between it and a receiver."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.fft
from numpy.random import Generator

from bandwatch.arrays import Floats, Samples
from bandwatch.dsp.spectra import occupied_band, power_of
from bandwatch.results import UNKNOWN
from bandwatch.simulation import analogue, keyed, linear
from bandwatch.simulation.junk import junk
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.simulation.shaping import (
    chance,
    filtered,
    log_uniform,
    oscillate,
    phasor,
    wander,
    white_noise,
)

Transmitter = Callable[[Generator, int, float], Samples]

TRANSMITTERS: dict[str, Transmitter] = {
    "OOK": keyed.ook,
    "ASK": keyed.ask,
    "PULSE": keyed.pulse_train,
    "2FSK": keyed.fsk2,
    "4FSK": keyed.fsk4,
    "GMSK": keyed.gmsk,
    "MFSK": keyed.mfsk,
    **{
        label: partial(linear.single_carrier, label)
        for label, family in FAMILY_OF.items()
        if family in ("PSK", "QAM")
    },
    "PM": linear.residual_carrier,
    "OFDM": linear.ofdm,
    "SC-FDMA": partial(linear.ofdm, is_spread=True),
    "WBFM": analogue.wide_fm,
    "NBFM": analogue.narrow_fm,
    "AM": analogue.am,
    "SSB": analogue.ssb,
    "CHIRP": analogue.chirp,
    "CARRIER": keyed.carrier,
    UNKNOWN: junk,
}


def transmit(rng: Generator, label: str, count: int, width: float) -> Samples:
    """`count` samples at unit power, about `width` of the sample rate wide, as they arrive."""
    samples = TRANSMITTERS[label](rng, count, width)
    cheap = label in ("OOK", "2FSK")
    if chance(rng, 0.6):
        drift = log_uniform(rng, 0.01, 30 if cheap else 0.5) * wander(rng, count, rng.uniform(1, 3))
        jitter = log_uniform(rng, 0.002, 0.06 if cheap else 0.015)
        phase_noise = jitter * wander(
            rng, count, count * min(width, 1) * log_uniform(rng, 0.003, 0.1)
        )
        samples = samples * phasor(drift * min(1, count * width / 2000) + phase_noise)
    if label == "OOK" and count * width > 1000 and chance(rng, 0.12):  # an LC oscillator, in a hand
        course = wander(rng, count, log_uniform(rng, 1, 20))
        samples = samples * oscillate(course * min(width, 0.1) * log_uniform(rng, 0.03, 0.8))
    if chance(rng, 0.12):  # Doppler shift, of up to a tenth of the width
        sweep = min(log_uniform(rng, 0.002, 0.1) * count * min(width, 1), 300)
        samples = samples * phasor(sweep / 2 * np.linspace(-0.5, 0.5, count) ** 2)
    if chance(rng, 0.3):
        depth = rng.uniform(0, 0.25) if chance(rng, 0.75) else rng.uniform(0.25, 0.6)
        fading = np.exp(depth * wander(rng, count, log_uniform(rng, 0.5, 8)))
        samples = samples * fading.astype(np.float32)
    if cheap and chance(rng, 0.3):  # the oscillator's own noise, which is keyed along with it
        samples = samples * (1 + white_noise(rng, count) * np.float32(log_uniform(rng, 0.01, 0.15)))
    if FAMILY_OF[label] in ("OOK", "FSK", "PSK", "QAM") and chance(rng, 0.25):
        samples = samples * _packets(rng, count, width)
    if cheap and chance(rng, 0.15):  # the oscillator runs, and leaks, before the amplifier starts
        samples[: int(count * rng.uniform(0.05, 0.4))] *= log_uniform(rng, 0.03, 0.5)
    if cheap and chance(rng, 0.2):  # a weak battery sags, or the receiver's gain backs off
        progress = np.linspace(-rng.uniform(0, 2), 1, count, dtype=np.float32).clip(0)
        samples = samples * np.float32(log_uniform(rng, 0.15, 1)) ** progress
    if chance(rng, 0.3):
        ramp = int(min(log_uniform(rng, 1, 30) / width, count / 10)) + 1
        samples[:ramp] *= np.linspace(0, 1, ramp)
    if chance(rng, 0.35):
        is_far = label in ("OFDM", "GMSK") or chance(rng, 0.15)
        samples = _with_echoes(rng, samples, width, 0.6 if is_far else 0.25)
    if FAMILY_OF[label] in ("FSK", "PSK", "FM") and width < 0.6 and chance(rng, 0.15):
        samples = _through_filter(rng, samples)
    samples = samples.conj() if chance(rng, 0.5) else samples
    return np.asarray(samples / np.sqrt(np.mean(np.abs(samples) ** 2) + 1e-30), np.complex64)


def _packets(rng: Generator, count: int, width: float) -> Floats:
    """An envelope of a few packets, each at its own level, with short pauses between them."""
    packets = int(np.clip(count * width / 300, 1, rng.integers(2, 9)))
    pause = min(log_uniform(rng, 0.0003, 0.04) * 50_000, 0.4 * count / packets)
    packet, place = np.divmod(np.arange(count) + pause / 2, count / packets)
    levels = rng.lognormal(0, rng.choice([0.02, 0.3]), packets + 1)[packet.astype(np.int64)]
    return np.where(place > pause, levels, rng.choice([0, 0, 0.1])).astype(np.float32)


def _through_filter(rng: Generator, samples: Samples) -> Samples:
    """A tight filter in the transmitter or the receiver, which ripples a steady envelope."""
    spectrum = scipy.fft.fftshift(power_of(scipy.fft.fft(samples)))
    low, high = np.array(occupied_band(spectrum, rng.uniform(0.93, 0.995))) / len(samples) - 0.5
    edge = (high - low) * rng.uniform(0.05, 0.4)
    return filtered(
        samples, np.array([low - edge, low, high, high + edge]), np.array([0.01, 1, 1, 0.01])
    )


def _with_echoes(rng: Generator, samples: Samples, width: float, strongest: float) -> Samples:
    size = scipy.fft.next_fast_len(len(samples))
    frequency = scipy.fft.fftfreq(size)
    response = np.ones(size, np.complex64)
    longest = 2 if strongest < 0.5 else log_uniform(rng, 2, 30)
    for delay in rng.uniform(0.1, longest, 2) / width:
        response += rng.uniform(0, strongest) * phasor(rng.random() - frequency * delay)
    return np.asarray(scipy.fft.ifft(scipy.fft.fft(samples, size) * response)[: len(samples)])
