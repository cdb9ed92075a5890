"""What association should decide in a simulated scene, to train its scorer on."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Array, Floats
from bandwatch.detection.iq.association import ARTEFACT, SAME, Scorer
from bandwatch.detection.iq.detector import detect
from bandwatch.detection.iq.pairs import Pairs
from bandwatch.results import UNKNOWN, Tally
from bandwatch.simulation.air import Scene
from bandwatch.simulation.examples import training_scene
from bandwatch.simulation.shaping import chance

_MAX_CHOICES = 30  # of one table, so that a comb of a thousand lines does not outweigh all else
_CROWDING = 4.0
_LINE_BINS = 10
_FAINT = 0.01


@dataclass
class Choices:
    """Each choice is one component's. Its options are independence, and two for each pair."""

    features: list[Floats] = field(default_factory=list)  # (pairs, features)
    is_right: list[Array] = field(default_factory=list)  # (pairs, 2), by SAME and ARTEFACT
    may_stand: list[bool] = field(default_factory=list)  # whether independence is right too
    is_main: list[bool] = field(default_factory=list)  # whether it is a signal's strongest part


def right_options(pairs: Pairs, scene: Scene) -> tuple[Array, Array, Array]:
    """`is_right` for each pair, and `may_stand` and `is_main` for each component."""
    owner, is_skirt = _owners(pairs, scene)
    child, parent, count = pairs.child, pairs.parent, len(owner)
    is_part = (owner >= 0) & ~is_skirt
    is_kin = (owner[child] == owner[parent]) & (owner[child] >= 0)
    is_right = np.zeros((len(child), 2), bool)
    is_right[:, SAME] = is_kin & is_part[parent] & is_part[child]
    is_right[:, ARTEFACT] = ~is_part[child]
    # A faint fragment at the edge of its signal may be called either: it changes nothing.
    low, high = pairs.boxes[:, 2], pairs.boxes[:, 3]
    is_near = (
        np.maximum(low[child] - high[parent], low[parent] - high[child]) < (high - low)[parent] / 2
    )
    is_faint = pairs.energy[child] < _FAINT * pairs.energy[parent]
    is_right[is_kin & is_part[parent] & is_near & is_faint] = True
    # Parts of interference may be joined or not, and so may its skirts.
    is_junk = np.array([truth.label == UNKNOWN for truth in scene.truths] + [False])[owner]
    is_right[is_kin & is_junk[child]] = True

    def has(of_pair: Array) -> Array:
        return np.bincount(child[of_pair], minlength=count) > 0

    start, stop = pairs.boxes[:, 0], pairs.boxes[:, 1]
    slack = len(scene.samples) // 64
    is_during = (start[child] > start[parent] - slack) & (stop[child] < stop[parent] + slack)
    is_product = has(is_part[parent] & (pairs.coherence.max(axis=1) > 0.2))
    is_product |= has(is_part[parent] & is_during) & scene.is_overdriven
    is_bound = np.where(is_part, has(is_right[:, SAME]), is_product | has(is_kin & is_part[parent]))
    # A faint line of unknown origin must stand, or faint signals would be hidden along with it.
    is_line = (high - low <= _LINE_BINS) & (stop - start > 4 * slack)
    is_right[(is_line & (owner < 0) & ~is_bound)[child], ARTEFACT] = False
    is_main = np.zeros(count, bool)
    is_main[np.flatnonzero(is_part)[np.unique(owner[is_part], return_index=True)[1]]] = True
    return is_right, ~is_bound | is_junk, is_main & ~is_junk


def _owners(pairs: Pairs, scene: Scene) -> tuple[Array, Array]:
    """For each component: the truth that it comes from or -1, and whether it is only its skirt."""
    rate_hz, count = scene.rate_hz, len(scene.samples)
    truths = [
        (t.start_s, t.duration_s, t.offset_hz, t.bandwidth_hz, *t.skirts_hz, t.snr_db)
        for t in scene.truths
    ]
    if not truths:
        return np.full(len(pairs.boxes), -1), np.zeros(len(pairs.boxes), bool)
    start_s, duration_s, offset_hz, width_hz, below_hz, above_hz, snr_db = np.array(truths).T
    start, stop, low, high = pairs.boxes.T[:, :, None]
    bin_hz = rate_hz / pairs.bins
    shared = np.minimum(stop, (start_s + duration_s) * rate_hz) - np.maximum(
        start, start_s * rate_hz
    )
    in_time = (shared + count / 300).clip(0) / (stop - start)
    apart_hz = ((pairs.centre[:, None] - offset_hz / rate_hz + 0.5) % 1 - 0.5) * rate_hz
    own_hz = (high - low) * bin_hz
    reach_hz = np.minimum(np.where(apart_hz < 0, below_hz, above_hz), 1.2 * width_hz) + 2 * bin_hz
    is_inside = (np.abs(apart_hz) < reach_hz) & (own_hz < 4 * (below_hz + above_hz) + 12 * bin_hz)
    is_beside = np.abs(apart_hz) < 4 * np.maximum(below_hz, above_hz) + own_hz + 8 * bin_hz
    # Of several, it is the one that puts most power into the box.
    falling = 1 / (1 + (np.abs(apart_hz) / (width_hz / 2 + bin_hz)) ** 6)
    filled = np.minimum((width_hz + 4 * bin_hz) / own_hz, 1) ** 2
    fit = in_time.clip(0, 1) ** 2 * falling * filled * 10 ** (snr_db / 10) * (1 + 30 * is_inside)
    fit *= (is_inside | is_beside) & (shared > 0)
    owner = fit.argmax(axis=1)
    rows = np.arange(len(owner))
    return np.where(fit[rows, owner] > 0, owner, -1), ~is_inside[rows, owner]


def simulate_choices(scene_count: int, seed: int, guide: Scorer | None = None) -> Choices:
    """Later rounds start from what `guide` joined, or else from most of the right joins."""
    choices = Choices()
    for number in range(scene_count):
        rng = np.random.default_rng([seed, number])
        _record(rng, training_scene(rng, _CROWDING), guide, choices)
    return choices


def _record(rng: Generator, scene: Scene, guide: Scorer | None, choices: Choices) -> None:
    def scorer(pairs: Pairs) -> Floats:
        is_right, may_stand, is_main = right_options(pairs, scene)
        children = np.unique(pairs.child)
        for child in children[
            (is_main[children] | (rng.random(len(children)) * len(children) < _MAX_CHOICES))
        ]:
            own = slice(*pairs.child.searchsorted([child, child + 1]))
            choices.features.append(pairs.features[own].copy())
            choices.is_right.append(is_right[own].copy())
            choices.may_stand.append(bool(may_stand[child]))
            choices.is_main.append(bool(is_main[child]))
        if guide and chance(rng, 0.8):
            return guide(pairs)
        is_taken = is_right & (rng.random(len(pairs.boxes)) < 0.8)[pairs.child, None]
        return np.where(is_taken, rng.uniform(1, 2, is_taken.shape), -20).astype(np.float32)

    detect(scene.samples, scene.rate_hz, 2.5, range(0), Tally(), scorer=scorer)
