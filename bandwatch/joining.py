"""Join the results of consecutive blocks into whole emissions."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bandwatch.results import UNKNOWN, Cut, Emission, Result
from bandwatch.sweeps.lasting import MIN_NAMED_SHARE, join_sweep_results

# How far a centre may move out of its band from one block to the next. The limit in Hz covers a
# low satellite's Doppler shift, and is well under any channel raster.
MAX_DRIFT_WIDTHS, MAX_DRIFT_HZ = 4, 500.0
OUTLIER_SHARE = 0.025  # of an emission's time on, in which it may lie beyond an edge of its band
# A bare carrier is a pause or an opening tone, if this share of the emission is of these families.
MIN_MODULATED_SHARE, PAUSING_FAMILIES = 0.1, ("AM", "FM", "FSK", "OOK")
_NEAREST = 3  # on each side of a piece, the open emissions that it may continue
_EDGE_QUANTILES = (np.arange(256) + 0.5) / 256  # what a long emission keeps of its pieces' edges
_SEAM_S = 1e-6


def join_results(results: Iterable[Result]) -> list[Result]:
    """Whole emissions in order of start. Each keeps its first piece's id."""
    results = list(results)
    wholes = join_sweep_results(r for r in results if r.emission.kind == "psd")
    joiner = Joiner(wholes.append)
    for piece in sorted((r for r in results if r.emission.kind == "iq"), key=_start_s):
        joiner.add(piece)
    joiner.finish()
    return sorted(wholes, key=start_order)


def start_order(result: Result) -> tuple[float, float]:
    return result.emission.start_s, result.emission.offset_hz


class Joiner:
    """Joins IQ pieces as they come, block by block, in memory that does not grow with time."""

    def __init__(self, on_whole: Callable[[Result], None]) -> None:
        # An artefact joins only those that were set aside for the same reason.
        self._seams: dict[tuple[str, str, str | None], _Seam] = defaultdict(lambda: _Seam(on_whole))

    def add(self, piece: Result) -> None:
        emission = piece.emission
        self._seams[emission.source, emission.stream_id, emission.artefact].add(piece)

    def finish(self) -> None:
        while self._seams:
            self._seams.popitem()[1].finish()


@dataclass(slots=True)
class _Votes:
    """The pieces that gave one label."""

    typical: Result
    duration_s: float = 0.0
    confidence_s: float = 0.0  # confidence times duration


class _Track:
    """One emission so far."""

    def __init__(self, piece: Result) -> None:
        self.first = self.last = piece
        self.sweep = 0.0  # 1 or -1 while it moves up or down by about its own width each block
        # What it may be a sweep of, which the next block settles; see `_Seam._link`.
        self.predecessor: _Track | None = None
        self._by_label: dict[str, _Votes] = {}
        self._edges: list[tuple[float, float, float]] = []  # low and high in Hz, and time on
        self._on_s = self._snr_s = self._power_s = 0.0
        self._has_occupancy = False
        self.add(piece)

    def add(self, piece: Result) -> None:
        self.last, emission = piece, piece.emission
        votes = self._by_label.setdefault(piece.label, _Votes(piece))
        votes.typical = max(votes.typical, piece, key=_confidence_s)
        votes.duration_s += emission.duration_s
        votes.confidence_s += _confidence_s(piece)
        on_s = max(emission.on_s, 1e-12)
        self._on_s += on_s
        self._snr_s += on_s * 10 ** (emission.snr_db / 10)
        self._power_s += on_s * 10 ** (emission.power_dbfs / 10)
        self._has_occupancy |= emission.occupancy is not None
        if len(self._edges) >= 4 * _EDGE_QUANTILES.size:
            share_s = (self._on_s - on_s) / _EDGE_QUANTILES.size
            self._edges = [(low, high, share_s) for low, high in self._edges_hz(_EDGE_QUANTILES)]
        half_hz = emission.bandwidth_hz / 2
        self._edges.append((emission.offset_hz - half_hz, emission.offset_hz + half_hz, on_s))

    def _edges_hz(self, quantiles: Iterable[float]) -> list[list[float]]:
        """The low and the high edge at each quantile of the time on: (quantiles, 2)."""
        rows = np.array(self._edges)
        edges_hz: list[list[float]] = np.quantile(
            rows[:, :2], list(quantiles), axis=0, weights=rows[:, 2], method="inverted_cdf"
        ).tolist()
        return edges_hz

    def whole(self) -> Result:
        """Its band covers its pieces', and its levels are their means while it was on."""
        if self.first is self.last:
            return self.first
        first, last, won = self.first.emission, self.last.emission, self._winner()
        (low_hz, _), (_, high_hz) = self._edges_hz([OUTLIER_SHARE, 1 - OUTLIER_SHARE])
        offset_hz, duration_s = (low_hz + high_hz) / 2, last.end_s - first.start_s
        emission = replace(
            won.typical.emission,
            id=first.id,
            start_s=first.start_s,
            time_unix_ns=first.time_unix_ns,
            duration_s=duration_s,
            center_hz=None
            if first.center_hz is None
            else first.center_hz - first.offset_hz + offset_hz,
            offset_hz=offset_hz,
            bandwidth_hz=high_hz - low_hz,
            snr_db=10 * math.log10(self._snr_s / self._on_s),
            power_dbfs=10 * math.log10(self._power_s / self._on_s),
            cut=first.cut & Cut.START | last.cut & Cut.END,
            occupancy=min(self._on_s / duration_s, 1.0) if self._has_occupancy else None,
        )
        return replace(won.typical, emission=emission, confidence=won.confidence_s / won.duration_s)

    def _winner(self) -> _Votes:
        """The pieces vote by duration: first on the family, then on the label within it."""
        everyone = list(self._by_label.values())
        named = [votes for votes in everyone if votes.typical.label != UNKNOWN]
        is_named = _duration_s(named) >= MIN_NAMED_SHARE * _duration_s(everyone)
        families = defaultdict(list)
        for votes in named if is_named else everyone:
            families[votes.typical.family].append(votes)
        modulated_s = max(_duration_s(families.get(family, [])) for family in PAUSING_FAMILIES)
        if modulated_s >= MIN_MODULATED_SHARE * _duration_s(everyone):
            families.pop("CARRIER", None)
        return max(max(families.values(), key=_duration_s), key=lambda votes: votes.duration_s)


