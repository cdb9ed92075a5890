"""Join the results of consecutive blocks into whole emissions."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from bandwatch.results import UNKNOWN, Cut, Emission, Result
from bandwatch.sweeps.lasting import join_sweep_results

_SEAM_S = 1e-6


def join_results(results: Iterable[Result]) -> list[Result]:
    """Whole emissions in order of start. Each keeps its first piece's id."""
    results = list(results)
    swept = join_sweep_results(r for r in results if r.emission.kind == "psd")
    results = [result for result in results if result.emission.kind == "iq"]
    chains: list[list[Result]] = []
    open_chains: dict[tuple[str, str], list[list[Result]]] = defaultdict(list)
    for result in sorted(results, key=lambda result: result.emission.start_s):
        piece = result.emission
        candidates = open_chains[piece.source, piece.stream_id]
        candidates[:] = [
            chain
            for chain in candidates
            if Cut.END in chain[-1].emission.cut
            and chain[-1].emission.end_s > piece.start_s - _SEAM_S
        ]
        chain = max(candidates, key=lambda chain: _fit(chain[-1].emission, piece), default=None)
        if chain is None or _fit(chain[-1].emission, piece) <= 0:
            chain = []
            chains.append(chain)
            candidates.append(chain)
        chain.append(result)
    return sorted([*map(_whole, chains), *swept], key=lambda result: result.emission.start_s)


def _fit(before: Emission, after: Emission) -> float:
    """Above 0 if `after` carries on where `before` was cut; higher the better their bands agree."""
    if abs(after.start_s - before.end_s) > _SEAM_S or Cut.START not in after.cut:
        return 0
    reach_hz = (before.bandwidth_hz + after.bandwidth_hz) / 2
    narrow_hz, wide_hz = sorted((before.bandwidth_hz, after.bandwidth_hz))
    return (1 - abs(after.offset_hz - before.offset_hz) / reach_hz) * narrow_hz / wide_hz


def _whole(pieces: list[Result]) -> Result:
    """The pieces vote by duration: first on the family, then on the label within it."""
    if len(pieces) == 1:
        return pieces[0]
    first, last = pieces[0].emission, pieces[-1].emission
    named = [piece for piece in pieces if piece.label != UNKNOWN]
    # A few named pieces among many unknown ones are flukes.
    voters = named if _duration_s(named) >= _duration_s(pieces) / 3 else pieces
    winners = _majority(_majority(voters, lambda r: r.family), lambda r: r.label)
    typical = max(winners, key=lambda piece: piece.emission.duration_s * piece.confidence)
    offset_hz = _mean(winners, lambda r: r.emission.offset_hz)
    emission = replace(
        typical.emission,
        id=first.id,
        start_s=first.start_s,
        time_unix_ns=first.time_unix_ns,
        duration_s=last.end_s - first.start_s,
        center_hz=None
        if first.center_hz is None
        else first.center_hz - first.offset_hz + offset_hz,
        offset_hz=offset_hz,
        bandwidth_hz=_mean(winners, lambda r: r.emission.bandwidth_hz),
        snr_db=10 * math.log10(_mean(pieces, lambda r: 10 ** (r.emission.snr_db / 10))),
        power_dbfs=10 * math.log10(_mean(pieces, lambda r: 10 ** (r.emission.power_dbfs / 10))),
        cut=first.cut & Cut.START | last.cut & Cut.END,
    )
    return replace(typical, emission=emission, confidence=_mean(winners, lambda r: r.confidence))


def _duration_s(pieces: list[Result]) -> float:
    return sum(piece.emission.duration_s for piece in pieces)


def _mean(pieces: list[Result], value: Callable[[Result], float]) -> float:
    return sum(value(piece) * piece.emission.duration_s for piece in pieces) / _duration_s(pieces)


def _majority(pieces: list[Result], key: Callable[[Result], str]) -> list[Result]:
    parties = defaultdict(list)
    for piece in pieces:
        parties[key(piece)].append(piece)
    return max(parties.values(), key=_duration_s)
