"""Join the results of PSD blocks into lasting emissions, in memory that does not grow with time.

A channel that falls silent and comes back is one emission with a lower occupancy, so results are
joined by their band alone.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from bandwatch.arrays import Array
from bandwatch.results import UNKNOWN, Cut, Emission, Result

MIN_FIT = 0.45  # shared width over joint width
MIN_NAMED_SHARE = 1 / 3  # of its time on: a few named pieces among many unknown ones are flukes
MISREADING_SHARE = 0.15  # of the time of a lasting emission that it overlaps
_MOST_REMEMBERED_BANDS = 2**17


@dataclass(slots=True)
class _Votes:
    """The pieces that gave one label: the surest, and sums weighted by time on."""

    surest: Result
    on_s: float = 0.0
    center: float = 0.0
    bandwidth: float = 0.0
    confidence: float = 0.0
    snr: float = 0.0
    power: float = 0.0


@dataclass(slots=True)
class _Track:
    first: Emission
    last: Emission
    by_label: dict[str, _Votes] = field(default_factory=dict)

    def add(self, piece: Result) -> None:
        emission, weight = piece.emission, max(piece.emission.on_s, 1e-9)
        if emission.start_s < self.first.start_s:
            self.first = emission
        if emission.end_s > self.last.end_s:
            self.last = emission
        votes = self.by_label.get(piece.label)
        if votes is None:
            votes = self.by_label[piece.label] = _Votes(piece)
        elif piece.confidence > votes.surest.confidence:
            votes.surest = piece
        votes.on_s += weight
        votes.center += weight * (emission.center_hz or 0)
        votes.bandwidth += weight * emission.bandwidth_hz
        votes.confidence += weight * piece.confidence
        votes.snr += weight * emission.snr_db
        votes.power += weight * emission.power_dbfs

    def whole(self) -> Result:
        total_s = sum(votes.on_s for votes in self.by_label.values())
        named = [votes for label, votes in self.by_label.items() if label != UNKNOWN]
        if sum(votes.on_s for votes in named) < MIN_NAMED_SHARE * total_s:
            named = [self.by_label[UNKNOWN]]
        won = max(named, key=lambda votes: votes.on_s)
        duration_s = self.last.end_s - self.first.start_s
        emission = replace(
            self.first,
            duration_s=duration_s,
            center_hz=won.center / won.on_s,
            bandwidth_hz=won.bandwidth / won.on_s,
            snr_db=won.snr / won.on_s,
            power_dbfs=won.power / won.on_s,
            cut=won.surest.emission.cut & (Cut.LOW | Cut.HIGH)
            | self.first.cut & Cut.START
            | self.last.cut & Cut.END,
            occupancy=total_s / max(duration_s, total_s),
        )
        return replace(won.surest, emission=emission, confidence=won.confidence / won.on_s)


class Tracker:
    """The lasting emissions of one stream."""

    def __init__(self) -> None:
        self._by_place: dict[tuple[int, int], list[_Track]] = defaultdict(list)
        self._by_band: dict[tuple[float, float], _Track] = {}  # most pieces repeat a band exactly

    def add(self, piece: Result) -> None:
        band = piece.emission.center_hz or 0.0, piece.emission.bandwidth_hz
        track = self._by_band.get(band)
        if track is None:
            if len(self._by_band) >= _MOST_REMEMBERED_BANDS:
                self._by_band.clear()
            track = self._by_band[band] = self._track_for(piece.emission, *band)
        track.add(piece)

    def _track_for(self, emission: Emission, center_hz: float, width_hz: float) -> _Track:
        octave = math.ceil(math.log2(width_hz))
        near = [
            track
            for scale in range(octave - 1, octave + 2)
            for step in (-1, 0, 1)
            for track in self._by_place.get((scale, int(center_hz / 2**scale) + step), ())
        ]
        best = max(near, key=lambda track: _fit(track.first, emission), default=None)
        if best is None or _fit(best.first, emission) < MIN_FIT:
            best = _Track(emission, emission)
            self._by_place[octave, int(center_hz / 2**octave)].append(best)
        return best

    def lasting(self) -> list[Result]:
        """In order of frequency."""
        wholes = [track.whole() for tracks in self._by_place.values() for track in tracks]
        wholes.sort(key=lambda r: -r.emission.on_s * (MIN_NAMED_SHARE if r.label == UNKNOWN else 1))
        kept: list[Result] = []
        edges_hz = np.empty((2, len(wholes)))
        for whole in wholes:
            if not _absorb(whole, kept, edges_hz[:, : len(kept)]):
                edges_hz[:, len(kept)] = _edges_hz(whole.emission)
                kept.append(whole)
        return sorted(kept, key=lambda result: _edges_hz(result.emission))


def _absorb(whole: Result, kept: list[Result], edges_hz: Array) -> bool:
    """Some windows read a band otherwise than most do; their time goes to the usual reading."""
    guest = whole.emission
    low_hz, high_hz = _edges_hz(guest)
    shared_hz = np.minimum(edges_hz[1], high_hz) - np.maximum(edges_hz[0], low_hz)
    narrower_hz = np.minimum(edges_hz[1] - edges_hz[0], guest.bandwidth_hz)
    is_absorbed = False
    for index in np.flatnonzero(shared_hz > narrower_hz / 2).tolist():
        label, host = kept[index].label, kept[index].emission
        is_kin = whole.label in (label, UNKNOWN) and host.bandwidth_hz > guest.bandwidth_hz / 8
        if is_kin or guest.on_s < MISREADING_SHARE * host.on_s:
            total_s = host.on_s + guest.on_s * float(shared_hz[index]) / host.bandwidth_hz
            first = min(host, guest, key=lambda emission: emission.start_s)
            duration_s = max(host.end_s, guest.end_s) - first.start_s
            joined = replace(
                host,
                start_s=first.start_s,
                time_unix_ns=first.time_unix_ns,
                duration_s=duration_s,
                occupancy=total_s / max(duration_s, total_s, 1e-9),
            )
            kept[index], is_absorbed = replace(kept[index], emission=joined), True
    return is_absorbed


def _edges_hz(emission: Emission) -> tuple[float, float]:
    center_hz = emission.center_hz or 0.0
    return center_hz - emission.bandwidth_hz / 2, center_hz + emission.bandwidth_hz / 2


def _fit(one: Emission, other: Emission) -> float:
    lows, highs = zip(_edges_hz(one), _edges_hz(other), strict=True)
    return float((min(highs) - max(lows)) / (max(highs) - min(lows)))


def join_sweep_results(results: Iterable[Result]) -> list[Result]:
    trackers: dict[tuple[str, str], Tracker] = defaultdict(Tracker)
    for result in results:
        trackers[result.emission.source, result.emission.stream_id].add(result)
    return [whole for tracker in trackers.values() for whole in tracker.lasting()]
