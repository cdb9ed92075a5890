"""One table of features for each component and each stronger one that it might belong to.

Envelopes agree by chance, so the table also has the tests that chance cannot pass: coherence with
the conjugate or a power of the stronger signal, and tones that take turns.
"""

import math
from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.compiled import compiled
from bandwatch.detection.iq.floor import MIN_PLATEAU, Floor
from bandwatch.dsp.baseband import Basebands, basebands
from bandwatch.dsp.stft import Stft

ORDERS = (-1, -3, 5, -7)  # an image is x*, and clipping I and Q adds x*^3, x^5 and x*^7
_POINTS = 192  # of two envelopes, at each scale: chance then correlates them by under 0.25
_MIN_POINTS = 6  # with fewer, a correlation says nothing
_SCALES = (1, 3, 12, 48)  # samples in a point
_WAYS = 7  # of being a neighbour; see `_neighbours`
_TINY = 1e-30
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Pairs:
    """Components are in falling order of energy. Pair k is `child[k]`, and `parent[k]` above it."""

    boxes: Array  # (n, 4)
    bins: int  # of the spectrogram that they are in
    basebands: Basebands  # in the order in which the boxes were given
    order: Array  # (n,) where each component was among those
    energy: Array  # (n,)
    centre: Array  # (n,) of its power, in cycles a sample
    spread: Array  # (n,) its equivalent width, in columns
    peak: Array  # (n,) its power while it is on
    clipped: Array  # (n,) the share of its samples that lie on the rails
    child: Array  # (m,) rising
    parent: Array  # (m,)
    coherence: Floats  # (m, orders)
    correlation: Floats  # (m, scales) of their powers
    significance: Floats  # (m, scales) of that, in standard deviations of chance
    features: Floats  # (m, features)


def pair_table(stft: Stft, floor: Floor, boxes: Array, clipped: Array, rate_hz: float) -> Pairs:
    """`clipped` (rows,) is the share of each long row's samples that lie on the rails."""
    bins, hop, count = stft.bins, stft.long.hop, stft.sample_count
    found = basebands(stft, boxes, _notches(boxes, int(MIN_PLATEAU * bins)))
    places = np.column_stack([found.origins, found.firsts, found.lasts, found.steps])
    sums, in_time = _time_statistics(found.samples, places)
    in_frequency = _spectrum_statistics(stft.long.power, floor.noise, boxes, hop)
    noise = in_frequency[:, 0] * found.noise_widths
    energy = np.maximum(in_time[:, 0] - noise, noise / 100) * (boxes[:, 1] - boxes[:, 0])
    order = np.argsort(-energy, kind="stable")
    boxes, places, energy, noise = boxes[order], places[order], energy[order], noise[order]
    power, turn, purity, kurtosis, slow_kurtosis, duty = in_time[order].T
    _, peakiness, low_edge, high_edge, spread = in_frequency[order].T
    mixed = found.centres[order]
    centre = mixed + turn / places[:, 3]

    start, stop, low, high = boxes.T.astype(np.float64)
    length, width = stop - start, high - low
    column = (low + high) // 4 * 2 + turn / places[:, 3] * bins
    clipping = np.r_[0, clipped.cumsum()]
    rows = boxes[:, 0] // hop, -(-boxes[:, 1] // hop)
    clipped = (clipping[rows[1]] - clipping[rows[0]]) / (rows[1] - rows[0])
    peak = power * slow_kurtosis
    # The numbers in these only bring each feature to order 1. The scorer learns what matters.
    own = np.column_stack(
        [
            *_logs(width, width * rate_hz / bins / 1e4, length / hop, length * width / bins),
            *_logs(power / noise, peakiness, kurtosis, slow_kurtosis, spread, width / bins),
            *_logs(1.001 - purity, energy / energy[0], np.abs(centre) * bins + 1),
            duty,
            start <= hop,
            stop >= count - hop,
            np.sqrt(clipped),
        ]
    )

    child, parent = _neighbours(boxes, column, centre, peak, hop, bins)
    c, p = child, parent
    dynamics, coherence = _dynamics(found.samples, sums, places, boxes, mixed, centre, c, p, bins)
    gap = np.maximum(low[c], low[p]) - np.minimum(high[c], high[p])
    pause = np.maximum(start[c], start[p]) - np.minimum(stop[c], stop[p])
    apart, side = np.abs(column[c] - column[p]), np.sign(column[c] - column[p])
    dynamics[:, : len(_SCALES)] *= side[:, None]  # lit when the parent swings towards it
    narrow, brief = np.minimum(width[c], width[p]), np.minimum(length[c], length[p])
    tick = np.minimum(bins / narrow, hop)  # how well their ends can be known
    between = _between(boxes, column, energy, c, p)
    relation = [
        *_squashed(gap, gap / narrow, gap / width[p], gap * rate_hz / bins / 500),
        *_squashed(pause / tick, pause / brief, pause / hop, pause / rate_hz / 0.01),
        *_squashed((start[c] - start[p]) / tick, (stop[p] - stop[c]) / tick),
        *_squashed(apart, apart / spread[p], apart / spread[c], apart * rate_hz / bins / 500),
        *(np.clip(-gap / width[one], 0, 1) for one in (c, p)),
        *(np.clip(-pause / length[one], 0, 1) for one in (c, p)),
        *_logs(*(value[c] / value[p] for value in (energy, power, peak, power / width, spread))),
        *_logs(np.where(side > 0, low_edge[c], high_edge[c])),
        *_logs(np.where(side > 0, high_edge[p], low_edge[p])),
        *_logs(1 + between[:, 0], 0.01 + between[:, 1] / energy[c], 1 + between[:, 2]),
    ]
    # Whether each is a product of any other bears on all of its pairs.
    most_coherent = np.zeros(len(boxes))
    np.maximum.at(most_coherent, c, coherence.max(axis=1))
    own = np.column_stack([own, most_coherent])
    features = np.column_stack([own[c], own[p], *relation, dynamics, coherence])
    _, correlation, _, significance, _ = np.split(dynamics[:, :-2], 5, axis=1)
    components = boxes, bins, found, order, energy, centre, spread, peak, clipped
    return Pairs(*components, c, p, coherence, correlation, 4 * significance, features.astype("f4"))


