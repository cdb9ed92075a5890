"""What each technology puts on the air: its spectrum, from its standard, and its life in time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Array
from bandwatch.results import UNKNOWN
from bandwatch.simulation.shaping import log_uniform

Shape = Callable[[Array], Array]  # offsets from the centre in Hz (n,) -> power (n,) or (states, n)

# (channel, occupied) widths.
DVB_HZ = [(8e6, 7.61e6)] * 6 + [(8e6, 7.77e6)] * 2 + [(7e6, 6.66e6), (6e6, 5.71e6)]
LTE_HZ = [(10e6, 9e6)] * 9 + [(5e6, 4.5e6), (20e6, 18e6)] * 4 + [(15e6, 13.5e6)] * 2
LTE_HZ += [(3e6, 2.7e6), (1.4e6, 1.08e6)]
LTE_BLOCK_HZ = 180e3
DAB_HZ = 1.712e6, 1.536e6
GSM_SYMBOL_HZ, TETRA_SYMBOL_HZ = 270_833.0, 18e3


@dataclass(frozen=True)
class Transmitter:
    label: str
    width_hz: float
    raster_hz: float  # to a neighbour of its kind
    shape: Shape  # near 1 at its highest; each sweep catches it in one of its states
    reach: float = 1.5  # in widths from the centre; beyond, the shape is taken as nothing
    duty: float = 1.0  # the share of sweeps in which it is on
    swing_db: float = 0.0  # the scatter of its level from sweep to sweep
    echo_s: float = 2e-6  # the longest echo that it meets
    is_flat: bool = False  # its edges are cliffs, so only a band that fits them is it
    loudest_db: float = 60.0  # over the noise


def _box(offsets_hz: Array, width_hz: float, shoulder_db: float) -> Array:
    """OFDM: flat, with the shoulders that its amplifier adds."""
    beyond = abs(offsets_hz) / width_hz - 0.5
    return np.where(beyond <= 0, 1.0, 10 ** (-(shoulder_db + 90 * beyond.clip(0)) / 10))


def _raised_cosine(offsets_hz: Array, symbol_hz: float, roll_off: float) -> Array:
    slope = (abs(offsets_hz) / symbol_hz - (1 - roll_off) / 2) / roll_off
    power: Array = np.cos(np.pi / 2 * slope.clip(0, 1)) ** 2
    return power


def _bell(offsets_hz: Array, sigma_hz: float | Array, exponent: float = 2) -> Array:
    power: Array = np.exp(-0.5 * abs(offsets_hz / sigma_hz) ** exponent)
    return power


def wfm(rng: Generator) -> Transmitter:
    """Wide FM's spectrum is the histogram of its programme: a peak for speech, a dome for pop."""
    is_glimpse = rng.random() < 0.4  # a few milliseconds show one note, not the whole programme
    is_pause = is_glimpse and rng.random() < 0.35  # little but the carrier and the stereo pilot
    sigma_hz = rng.uniform(2e3, 9e3) if is_pause else rng.uniform(6e3, 36e3)
    exponent = np.interp(sigma_hz, [7e3, 20e3, 36e3], [1.1, 1.7, 2.6]) * rng.uniform(0.85, 1.25)
    sigmas_hz = (sigma_hz * rng.lognormal(0, 0.25, (3, 1))).clip(2e3, 40e3)
    swings_hz = is_glimpse * rng.uniform(0, 1.2, (3, 1)) * sigmas_hz
    stereo = log_uniform(rng, 3e-4, 1e-2)
    pilot, sidebands = rng.uniform(0.02, 0.1), (rng.random() < 0.08) * log_uniform(rng, 1e-3, 2e-2)

    def shape(offsets_hz: Array) -> Array:
        spread_hz = np.sqrt(sigmas_hz**2 - 0.6 * swings_hz**2)
        power = _bell(abs(offsets_hz) - swings_hz, spread_hz, exponent)
        power += pilot * _bell(abs(offsets_hz) - 19e3, spread_hz / 2)
        power += stereo * _bell(abs(offsets_hz) - 45e3, 18e3 + sigmas_hz / 3)  # stereo and RDS
        power *= _bell(offsets_hz, 88e3, 6)
        total: Array = power + sidebands * (abs(abs(offsets_hz) - 164e3) < 35e3)  # HD Radio
        return total

    return Transmitter("WFM", 200e3, rng.choice([2e5, 3e5, 4e5, 4e5, 5e5, 6e5, 8e5]), shape)


