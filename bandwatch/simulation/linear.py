"""Transmitters that send points of a constellation, on one carrier or on many."""

import numpy as np
import scipy.fft
from numpy.random import Generator

from bandwatch.arrays import Array, Samples
from bandwatch.simulation.shaping import (
    blur,
    chance,
    hold,
    log_uniform,
    phasor,
    repeated,
    resampled,
    white_noise,
)

MIN_SYMBOLS = 48


def _points(rng: Generator, label: str, count: int) -> Array:
    """Random symbols of unit power."""
    if label == "APSK":  # the rings of DVB-S2, with 16 or 32 points
        sizes, radii = ([4, 12], [1, 2.75]) if chance(rng, 0.5) else ([4, 12, 16], [1, 2.7, 4.9])
        rings = [r * phasor((np.arange(n) + 0.5) / n) for n, r in zip(sizes, radii, strict=True)]
        points = np.concatenate(rings)
        return np.asarray(rng.choice(points, count) / np.sqrt(np.mean(np.abs(points) ** 2)))
    if label.endswith("QAM"):
        side = int(np.sqrt(int(label.removesuffix("QAM"))))
        levels = rng.integers(0, side, (2, count)) - (side - 1) / 2
        return np.asarray((levels[0] + 1j * levels[1]) / np.sqrt((side**2 - 1) / 6))
    order = {"BPSK": 2, "8PSK": 8}.get(label, 4)
    turn = np.arange(count) / 8 if label == "PI4-QPSK" else 0
    return phasor((rng.integers(0, order, count) + 0.5) / order + turn)


def _pulse_response(rng: Generator, frequency_baud: Array, staggered: bool) -> Array:
    """Mostly root-raised-cosine; also raised-cosine, and rectangular pulses lightly filtered."""
    if chance(rng, 0.1):
        return np.asarray(
            np.sinc(frequency_baud) * np.exp(-((frequency_baud / rng.uniform(0.8, 3)) ** 4))
        )
    # Short pulses, between which the envelope dips, as in simulcast P25. Staggered, they are MSK.
    if not staggered and chance(rng, 0.15):
        return np.asarray(np.exp(-((frequency_baud / rng.uniform(0.6, 1.1)) ** 2)))
    roll_off = rng.uniform(0.15, 0.5) if chance(rng, 0.85) else rng.uniform(0.5, 1)
    edge = np.clip((np.abs(frequency_baud) - 0.5) / roll_off + 0.5, 0, 1)
    return np.asarray(np.cos(np.pi / 2 * edge) ** (2 if chance(rng, 0.2) else 1))


