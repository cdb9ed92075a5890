"""Which transmitter, if any, a found emission is."""

from collections.abc import Iterable

from bandwatch.results import UNKNOWN, Emission
from bandwatch.simulation.air import Truth

# Their power sits in a line, or in parts of their band, so a narrower find is still them.
_UNEVEN_FAMILIES = ("OOK", "AM", "FM", "CARRIER", "OFDM", UNKNOWN)


def _overlap(start_a: float, length_a: float, start_b: float, length_b: float) -> float:
    return max(min(start_a + length_a, start_b + length_b) - max(start_a, start_b), 0)


def fit(emission: Emission, truth: Truth) -> float:
    """From 0 to 1: the lesser of the emission's share within the truth's time, and of how well
    their bands agree."""
    whole_hz = max(emission.bandwidth_hz, truth.bandwidth_hz)
    if truth.family in _UNEVEN_FAMILIES:
        whole_hz = max(emission.bandwidth_hz / 2, min(emission.bandwidth_hz, truth.bandwidth_hz))
    return min(
        shared_s(emission, truth) / emission.duration_s, _shared_hz(emission, truth) / whole_hz
    )


def shared_s(emission: Emission, other: Truth | Emission) -> float:
    return _overlap(emission.start_s, emission.duration_s, other.start_s, other.duration_s)


def _shared_hz(emission: Emission, truth: Truth) -> float:
    return _overlap(
        emission.offset_hz - emission.bandwidth_hz / 2,
        emission.bandwidth_hz,
        truth.offset_hz - truth.bandwidth_hz / 2,
        truth.bandwidth_hz,
    )


def sender_of(emission: Emission, truths: list[Truth]) -> str | None:
    """The label to learn for an emission, however loosely it was boxed; None if that is unclear."""
    inside = [t for t in truths if shared_s(emission, t) > 0 and _shared_hz(emission, t) > 0]
    if not inside:  # a loud one is a ghost, and looks like its sender
        return UNKNOWN if emission.snr_db < 15 else None
    truth, *others = inside
    is_whole = (
        truth.family in _UNEVEN_FAMILIES or _shared_hz(emission, truth) > 0.4 * truth.bandwidth_hz
    )
    sent = 10 ** (truth.snr_db / 10) * truth.bandwidth_hz * shared_s(emission, truth)
    noise = emission.bandwidth_hz * emission.duration_s
    is_main = sent > 0.3 * noise * 10 ** (min(emission.snr_db, 5) / 10)
    return truth.label if is_whole and is_main and not others else None


def match(emission: Emission, truths: Iterable[Truth]) -> Truth | None:
    best = max(truths, key=lambda truth: fit(emission, truth), default=None)
    return best if best and fit(emission, best) >= 0.5 else None


def audit(emissions: list[Emission], truths: list[Truth]) -> tuple[list[Truth], list[Emission]]:
    """The truths that were missed, and the emissions that are false.

    A signal that pauses may come in parts; it is found if they cover half of its time on. An
    emission is false if it fits no truth, or repeats a time that a longer part has covered.
    """
    parts: dict[Truth, list[Emission]] = {truth: [] for truth in truths}
    false = []
    for emission in sorted(emissions, key=lambda emission: -emission.duration_s):
        truth = match(emission, truths)
        if truth is None or any(shared_s(emission, part) > 0 for part in parts[truth]):
            false.append(emission)
        else:
            parts[truth].append(emission)
    covered_s = {truth: sum(shared_s(part, truth) for part in parts[truth]) for truth in truths}
    return [
        truth for truth in truths if covered_s[truth] < truth.duty * truth.duration_s / 2
    ], false
