"""A stretch of air with transmitters in it, as a random receiver would log it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Array
from bandwatch.results import UNKNOWN
from bandwatch.simulation.shaping import log_uniform
from bandwatch.sweeps.simulation.receiver import OVERSAMPLING, Receiver, random_receiver
from bandwatch.sweeps.simulation.transmitters import TRANSMITTERS, Transmitter
from bandwatch.sweeps.sweep import Sweep

MIN_BIN_HZ, MAX_BIN_HZ = 1e3, 2.2e6
MAX_SCENE_BINS = 24_000
_SHAPE_POINTS = 96


@dataclass(frozen=True)
class Truth:
    label: str
    center_hz: float
    bandwidth_hz: float
    snr_db: float  # its power within that bandwidth over the noise and all its neighbours there
    is_flat: bool


@dataclass(frozen=True)
class SweepScene:
    receiver: Receiver
    sweeps: list[Sweep]
    truths: list[Truth]


def random_scene(rng: Generator, label: str) -> SweepScene:
    """A band given mostly to one technology, at any bin width that can show it."""
    width_hz = TRANSMITTERS[label](rng).width_hz
    widest_hz = min(width_hz * (1.3 if width_hz < 1e6 else 0.4), MAX_BIN_HZ)
    finest_hz = max(width_hz / (2e4 if rng.random() < 0.04 else 300), MIN_BIN_HZ)
    if label == UNKNOWN:
        finest_hz, widest_hz = MIN_BIN_HZ, MAX_BIN_HZ
    bin_hz = log_uniform(rng, finest_hz, widest_hz)
    bins = max(width_hz / bin_hz * log_uniform(rng, 2, 20), log_uniform(rng, 100, 900))
    # A city's FM or GSM band: so full that, from afar, it looks like one wide signal.
    crowd_hz = log_uniform(rng, 5, 100) * width_hz * (width_hz < 1e6 and rng.random() < 0.4)
    bins = max(bins, min(crowd_hz / bin_hz * rng.uniform(1.5, 4), 4000))
    receiver = random_receiver(rng, bin_hz, int(min(bins, MAX_SCENE_BINS)))
    span_hz = low_hz, high_hz = receiver.air_hz()[[0, -1]].tolist()
    placed: list[tuple[Transmitter, float, float]] = []
    crowd_low_hz = rng.uniform(low_hz, max(high_hz - crowd_hz, low_hz))
    for _ in range(int(min(crowd_hz / width_hz * rng.uniform(0.1, 0.5), 24))):
        _place_row(rng, label, crowd_low_hz + rng.uniform(0, crowd_hz), span_hz, placed)
    rows = np.clip((high_hz - low_hz) / width_hz * log_uniform(rng, 0.04, 0.4), 1, 8)
    for _ in range(1 if crowd_hz else int(rows)):
        kind = label if rng.random() < 0.85 else str(rng.choice(list(TRANSMITTERS)))
        _place_row(rng, kind, rng.uniform(low_hz, high_hz), span_hz, placed)
    if rng.random() < 0.5:
        _place_row(rng, UNKNOWN, rng.uniform(low_hz, high_hz), span_hz, placed)
    return render(rng, receiver, placed, spur_count=rng.choice([0, 0, 2, 8]))


def empty_scene(rng: Generator) -> SweepScene:
    """Nothing but the receiver, whose noise and gain steps a model must learn to pass over."""
    receiver = random_receiver(rng, log_uniform(rng, 5e3, MAX_BIN_HZ), 1500)
    return render(rng, replace(receiver, gain_steps_db=rng.uniform(0, 3)), [])


def _place_row(
    rng: Generator,
    label: str,
    center_hz: float,
    span_hz: list[float],
    placed: list[tuple[Transmitter, float, float]],
) -> None:
    """Add one transmitter, or several on neighbouring channels, wherever there is room."""
    first = transmitter = TRANSMITTERS[label](rng)
    snr_db, spread_db = rng.uniform(4, rng.choice([16, 28, 42])), rng.choice([1.5, 4, 8])
    snr_db = min(snr_db, first.loudest_db)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 4, 6], p=[0.2, 0.2, 0.1, 0.2, 0.17, 0.08, 0.05])):
        has_room = all(
            abs(center_hz - at_hz)
            >= 0.499 * (transmitter.width_hz + other.width_hz) * (1.05 if other.is_flat else 1)
            for other, at_hz, _ in placed
        )
        if has_room and span_hz[0] < center_hz < span_hz[1]:
            placed.append((transmitter, center_hz, max(snr_db + rng.normal(0, spread_db), 2)))
        center_hz += transmitter.raster_hz / 2
        for _ in range(4):  # neighbours mostly share a channel width
            transmitter = TRANSMITTERS[label](rng) if label != UNKNOWN else first
            if transmitter.width_hz == first.width_hz:
                break
        center_hz += transmitter.raster_hz / 2


def render(
    rng: Generator,
    receiver: Receiver,
    placed: list[tuple[Transmitter, float, float]],
    spur_count: int = 0,
) -> SweepScene:
    """Sweep over (transmitter, centre in Hz, peak level over the noise in dB) entries."""
    air_hz = receiver.air_hz()
    air = np.zeros((receiver.sweep_count, air_hz.size))
    own = []
    for transmitter, center_hz, level_db in placed:
        start, power = _on_air(rng, receiver, transmitter, center_hz - air_hz[0])
        power *= 10 ** (level_db / 10)
        air[:, start : start + power.shape[1]] += power
        offsets_hz = air_hz[start : start + power.shape[1]] - center_hz
        inside = abs(offsets_hz) <= max(transmitter.width_hz, receiver.bin_hz) / 2
        own.append((start + np.flatnonzero(inside), power[:, inside].mean()))
    air[:, rng.integers(air_hz.size, size=spur_count)] += 10 ** rng.uniform(0.5, 3, spur_count)
    mean = air.mean(axis=0)
    truths = []
    for (sender, center_hz, _), (points, power) in zip(placed, own, strict=True):
        snr_db = 10 * np.log10(power / (1 + mean[points].mean() - power) + 1e-9)
        truths.append(Truth(sender.label, center_hz, sender.width_hz, snr_db, sender.is_flat))
    return SweepScene(receiver, receiver.observe(rng, receiver.blur(air)), truths)


def _on_air(
    rng: Generator, receiver: Receiver, transmitter: Transmitter, center_hz: float
) -> tuple[int, Array]:
    """One transmitter's first point of air, and its power from there on: (sweeps, points)."""
    point_hz, sweeps = receiver.bin_hz / OVERSAMPLING, receiver.sweep_count
    reach_hz = max(transmitter.reach * transmitter.width_hz, receiver.bin_hz)
    start = max(int((center_hz - reach_hz) / point_hz), 0)
    end = min(int((center_hz + reach_hz) / point_hz) + 2, OVERSAMPLING * receiver.bin_count)
    # A signal narrower than a point is sampled more finely, and then averaged.
    finer = int(np.clip(_SHAPE_POINTS * point_hz / transmitter.width_hz / 4, 1, 64))
    points = start - 0.5 + (np.arange((end - start) * finer) + 0.5) / finer
    offsets_hz = points * point_hz - center_hz
    if transmitter.width_hz < point_hz / 16:
        offsets_hz -= offsets_hz[abs(offsets_hz).argmin()]
    echoes = _echoes(rng, offsets_hz, transmitter, point_hz / finer)
    states = np.atleast_2d(transmitter.shape(offsets_hz)) * echoes
    states = states.reshape(len(states), -1, finer).mean(axis=2)
    if transmitter.width_hz < receiver.bin_hz:  # its level is that which its bin shows
        states *= OVERSAMPLING / max(states.sum(axis=1).mean(), 1e-12)
    # Hops are visited one after another, so each catches the transmitter at another moment.
    hop = np.arange(start, end) // (OVERSAMPLING * receiver.hop_bins)
    hop -= hop[0]
    moments = sweeps, hop[-1] + 1
    gains_db = rng.normal(0, rng.uniform(0.1, 1), (sweeps, 1))
    gains_db += transmitter.swing_db * rng.normal(size=(sweeps, 1))
    gains_db = gains_db + min(transmitter.swing_db, 4) / 2 * rng.normal(size=moments)
    is_on = rng.random((sweeps, 1)) < transmitter.duty
    is_on[rng.integers(sweeps)] = True
    gains = is_on * 10 ** (gains_db / 10)
    gains /= gains.mean()
    state = rng.integers(len(states), size=moments)
    return start, states[state[:, hop], np.arange(end - start)] * gains[:, hop]


def _echoes(rng: Generator, offsets_hz: Array, transmitter: Transmitter, step_hz: float) -> Array:
    """The ripples and notches of a few paths, averaging about 1."""
    count = rng.integers(1, 4)
    delays_s = transmitter.echo_s * np.exp(rng.uniform(np.log(0.004), 0, (count, 1)))
    strengths = rng.choice([0.15, 0.5, 0.95]) * rng.uniform(0.3, 1, (count, 1)) / np.sqrt(count)
    strengths *= delays_s * step_hz < 0.5  # finer ripples average out within a point
    turns = (2 * np.pi * (delays_s * offsets_hz + rng.random((count, 1)))).astype(np.float32)
    real, imaginary = ((strengths * part(turns)).sum(axis=0) for part in (np.cos, np.sin))
    power = (1 + real) ** 2 + imaginary**2
    inside = abs(offsets_hz) <= max(transmitter.width_hz / 2, step_hz)
    echoes: Array = (power + 0.01) / (power[inside].mean() + 0.01)
    return echoes
