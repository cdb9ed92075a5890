"""Which transmitter, if any, a found emission is."""

from collections.abc import Iterable

from bandwatch.results import Emission
from bandwatch.simulation.scenes import Truth

# Their power sits in a line, or in parts of their band, so a narrower find is still them.
_UNEVEN_FAMILIES = ("OOK", "AM", "CARRIER", "OFDM", "unknown")


def _overlap(start_a: float, length_a: float, start_b: float, length_b: float) -> float:
    return max(min(start_a + length_a, start_b + length_b) - max(start_a, start_b), 0)


def fit(emission: Emission, truth: Truth) -> float:
    """From 0 to 1: the lesser of the agreement in time and in frequency."""
    shared_s = _overlap(emission.start_s, emission.duration_s, truth.start_s, truth.duration_s)
    shared_hz = _overlap(
        emission.offset_hz - emission.bandwidth_hz / 2,
        emission.bandwidth_hz,
        truth.offset_hz - truth.bandwidth_hz / 2,
        truth.bandwidth_hz,
    )
    whole_hz = max(emission.bandwidth_hz, truth.bandwidth_hz)
    if truth.family in _UNEVEN_FAMILIES:
        whole_hz = max(emission.bandwidth_hz / 2, min(emission.bandwidth_hz, truth.bandwidth_hz))
    return min(shared_s / max(emission.duration_s, truth.duration_s), shared_hz / whole_hz)


def match(emission: Emission, truths: Iterable[Truth], min_fit: float = 0.5) -> Truth | None:
    best = max(truths, key=lambda truth: fit(emission, truth), default=None)
    return best if best and fit(emission, best) >= min_fit else None
