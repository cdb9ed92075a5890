"""A transmitter for each label, with the drift and fading that lie between it and a receiver."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.fft
from numpy.random import Generator

from bandwatch.arrays import Floats, Samples
from bandwatch.results import UNKNOWN
from bandwatch.simulation import analogue, keyed, linear
from bandwatch.simulation.junk import junk
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.simulation.shaping import chance, log_uniform, phasor, wander

Transmitter = Callable[[Generator, int, float], Samples]

TRANSMITTERS: dict[str, Transmitter] = {
    "OOK": keyed.ook,
    "ASK": keyed.ask,
    "PULSE": keyed.pulse_train,
    "2FSK": keyed.fsk2,
    "4FSK": keyed.fsk4,
    "GMSK": keyed.gmsk,
    **{
        label: partial(linear.single_carrier, label)
        for label, family in FAMILY_OF.items()
        if family in ("PSK", "QAM")
    },
    "OFDM": linear.ofdm,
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
    if chance(rng, 0.3):
        fading = np.exp(rng.uniform(0, 0.25) * wander(rng, count, log_uniform(rng, 0.5, 6)))
        samples = samples * fading.astype(np.float32)
    if FAMILY_OF[label] in ("OOK", "FSK", "PSK", "QAM") and chance(rng, 0.25):
        samples = samples * _packets(rng, count, width)
    if cheap and chance(rng, 0.15):  # the oscillator runs, and leaks, before the amplifier starts
        samples[: int(count * rng.uniform(0.05, 0.4))] *= log_uniform(rng, 0.03, 0.5)
    if cheap and chance(rng, 0.2):  # a weak battery sags
        samples = samples * np.geomspace(1, rng.uniform(0.3, 1), count, dtype=np.float32)
    if chance(rng, 0.3):
        ramp = int(min(log_uniform(rng, 1, 30) / width, count / 10)) + 1
        samples[:ramp] *= np.linspace(0, 1, ramp)
    if chance(rng, 0.35):
        samples = _with_echoes(rng, samples, width, 0.6 if label in ("OFDM", "GMSK") else 0.25)
    samples = samples.conj() if chance(rng, 0.5) else samples
    return np.asarray(samples / np.sqrt(np.mean(np.abs(samples) ** 2)), np.complex64)


def _packets(rng: Generator, count: int, width: float) -> Floats:
    """An envelope of a few packets, each at its own level, with short pauses between them."""
    packets = int(np.clip(count * width / 300, 1, rng.integers(2, 9)))
    pause = min(log_uniform(rng, 0.0003, 0.04) * 50_000, 0.4 * count / packets)
    packet, place = np.divmod(np.arange(count) + pause / 2, count / packets)
    levels = rng.lognormal(0, rng.choice([0.02, 0.3]), packets + 1)[packet.astype(np.int64)]
    return np.where(place > pause, levels, rng.choice([0, 0, 0.1])).astype(np.float32)


def _with_echoes(rng: Generator, samples: Samples, width: float, strongest: float) -> Samples:
    size = scipy.fft.next_fast_len(len(samples))
    frequency = scipy.fft.fftfreq(size)
    response = np.ones(size, np.complex64)
    for delay in rng.uniform(0.1, 2, 2) / width:
        response += rng.uniform(0, strongest) * phasor(rng.random() - frequency * delay)
    return np.asarray(scipy.fft.ifft(scipy.fft.fft(samples, size) * response)[: len(samples)])
