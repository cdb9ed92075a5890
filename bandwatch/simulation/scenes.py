"""Scenes: a few transmitters heard through one receiver, with the truth about each."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Samples
from bandwatch.results import UNKNOWN
from bandwatch.simulation.air import Air, Scene, measured, transmission
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.simulation.receiver import bad_site, receive
from bandwatch.simulation.shaping import chance, log_uniform, phasor
from bandwatch.simulation.transmitters import transmit

SIGNAL_LABELS = tuple(label for label in FAMILY_OF if label != UNKNOWN)
USABLE_BAND = 0.42  # either side of centre
# Each family gets a like share, but for those whose members vary most.
_FAMILY_WEIGHTS = {
    "OOK": 2.2,
    "FSK": 3.4,
    "PSK": 2.0,
    "OFDM": 1.9,
    "AM": 0.7,
    "FM": 1.6,
    "CHIRP": 1.5,
    "QAM": 1.4,
    "CARRIER": 0.5,
    UNKNOWN: 1.6,
}
_LABEL_WEIGHTS = {
    "OOK": 2.0,
    "ASK": 0.9,
    "PULSE": 0.4,
    "2FSK": 1.8,
    "GMSK": 0.8,
    "MFSK": 0.8,
    "4FSK": 1.4,
}
_LABEL_WEIGHTS |= {"BPSK": 1.8, "PM": 0.5, "OFDM": 1.6, "SC-FDMA": 0.4, "APSK": 1.3}
# Sound has the same bandwidth everywhere, so these are seldom heard at other widths.
_USUAL_WIDTHS_HZ = {
    "SSB": (1.5e3, 4e3),
    "AM": (3e3, 25e3),
    "NBFM": (700, 25e3),
    "WBFM": (60e3, 20e6),
    "SC-FDMA": (30e3, 100e6),
    "CHIRP": (3e3, 100e6),
}
_CLIPS_WELL = ("OOK", "FSK", "FM", "CHIRP")  # their envelope is steady, or is on or off


def centred_signal(
    rng: Generator, label: str, count: int, width: float
) -> tuple[Samples, float, float]:
    """A transmission, the middle of the band that it turns out to occupy, and that band's width."""
    sent = measured(label, transmit(rng, label, count, width), 1, width)
    return sent.samples, sent.middle, sent.width


def pick_label(rng: Generator, labels: Sequence[str], width_hz: float) -> str:
    members = Counter(FAMILY_OF[label] for label in labels)

    def weight(label: str) -> float:
        own = _FAMILY_WEIGHTS.get(FAMILY_OF[label], 1) * _LABEL_WEIGHTS.get(label, 1)
        if usual := _USUAL_WIDTHS_HZ.get(label):
            is_usual = usual[0] <= width_hz <= usual[1]
            own *= min(9 / np.log(usual[1] / usual[0]), 4) if is_usual else 0.1
        return float(own / members[FAMILY_OF[label]])

    weights = np.array([weight(label) for label in labels])
    return labels[rng.choice(len(labels), p=weights / weights.sum())]


def _pick_signal(
    rng: Generator, labels: Sequence[str], alone: bool, air: Air, narrowest: float
) -> tuple[str, float]:
    """A label and a width."""
    is_wide = alone and chance(rng, 0.45)
    least = min(narrowest / air.sample_count, 0.05)
    width = rng.uniform(0.12, 0.7) if is_wide else log_uniform(rng, least, 0.16)
    label = pick_label(rng, labels, width * air.rate_hz)
    if alone and label in ("OFDM", UNKNOWN) and chance(rng, 0.55):
        return label, rng.uniform(0.6, 1.6)
    if alone and label == "OOK" and air.rate_hz > 1e6 and chance(rng, 0.3):
        return label, 1.0
    if FAMILY_OF[label] in ("QAM", "OFDM", "CHIRP"):  # these need more symbols to show
        width = max(width, min(600 / air.sample_count, 0.1))
    return label, min(width, 0.5) if FAMILY_OF[label] in ("OOK", "AM") else width


def _free_offset(rng: Generator, width: float, air: Air, guard: float) -> float | None:
    """A place where a signal keeps a guard band from those that are already there."""
    room = max(USABLE_BAND - width / 2, 0)
    for attempt in range(20):
        tuned_to = not air.truths and attempt == 0 and chance(rng, 0.3)
        offset = rng.normal(0, min(width, room) / 10) if tuned_to else rng.uniform(-room, room)
        taken = ((t.offset_hz / air.rate_hz, t.bandwidth_hz / air.rate_hz) for t in air.truths)
        if all(abs(offset - at) > 0.8 * (width + other) + guard for at, other in taken):
            return offset
    return None


def random_scene(
    rng: Generator,
    rate_hz: float,
    sample_count: int,
    labels: Sequence[str] = SIGNAL_LABELS,
    snr_range_db: tuple[float, float] = (10, 35),
    at_bad_site: bool = False,
    signal_count: int | None = None,
    narrowest: float = 700,
) -> Scene:
    """One to five signals, bursts or steady. One that is alone may fill the band or clip.

    `narrowest` is the least bandwidth, times the scene's duration.
    """
    signal_count = signal_count or rng.choice([1, 2, 3, 4, 5], p=[0.6, 0.12, 0.1, 0.09, 0.09])
    air = Air(rate_hz, sample_count)
    for _ in range(signal_count):
        label, width = _pick_signal(rng, labels, signal_count == 1, air, narrowest)
        shortest = min(max(150 / width, sample_count / 100), sample_count)
        is_steady = chance(rng, 0.75 if width > 0.5 or label == "CARRIER" else 0.4)
        count = sample_count if is_steady else int(log_uniform(rng, shortest, sample_count))
        last = sample_count - count
        start = int(np.clip(rng.uniform(-0.15, 1.15) * last, 0, last))
        sent = transmission(rng, label, count, width)
        if (offset := _free_offset(rng, sent.width, air, 0.01)) is None:
            continue
        if abs(offset) < sent.width / 15 and label != "CARRIER":  # tuned exactly
            offset = sent.middle
        air.add(sent, start, offset, rng.uniform(*snr_range_db))
    first = air.truths[0]
    clips = signal_count == 1 and first.family in _CLIPS_WELL and first.snr_db > 15
    overdrive = log_uniform(rng, 1, 12) if clips and chance(rng, 0.55) else 0
    if first.bandwidth_hz > 0.8 * rate_hz and chance(rng, 0.3):  # automatic gain takes it for noise
        overdrive = rng.uniform(1.5, 5)
    samples = air.samples() + (bad_site(rng, sample_count) if at_bad_site else 0)
    if at_bad_site and first.duration_s * rate_hz < 0.6 * sample_count and chance(rng, 0.4):
        under = (first.offset_hz + rng.uniform(-0.6, 0.6) * first.bandwidth_hz) / rate_hz
        level = np.sqrt(log_uniform(rng, 1000, 30_000) / sample_count)  # a spur, under a burst
        samples += phasor(under * np.arange(sample_count)) * np.float32(level)
    return Scene(receive(rng, samples, overdrive), rate_hz, air.truths, overdrive > 0)