def _logs(*values: Array) -> list[Array]:
    return [np.log10(np.clip(value, 1e-6, 1e6)) for value in values]


def _squashed(*values: Array) -> list[Array]:
    return [np.arcsinh(value) / 2 for value in values]


@compiled
def _notches(boxes: Array, least_width: int) -> Array:
    """Each wide box leaves out the narrow ones that lie in it, which have their own basebands."""
    notches = [(0, 0, 0, 0, 0)][:0]
    for index, (start, stop, low, high) in enumerate(boxes):
        for other in boxes if high - low >= least_width else boxes[:0]:
            is_inside = other[0] < stop and start < other[1] and low <= other[2] < other[3] <= high
            if is_inside and 3 * (other[3] - other[2]) < high - low:
                notches.append((index, other[0], other[1], other[2] - 1, other[3] + 1))
    return np.array(notches).reshape(-1, 5) if notches else np.empty((0, 5), np.int64)


@compiled
def _time_statistics(samples: Samples, places: Array) -> tuple[Array, Array]:
    """Running sums of power and of instantaneous frequency (samples + 1, 2), and for each box its
    mean power, mean frequency, purity of tone, kurtosis, kurtosis of 16 samples, and duty."""
    sums, statistics = np.empty((len(samples) + 1, 2)), np.empty((len(places), 6))
    for box, (origin, first, last, _) in enumerate(places):
        own, running = samples[origin + first : origin + last], sums[origin + first :]
        total, squares, turns, before = _TINY, 0.0, 0j, 0j
        running[0] = 0
        for place, sample in enumerate(own):
            power = np.float64(sample.real) ** 2 + np.float64(sample.imag) ** 2
            total, squares = total + power, squares + power * power
            turns, before = turns + sample * before.conjugate(), np.complex128(sample)
            running[place + 1, 0], running[place + 1, 1] = total, turns.imag
        group = min(16, max(len(own) // 8, 1))
        edges = running[: len(own) + 1 : group, 0]
        slow = (edges[1:] - edges[:-1]) * (len(own) / group / total)
        statistics[box, 0] = total / len(own)
        statistics[box, 1] = math.atan2(turns.imag, turns.real) / (2 * math.pi)
        statistics[box, 2] = abs(turns) / total
        statistics[box, 3] = squares * len(own) / total**2
        statistics[box, 4] = (slow * slow).mean() + _TINY
        statistics[box, 5] = (slow > 0.25).mean()
    return sums, statistics


@compiled
def _spectrum_statistics(power: Floats, noise: Floats, boxes: Array, hop: int) -> Array:
    """For each box: its noise density; its peak over its mean; its low and its high edge over its
    peak; and its equivalent width in columns."""
    statistics = np.empty((len(boxes), 5))
    for box, (start, stop, low, high) in enumerate(boxes):
        first, last = max(low - 1, 0), min(high + 1, len(noise))
        spectrum = np.full(last - first, _TINY)
        rows = (start + hop // 2) // hop, min((stop + hop // 2) // hop + 1, len(power))
        for row in range(rows[0], rows[1], max((rows[1] - rows[0]) // 48, 1)):
            spectrum += power[row, first:last]
        edge, peak = max(len(spectrum) // 32, 1), spectrum.max()
        statistics[box, 0] = noise[low:high].mean()
        statistics[box, 1] = peak / spectrum.mean()
        statistics[box, 2] = spectrum[:edge].mean() / peak
        statistics[box, 3] = spectrum[-edge:].mean() / peak
        statistics[box, 4] = spectrum.sum() / peak
    return statistics


@compiled
def _neighbours(
    boxes: Array, column: Array, centre: Array, peak: Array, hop: int, bins: int
) -> tuple[Array, Array]:
    """For each box, the two best of the stronger ones in each way: below it, above it, before or
    after it, around it, the loudest, and at a frequency that would mirror or clip onto it."""
    children, parents = [0][:0], [0][:0]
    costs, best, own = np.empty((_WAYS, 2)), np.empty((_WAYS, 2), np.int64), np.empty(_WAYS)
    for child, (start, stop, low, high) in enumerate(boxes):
        costs[:], best[:] = np.inf, -1
        for parent in range(child):
            other = boxes[parent]
            pause = max(start, other[0]) - min(stop, other[1])
            gap = max(low, other[2]) - min(high, other[3])
            own[:] = np.inf
            if gap <= 2 and pause > 0:
                own[0] = pause
            if pause <= hop:
                own[1 if column[parent] < column[child] else 2] = max(gap, 0) + 1e-6 * parent
                own[3] = parent if gap < 0 else np.inf
            if pause < 0:
                own[4] = -peak[parent]
                for order in ORDERS[:3]:
                    miss = abs((centre[child] - order * centre[parent] + 0.5) % 1 - 0.5) * bins
                    if miss < (high - low + abs(order) * (other[3] - other[2])) / 2:
                        own[5 if order == -1 else 6] = -peak[parent]
            for way in range(_WAYS):
                if own[way] < costs[way, 0]:
                    costs[way, 1], best[way, 1] = costs[way, 0], best[way, 0]
                    costs[way, 0], best[way, 0] = own[way], parent
                elif own[way] < costs[way, 1]:
                    costs[way, 1], best[way, 1] = own[way], parent
        first = len(parents)
        for chosen in best.flat:
            if chosen >= 0 and chosen not in parents[first:]:
                children.append(child)
                parents.append(int(chosen))
    return np.array(children), np.array(parents)


@compiled
def _between(boxes: Array, column: Array, energy: Array, child: Array, parent: Array) -> Array:
    """How many others one box around each pair would take in, their energy, and how many of them
    are stronger than the child: (m, 3)."""
    between = np.zeros((len(child), 3))
    for pair in range(len(child)):
        one, other = boxes[child[pair]], boxes[parent[pair]]
        start, stop = min(one[0], other[0]), max(one[1], other[1])
        low, high = min(one[2], other[2]), max(one[3], other[3])
        for third in range(len(boxes)):
            is_inside = low <= column[third] <= high and boxes[third, 0] < stop
            if is_inside and start < boxes[third, 1] and third not in (child[pair], parent[pair]):
                between[pair, 0] += 1
                between[pair, 1] += energy[third]
                between[pair, 2] += third < child[pair]
    return between


@compiled
def _dynamics(
    samples: Samples,
    sums: Array,
    places: Array,
    boxes: Array,
    mixed: Array,
    centre: Array,
    child: Array,
    parent: Array,
    bins: int,
) -> tuple[Array, Array]:
    """How each pair moves together while both are on, and their coherence in each of `ORDERS`.

    At each of `_SCALES`, the child's power is correlated with the parent's frequency, with its
    power, and with the steps of that. Then come the significance of the powers' correlation and
    its degrees of freedom; the number of samples; and the parent's power during the child over
    its mean.
    """
    scales = len(_SCALES)
    dynamics = np.zeros((len(child), 5 * scales + 2))
    coherence = np.zeros((len(child), len(ORDERS)))
    series = np.empty((4, _POINTS))
    for pair in range(len(child)):
        c, p = child[pair], parent[pair]
        (c_origin, _, _, c_step), (p_origin, p_first, p_last, p_step) = places[c], places[p]
        step = max(c_step, p_step)
        first = -(-max(boxes[c, 0], boxes[p, 0]) // step)
        count = min(boxes[c, 1], boxes[p, 1]) // step - first
        if count < 1:
            continue
        c_by, p_by = step // c_step, step // p_step
        c_at, p_at = c_origin + first * c_by, p_origin + first * p_by
        during = (sums[p_at + count * p_by, 0] - sums[p_at, 0]) / (count * p_by)
        dynamics[pair, -2] = math.log10(count)
        dynamics[pair, -1] = math.log10(
            during * (p_last - p_first) / sums[p_origin + p_last, 0] + 1e-3
        )
        for place, scale in enumerate(_SCALES):
            points = min((count - 2) // scale, _POINTS)
            if points < _MIN_POINTS:
                break
            for point in range(points):
                at = 1 + point * (count - 2 - scale) // (points - 1)
                own, its = c_at + at * c_by - c_by // 2, p_at + at * p_by - p_by // 2
                span = scale * p_by
                series[0, point] = sums[own + scale * c_by, 0] - sums[own, 0]
                series[1, point] = sums[its + span, 1] - sums[its, 1]
                series[2, point] = sums[its + span, 0] - sums[its, 0]
                opening = sums[its + 1, 0] - sums[its, 0]
                series[3, point] = abs(sums[its + span + 1, 0] - sums[its + span, 0] - opening)
            weak_power, strong_power = series[0, :points], series[2, :points]
            for kind in range(3):
                correlation = _correlation(weak_power, series[kind + 1, :points])
                dynamics[pair, kind * scales + place] = correlation
            # Slow keying has few independent values, however many samples it lasts.
            smoothness = max(
                _correlation(weak_power[1:], weak_power[:-1]),
                _correlation(strong_power[1:], strong_power[:-1]),
            )
            freedom = max(points * (1 - smoothness) / (1 + abs(smoothness)), 1)
            dynamics[pair, 3 * scales + place] = dynamics[pair, scales + place] * freedom**0.5 / 4
            dynamics[pair, 4 * scales + place] = math.log10(freedom)
        for place, order in enumerate(ORDERS):
            miss = abs((centre[c] - order * centre[p] + 0.5) % 1 - 0.5) * bins
            widths = boxes[c, 3] - boxes[c, 2] + abs(order) * (boxes[p, 3] - boxes[p, 2])
            if miss > widths / 2 or count < 2:
                continue
            points, total, c_energy, p_energy = min(count, _POINTS), 0j, _TINY, _TINY
            for point in range(points):
                # On any even grid of instants, carriers on a raster would alias onto each other.
                at = point * point * _GOLDEN % 1 * (count - 1)
                weak, weak_phase = _polar_at(samples, c_at + at * c_by)
                strong, strong_phase = _polar_at(samples, p_at + at * p_by)
                turns = (mixed[c] - order * mixed[p]) * (first + at) * step % 1
                phase = 2 * math.pi * turns + weak_phase - order * strong_phase
                total += weak * strong * complex(math.cos(phase), math.sin(phase))
                c_energy, p_energy = c_energy + weak**2, p_energy + strong**2
            coherence[pair, place] = max(abs(total) ** 2 / (c_energy * p_energy) - 3 / points, 0)
    return dynamics, coherence


@compiled
def _polar_at(samples: Samples, place: float) -> tuple[float, float]:
    """The amplitude and the phase between two samples."""
    before, after, share = samples[int(place)], samples[int(place) + 1], place % 1
    turn = after * before.conjugate()
    phase = math.atan2(before.imag, before.real) + share * math.atan2(turn.imag, turn.real)
    return (1 - share) * abs(before) + share * abs(after), phase


@compiled
def _correlation(one: Array, other: Array) -> float:
    one_mean, other_mean = one.mean(), other.mean()
    product, one_squares, other_squares = 0.0, 0.0, 0.0
    for place in range(len(one)):
        a, b = one[place] - one_mean, other[place] - other_mean
        product, one_squares, other_squares = (
            product + a * b,
            one_squares + a * a,
            other_squares + b * b,
        )
    return product / math.sqrt(one_squares * other_squares + 1e-300)