def gsm(rng: Generator) -> Transmitter:
    """GMSK with BT = 0.3: 3 dB down at 65 kHz, 10 at 105 kHz, and a shelf 35 dB down at 200."""
    tone = (rng.random() < 0.5) * rng.uniform(0, 1.5)  # the frequency correction burst
    offsets_khz = [0, 30, 50, 70, 100, 130, 160, 180, 200, 250, 300, 400]
    mask_db = np.array([0, -0.5, -1.7, -3.7, -8.8, -16, -27, -34, -36, -41, -54, -70])
    mask_db *= rng.uniform(0.85, 1.1)

    def shape(offsets_hz: Array) -> Array:
        power: Array = 10 ** (np.interp(abs(offsets_hz) / 1e3, offsets_khz, mask_db) / 10)
        return power + tone * _bell(offsets_hz - GSM_SYMBOL_HZ / 4, 2e3)

    is_traffic = rng.random() < 0.25
    duty, swing_db = (rng.uniform(0.4, 1), 3.0) if is_traffic else (1.0, 0.3)
    raster_hz = rng.choice([2e5, 4e5, 4e5, 6e5])
    return Transmitter("GSM", 200e3, raster_hz, shape, 2, duty, swing_db, echo_s=4e-6)


def tetra(rng: Generator) -> Transmitter:
    def shape(offsets_hz: Array) -> Array:
        return _raised_cosine(offsets_hz, TETRA_SYMBOL_HZ, 0.35) + 1e-5 * _bell(offsets_hz, 12e3)

    duty = rng.uniform(0.3, 1) if rng.random() < 0.15 else 1.0
    return Transmitter("TETRA", 25e3, 25e3 * rng.choice([1, 2, 4, 6, 10, 14]), shape, duty=duty)


def _broadcast(
    rng: Generator, label: str, widths_hz: tuple[float, float], echo_s: float
) -> Transmitter:
    raster_hz, width_hz = widths_hz
    shoulder_db = rng.uniform(28, 50)
    return Transmitter(
        label,
        width_hz,
        raster_hz,
        lambda offsets_hz: _box(offsets_hz, width_hz, shoulder_db),
        reach=0.9,
        echo_s=echo_s,
        is_flat=True,
    )


def dab(rng: Generator) -> Transmitter:
    """The other transmitters of a single-frequency network arrive as strong, late echoes."""
    return _broadcast(rng, "DAB", DAB_HZ, 60e-6)


def dvb(rng: Generator) -> Transmitter:
    return _broadcast(rng, "DVB", DVB_HZ[rng.integers(len(DVB_HZ))], 20e-6)