def single_carrier(label: str, rng: Generator, count: int, width: float) -> Samples:
    symbol_count = min(max(int(count * width / 1.25), MIN_SYMBOLS), int(count * 0.7))
    symbols = _points(rng, label, symbol_count)
    symbols = symbols if label == "PI4-QPSK" else repeated(rng, symbols)
    if chance(rng, 0.08):  # an opening tone
        symbols[: int(symbol_count * rng.uniform(0.03, 0.25))] = 1
    if chance(rng, 0.3):
        preamble = min(int(rng.integers(8, 64)), symbol_count // 8)
        symbols[:preamble] = (-1) ** np.arange(preamble) * np.exp(0.25j * np.pi)
    return pulse_shaped(rng, symbols, count, staggered=label == "OQPSK")


def residual_carrier(rng: Generator, count: int, width: float) -> Samples:
    """Phase modulation that leaves a carrier, as spacecraft send: split-phase, or a subcarrier."""
    rate = min(max(width / log_uniform(rng, 3, 12), MIN_SYMBOLS / count), 0.12)
    bits = hold(rng.choice([-1, 1], 8192), rate, count)
    subcarrier = phasor(min(rate * rng.choice([1, 1, 2, 4]), 0.2) * np.arange(count)).imag
    subcarrier = np.sign(subcarrier) if chance(rng, 0.5) else subcarrier
    return phasor(blur(bits * subcarrier, 0.03 / rate) * rng.uniform(0.6, 1.3) / (2 * np.pi))


def pulse_shaped(rng: Generator, symbols: Array, count: int, staggered: bool = False) -> Samples:
    """Spread `symbols` over about `count` samples, with Q half a symbol late if `staggered`."""
    size = scipy.fft.next_fast_len(count)
    bins = np.rint(scipy.fft.fftfreq(size) * size).astype(np.int64)
    frequency_baud = (bins / len(symbols)).astype(np.float32)
    in_phase, quadrature = (
        scipy.fft.fft(part.astype(np.complex64)).take(bins, mode="wrap")
        for part in (symbols.real, 1j * symbols.imag)
    )
    if staggered:
        quadrature *= phasor(-frequency_baud / 2)
    spectrum = (in_phase + quadrature) * _pulse_response(rng, frequency_baud, staggered).astype(
        np.float32
    )
    return np.asarray(scipy.fft.ifft(spectrum)[:count] * (size / len(symbols)), np.complex64)


def _cellular_load(rng: Generator, symbols: int, carriers: int) -> Array:
    """Amplitudes (symbols, carriers): scattered pilots, and blocks of data that come and go."""
    symbol, carrier = np.ogrid[:symbols, :carriers]
    block = 12 * rng.integers(1, 8)
    shape = (symbols // 14 + 1, carriers // block + 1)
    load = log_uniform(rng, 0.01, 1) * rng.exponential(size=(shape[0], 1))
    blocks = (rng.random(shape) < load) * rng.uniform(0.5, 1.5, shape)
    amplitudes = blocks[symbol // 14, carrier // block]
    control = (symbol % 14 == 0) & (rng.random((symbols, carriers)) < rng.uniform(0, 0.8))
    pilots = np.isin(symbol % 7, (0, 4)) & (carrier % rng.choice([3, 6]) == 0)
    sync = (symbol % 70 >= 68 - 4 * (symbol % 140 > 70)) & (abs(carrier - carriers // 2) < 36)
    amplitudes = np.maximum(amplitudes, (control | sync) + pilots * rng.uniform(1, 2))
    downlink = (symbol + rng.integers(70)) % 70 < (
        rng.integers(25, 60) if symbols > 280 and chance(rng, 0.45) else 70
    )
    return np.asarray(amplitudes * downlink)


def ofdm(rng: Generator, count: int, width: float, is_spread: bool = False) -> Samples:
    """Broadcast, packet or cellular OFDM, or SC-FDMA if its symbols are spread by a DFT.

    A width above 1 overfills the receiver's band.
    """
    is_cellular = count * width > 3000 and chance(rng, 0.6 if width > 0.5 else 0.45)
    is_cellular &= not is_spread
    is_one_block = width < 0.4 and (is_cellular or is_spread) and chance(rng, 0.4)  # as in NB-IoT
    used_share = 12.5 / 64 if is_one_block else rng.uniform(0.55, 0.9)
    needed = scipy.fft.next_fast_len(max(int(count * width / used_share), min(600, count)))
    size = int(2 ** rng.integers(5, max(min(np.log2(needed / 7), 12), 5) + 1))
    size = 64 if size < 256 and needed > 1000 and chance(rng, 0.3) else size
    size = max(size, 64) if is_cellular else size
    if is_cellular and width > 0.5:  # a receiver sees 128 or so of its carriers a megahertz or two
        size = rng.choice([128, 256, 256, max(size, 128)])
    size = 24 if size <= 128 and not is_cellular and chance(rng, 0.25) else size  # shortwave modems
    size = 64 if is_one_block else size
    carriers = int(size * used_share)
    is_lte = (is_cellular or is_spread) and chance(rng, 0.8)
    prefix = size // (14 if is_lte else rng.choice([4, 4, 8, 14 if size > 32 else 8]))
    symbols = needed // (size + prefix) + 1
    label = rng.choice(["BPSK", "QPSK", "QPSK", "16QAM", "64QAM"])
    cells = _points(rng, label, symbols * carriers).reshape(symbols, carriers)
    if is_spread:
        cells = scipy.fft.fft(cells, norm="ortho")
    is_chirped = np.arange(symbols) % 7 == 3 if is_spread or chance(rng, 0.15) else []
    # Reference symbols are Zadoff-Chu sequences.
    cells[is_chirped] = phasor(rng.integers(1, carriers) * np.arange(carriers) ** 2 / carriers / 2)
    if is_cellular:
        cells = cells * _cellular_load(rng, symbols, carriers)
    elif not is_spread and chance(rng, 0.4):
        cells[:, :: rng.integers(6, 15)] = rng.uniform(1, 1.4)
    if not is_cellular and not is_spread and chance(rng, 0.3):  # a whole symbol of pilots
        cells[:: rng.integers(4, 16)] = np.sign(cells[0].real) * rng.uniform(1, 1.4)
    if size == 64 and symbols > 40 and chance(rng, 0.4):
        period = rng.integers(12, max(min(symbols // 6, 120), 13))
        packet, place = np.divmod(np.arange(symbols), period)
        cells[place < 2] = cells[0] * 2 * (np.arange(carriers) % 4 == 0)
        levels = np.exp(rng.normal(0, 0.5, packet[-1] + 1))[packet]
        cells = cells * (levels * (place < period * rng.uniform(0.4, 0.95)))[:, None]
    grid = np.zeros((symbols, size), np.complex64)
    grid[:, np.arange(carriers) - carriers // 2] = cells
    grid[:, 0] *= is_one_block or is_spread
    bodies = scipy.fft.ifft(grid, norm="ortho")
    stream = np.c_[bodies[:, -prefix:], bodies].ravel()[:needed]
    if chance(rng, 0.15):  # clipped, to spare the amplifier
        stream = stream / np.maximum(np.abs(stream) / (rng.uniform(1.2, 2) * stream.std()), 1)
    return resampled(stream + 1e-3 * white_noise(rng, needed), count)
