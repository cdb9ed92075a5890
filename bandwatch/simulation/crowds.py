"""Crowded scenes: channel rasters with synchronised slots, hoppers among packets, and mosaics."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Array
from bandwatch.simulation.air import Air, Scene, transmission
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.simulation.receiver import receive
from bandwatch.simulation.scenes import USABLE_BAND, pick_label, random_scene
from bandwatch.simulation.shaping import blur, chance, log_uniform, wander, white_noise

_LABELS = tuple(FAMILY_OF)
_SLOTTED = ("FSK", "PSK", "QAM", "OFDM")
_GATE_POINTS = 4096
# Services with a raster of their own: the spacings in hertz, the widths over that, and the labels.
_SERVICES = [
    (
        (6.25e3, 12.5e3, 25e3),
        (0.3, 0.8),
        ("NBFM", "NBFM", "4FSK", "4FSK", "2FSK", "GMSK", "QPSK", "PI4-QPSK"),
    ),
    ((200e3, 300e3, 400e3), (0.5, 0.95), ("WBFM",)),
    (
        (500, 1e3, 2e3),
        (0.05, 0.45),
        ("OOK", "OOK", "OOK", "2FSK", "2FSK", "BPSK", "MFSK", "CARRIER"),
    ),
    ((3e3, 4e3, 5e3), (0.55, 0.9), ("SSB",)),
    ((8.33e3, 10e3, 25e3), (0.4, 0.95), ("AM",)),
    ((60, 80, 120, 200), (0.3, 0.8), ("MFSK", "MFSK", "BPSK")),
    ((170e3, 200e3, 600e3), (0.15, 0.78), ("CHIRP", "CHIRP", "2FSK", "2FSK", "GMSK", "OOK")),
]


def raster_scene(rng: Generator, rate_hz: float, sample_count: int, most: int = 40) -> Scene:
    """Up to `most` channels of one raster, next to each other or not, at levels far apart."""
    least = min(360 / sample_count, 0.02)  # five bins of the long spectrogram
    fitting = [
        (spacing_hz / rate_hz, shares, labels)
        for spacings_hz, shares, labels in _SERVICES
        for spacing_hz in spacings_hz
        if least <= spacing_hz / rate_hz <= 0.2
    ]
    if fitting and chance(rng, 0.6):
        spacing, shares, labels = fitting[rng.integers(len(fitting))]
        if len(labels) > 1 and chance(rng, 0.25):  # a contest, or one network
            labels = 2 * (labels[0],)
        most = most if len(labels) > 1 else most // 4  # or one label would outnumber all others
    else:
        spacing, shares = log_uniform(rng, 1.5 * least, 0.15), (0.25, 0.8)
        kinds = rng.choice([1, 2, 12, 12])
        labels = tuple(pick_label(rng, _LABELS, 0.5 * spacing * rate_hz) for _ in range(kinds))
    places = int(2 * USABLE_BAND / spacing)
    span = min(round(most / (busy := rng.uniform(0.3, 1))), places)
    first = rng.integers(places - span + 1)
    ripple = rng.uniform(-1, 1, span) * rng.uniform(1, 12)
    levels_db = (rng.uniform(15, 35) + ripple + 7 * wander(rng, span, span / 5)).clip(6, 55)
    air, slots = Air(rate_hz, sample_count), _slots(rng)
    shared_span = _span(rng, sample_count, spacing, 0)  # whole networks key together
    # Carriers on an exact raster, with the receiver tuned to it, are coherent with each other.
    is_exact, tuning = chance(rng, 0.4), rng.uniform(-0.5, 0.5) * min(spacing, 0.02)
    spacing = round(spacing * sample_count) / sample_count
    steady_share, shared_share = rng.uniform(0.2, 1), rng.choice([0, 0.2, 0.8])
    for place in rng.permutation(span)[: max(round(busy * span), 2)].tolist():
        label, width = labels[rng.integers(len(labels))], spacing * rng.uniform(*shares)
        is_shared = FAMILY_OF[label] in _SLOTTED and chance(rng, shared_share)
        has_slots = is_shared and width * sample_count > 800 and chance(rng, 0.6)
        start, count = shared_span if is_shared else _span(rng, sample_count, width, steady_share)
        start, count = (0, sample_count) if has_slots else (start, count)
        sent = transmission(rng, label, count, width, slots if has_slots else None)
        if sent.width < max(0.9, shares[1] + 0.01) * spacing:
            offset = (first + place - (places - 1) // 2) * spacing
            offset += (
                sent.middle * (label != "SSB")
                if is_exact
                else rng.normal(0, 0.01) * spacing + tuning
            )
            air.add(sent, start, offset, levels_db[place])
    return Scene(receive(rng, air.samples()), rate_hz, air.truths)


def _span(rng: Generator, sample_count: int, width: float, steady_share: float) -> tuple[int, int]:
    """A start and a length: the whole scene, a part that reaches one of its ends, or a burst."""
    if chance(rng, steady_share):
        return 0, sample_count
    shortest = min(max(60 / width, sample_count / 150), sample_count)
    count = int(log_uniform(rng, shortest, sample_count))
    last = sample_count - count
    return int(np.clip(rng.uniform(-0.4, 1.4) * last, 0, last)), count


def _slots(rng: Generator) -> Array:
    """The envelope of time slots."""
    phase = np.linspace(0, log_uniform(rng, 2.5, 16), _GATE_POINTS) + rng.random()
    return blur(phase % 1 < rng.uniform(0.2, 0.6), 3).clip(0, 1)


def hopper_scene(rng: Generator, rate_hz: float, sample_count: int) -> Scene:
    """Brief bursts on many channels, between packets that fill most of the band."""
    air, width = Air(rate_hz, sample_count), log_uniform(rng, 0.015, 0.12)
    spacing = width * rng.uniform(1.3, 2.5)
    channels = (np.arange(int(2 * USABLE_BAND / spacing)) + 0.5) * spacing - USABLE_BAND
    labels = [rng.choice(["GMSK", "GMSK", "2FSK", "2FSK", "OQPSK", "QPSK", "4FSK"]) for _ in "ab"]
    length = min(log_uniform(rng, 150, 1500) / width, sample_count / 10)
    packet_share, packet_width = rng.choice([0, 0.15, 0.4]), rng.uniform(0.4, 0.9)
    for _ in range(rng.choice([0, 0, 1, 3])):  # steady signals, which the packets cross
        label = pick_label(rng, _LABELS, width / 20 * rate_hz)
        sent = transmission(rng, label, sample_count, max(width / 20, 300 / sample_count))
        air.add(sent, 0, rng.choice(channels) + spacing / 2, rng.uniform(20, 40))
    start, pause, overlap = 0, length * log_uniform(rng, 0.3, 3), rng.choice([0, 0, 0.3])
    while True:
        is_packet = chance(rng, packet_share)
        count = int(max(length * rng.uniform(0.6, 1.6) * (1 + 2 * is_packet), 1600 * is_packet))
        if start + count > sample_count:
            return Scene(receive(rng, air.samples()), rate_hz, air.truths)
        label = "OFDM" if is_packet else labels[chance(rng, 0.2)]
        sent = transmission(rng, label, count, packet_width if is_packet else width)
        air.add(sent, start, 0 if is_packet else rng.choice(channels), rng.uniform(10, 35))
        overlaps = not is_packet and chance(rng, overlap)
        start += int(count * rng.random() if overlaps else count + pause * rng.uniform(0.3, 2))


def scatter_scene(rng: Generator, rate_hz: float, sample_count: int) -> Scene:
    """Many unrelated bursts, at any time and frequency, as around a busy gateway."""
    air, labels = Air(rate_hz, sample_count), ("2FSK", "2FSK", "GMSK", "4FSK", "BPSK", "OOK")
    length = sample_count * log_uniform(rng, 0.01, 0.1)
    width = min(log_uniform(rng, 40, 400) / length, 0.05)
    label, level_db, spread = rng.choice(labels), rng.uniform(15, 30), rng.choice([0.02, 0.4])
    for _ in range(int(min(rng.uniform(0.01, 0.1) * sample_count / length / width, 160)) + 4):
        count = int(length * rng.lognormal(0, spread))
        own = label if spread < 0.1 else rng.choice(labels)
        sent = transmission(rng, own, count, width * rng.lognormal(0, spread))
        start, offset = int(rng.integers(sample_count - count)), rng.uniform(-1, 1) * USABLE_BAND
        air.add(sent, start, offset, level_db + rng.uniform(-6, 6))
    return Scene(receive(rng, air.samples()), rate_hz, air.truths)


def mosaic_scene(rng: Generator, rate_hz: float, sample_count: int) -> Scene:
    """Several receivers' bands side by side, each with its own noise, as from a transponder."""
    step = int(rng.choice([8, 16]))
    air, truths = Air(rate_hz, sample_count), []
    for place in rng.permutation(step - 2)[: rng.integers(3, step - 1)].tolist():
        shift, count = (place + 1.5) / step - 0.5, sample_count // step
        count = count if chance(rng, 0.6) else max(count // 8 * int(rng.integers(2, 8)), 4096)
        part = random_scene(rng, rate_hz / step, count, _LABELS, (12, 40), signal_count=1)
        air.place(part.samples * np.float32(log_uniform(rng, 1, 18)), step, shift)
        truths += [replace(t, offset_hz=t.offset_hz + shift * rate_hz) for t in part.truths]
    noise = white_noise(rng, sample_count) * np.float32(log_uniform(rng, 0.001, 0.1))
    return Scene(np.asarray((air.samples() + noise) / 100, np.complex64), rate_hz, truths)