def lte(rng: Generator) -> Transmitter:
    """Reference signals fill the carrier always; resource blocks come and go with the traffic."""
    raster_hz, width_hz = LTE_HZ[rng.integers(len(LTE_HZ))]
    blocks, group = round(width_hz / LTE_BLOCK_HZ), rng.choice([2, 3, 4, 8, 16])
    idle, load, glimpses = rng.uniform(0.1, 0.4), rng.random(), rng.choice([1, 3, 10, 50])
    busy = rng.binomial(glimpses, load, (4, blocks // group + 1)) / glimpses
    levels = idle + (1 - idle) * np.repeat(busy, group, axis=1)[:, :blocks]
    levels[:, blocks // 2 - 3 : blocks // 2 + 3] += rng.uniform(0, 0.15)  # sync and broadcast
    shoulder_db = rng.uniform(25, 45)

    def shape(offsets_hz: Array) -> Array:
        block = (offsets_hz / LTE_BLOCK_HZ + blocks / 2).astype(int).clip(0, blocks - 1)
        power: Array = levels[:, block] / levels.mean() * _box(offsets_hz, width_hz, shoulder_db)
        return power

    return Transmitter("LTE", width_hz, raster_hz, shape, 0.9, 1, rng.uniform(0, 1.5), 3e-6, True)


def radar(rng: Generator) -> Transmitter:
    """Plain or chirped pulses, loud only in the sweeps that the turning beam crosses."""
    width_hz, is_chirp = log_uniform(rng, 0.6e6, 6e6), rng.random() < 0.4
    softness, lean = rng.uniform(0.5, 3), rng.normal(0, 0.3)

    def shape(offsets_hz: Array) -> Array:
        position = offsets_hz / width_hz
        if is_chirp:
            ripple = 1 + 0.25 * np.cos(40 * softness * position**2) * abs(position).clip(0, 0.5)
            power: Array = ripple / (1 + abs(2 * position) ** (4 + 2 * softness))
        else:
            power = np.sinc(position) ** 2 / (1 + (position / softness) ** 2)
        power *= np.exp(lean * position.clip(-2, 2))
        return power

    return Transmitter("RADAR", width_hz, 8 * width_hz, shape, 5, 1, rng.uniform(6, 12), 0.2e-6)


def stranger(rng: Generator) -> Transmitter:
    """Anything else: carriers, voice and data channels, UMTS, noise from electronics."""
    kinds = {"line": 0.3, "voice": 0.15, "data": 0.17, "hump": 0.18, "hash": 0.15, "umts": 0.05}
    kind = rng.choice(list(kinds), p=list(kinds.values()))
    duty = rng.uniform(0.1, 1) if rng.random() < 0.3 and kind in ("voice", "data") else 1.0
    if kind in ("line", "voice"):
        width_hz = 300 if kind == "line" else rng.uniform(3e3, 12e3)
        raster_hz = log_uniform(rng, 25e3, 2e6)
        return Transmitter(
            UNKNOWN, width_hz, raster_hz, lambda f: _bell(f, width_hz / 4), duty=duty
        )
    if kind in ("hump", "hash"):  # a switching supply's harmonics are faint, and come in rows
        width_hz = log_uniform(rng, *((0.5e6, 40e6) if kind == "hump" else (20e3, 500e3)))
        raster_hz, exponent = rng.uniform(1, 4) * width_hz, rng.uniform(0.8, 2.5)
        return Transmitter(
            UNKNOWN,
            width_hz,
            raster_hz,
            lambda f: _bell(f, width_hz / 4, exponent),
            loudest_db=25 if kind == "hump" else 8,
        )
    # Widths that no named technology has: of the same width and shape, it would be the same.
    spans_hz = [(6e3, 12e3), (32e3, 70e3), (330e3, 800e3), (2e6, 2.2e6), (23e6, 36e6)]
    width_hz = 3.84e6 if kind == "umts" else log_uniform(rng, *spans_hz[rng.integers(5)])
    roll_off = 0.22 if kind == "umts" else rng.uniform(0.03, 0.35)
    return Transmitter(
        UNKNOWN,
        width_hz,
        1.3 * width_hz,
        lambda f: _raised_cosine(f, width_hz, roll_off),
        duty=duty,
    )


TRANSMITTERS: dict[str, Callable[[Generator], Transmitter]] = {
    "WFM": wfm,
    "TETRA": tetra,
    "DVB": dvb,
    "RADAR": radar,
    "LTE": lte,
    "GSM": gsm,
    "DAB": dab,
    UNKNOWN: stranger,
}