class _Seam:
    """The emissions of one stream that a block's end has cut, and the pieces that may go on."""

    def __init__(self, on_whole: Callable[[Result], None]) -> None:
        self._on_whole = on_whole
        self._open: list[_Track] = []
        self._arrived: list[Result] = []  # all cut at the start of one block

    def add(self, piece: Result) -> None:
        if Cut.START not in piece.emission.cut:
            self._keep(_Track(piece))
            return
        if self._arrived and abs(_start_s(piece) - _start_s(self._arrived[0])) > _SEAM_S:
            self._link()
        self._arrived.append(piece)

    def finish(self) -> None:
        if self._arrived:
            self._link()
        for track in self._open:
            self._close(track)

    def _keep(self, track: _Track) -> None:
        if Cut.END in track.last.emission.cut:
            self._open.append(track)
        else:
            self._close(track)

    def _close(self, track: _Track) -> None:
        if track.predecessor:
            self._on_whole(track.predecessor.whole())
        self._on_whole(track.whole())

    def _link(self) -> None:
        """Give each piece that has arrived to the emission that it continues, the best fits first.

        A piece that only adjoins an emission may be a slow chirp, or else the next channel taking
        over. It joins if it is named a chirp, or once a second step goes the same way.
        """
        pieces, seam_s = dict(enumerate(self._arrived)), _start_s(self._arrived[0])
        tracks, self._open, self._arrived = self._open, [], []
        due: list[_Track] = []
        for track in tracks:
            if (late_s := track.last.emission.end_s - seam_s) < -_SEAM_S:
                self._close(track)
            else:
                (due if late_s <= _SEAM_S else self._open).append(track)
        due.sort(key=lambda track: track.last.emission.offset_hz)
        unmatched = dict(enumerate(due))
        for *_, at, index in sorted(_pairs(due, list(pieces.values()))):
            if at in unmatched and index in pieces:
                self._keep(self._extended(unmatched.pop(at), pieces.pop(index)))
        for track in unmatched.values():
            self._close(track)
        for piece in pieces.values():
            self._keep(_Track(piece))

    def _extended(self, track: _Track, piece: Result) -> _Track:
        before, after = track.last.emission, piece.emission
        is_in_band = _is_in_band(before, after)
        sweep = 0.0 if is_in_band else math.copysign(1, after.offset_hz - before.offset_hz)
        is_sweeping = sweep != 0 and sweep == track.sweep
        if predecessor := track.predecessor:
            track.predecessor = None
            if is_sweeping:
                predecessor.add(track.first)
                track = predecessor
            else:
                self._close(predecessor)
        if is_in_band or is_sweeping or track.last.family == piece.family == "CHIRP":
            track.add(piece)
        else:
            predecessor, track = track, _Track(piece)
            track.predecessor = predecessor
        track.sweep = sweep
        return track


def _pairs(tracks: list[_Track], pieces: list[Result]) -> Iterator[tuple[bool, float, int, int]]:
    """Those that may join: (only adjoins, misfit, track's index, piece's index).

    `tracks` rise in frequency.
    """
    offsets_hz = [track.last.emission.offset_hz for track in tracks]
    for index, piece in enumerate(pieces):
        after = piece.emission
        middle = bisect(offsets_hz, after.offset_hz)
        for at in range(max(middle - _NEAREST, 0), min(middle + _NEAREST, len(tracks))):
            before = tracks[at].last.emission
            step_hz = abs(after.offset_hz - before.offset_hz)
            narrow_hz, wide_hz = sorted((before.bandwidth_hz, after.bandwidth_hz))
            gap_hz = step_hz - (narrow_hz + wide_hz) / 2
            if (is_in_band := _is_in_band(before, after)) or gap_hz <= narrow_hz / 4:
                # How far the edge that moves most has to go, in widths of the narrower piece.
                misfit = (step_hz + (wide_hz - narrow_hz) / 2) / narrow_hz
                yield not is_in_band, misfit, at, index


def _is_in_band(one: Emission, other: Emission) -> bool:
    """Whether the narrower has its centre in the wider's band, but for drift."""
    narrow_hz, wide_hz = sorted((one.bandwidth_hz, other.bandwidth_hz))
    drift_hz = min(MAX_DRIFT_WIDTHS * narrow_hz, MAX_DRIFT_HZ)
    return abs(one.offset_hz - other.offset_hz) <= wide_hz / 2 + drift_hz


def _start_s(piece: Result) -> float:
    return piece.emission.start_s


def _confidence_s(piece: Result) -> float:
    return piece.confidence * piece.emission.duration_s


def _duration_s(party: list[_Votes]) -> float:
    return sum(votes.duration_s for votes in party)
