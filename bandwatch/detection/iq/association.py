"""The one decision between components: same transmitter, artefact, or independent.

Each component chooses at most one stronger parent, so a faint fragment between two channels can
never chain them together. Coherence settles images and clipping products, and tones that take
turns settle FSK. A small network, trained on the simulator, scores all other choices.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.detection.iq.pairs import Pairs

SCORER = Path(__file__).with_name("scorer.npz")  # from `python -m bandwatch.training.association`
SAME, ARTEFACT = 0, 1  # the scorer's outputs; independence has a logit of 0
ROUNDS = 4  # joined parts are measured again as one, and may then join more
IMAGE, CLIPPING, SPLATTER = "IQ image", "clipping product", "splatter"
_COHERENT = 0.25  # unrelated signals of 100 independent samples reach this once in 10**12
_PRODUCT_LEVEL = 0.25  # of its source: an image or a harmonic is 6 dB down, or more
_LINE_BINS = 2.5  # a tone is 1.5 to 2 columns wide
_TIED, _DEVIATIONS = 0.6, 6.0  # a correlation, and its significance: chance is under 1 in 10**8
_CENTRED = 0.1  # of its own width
_SURELY_SAME, _SURELY_ARTEFACT = (40, -40), (-50, 50)  # an image also takes turns with its source

Scorer = Callable[[Pairs], Floats]  # logits (pairs, 2)
Layers = list[tuple[Floats, Floats]]  # weights and bias


@cache
def _shipped_layers() -> Layers:
    with np.load(SCORER) as stored:
        return [(stored[f"weights{n}"], stored[f"bias{n}"]) for n in range(len(stored) // 2)]


def learned_scorer(pairs: Pairs) -> Floats:
    return network_scorer(_shipped_layers(), pairs)


def network_scorer(layers: Layers, pairs: Pairs) -> Floats:
    *hidden, (weights, bias) = layers
    values = pairs.features
    for own_weights, own_bias in hidden:
        values = np.maximum(values @ own_weights + own_bias, 0)
    return np.asarray(values @ weights + bias)


def associate(
    boxes: Array, measure: Callable[[Array], Pairs], scorer: Scorer = learned_scorer
) -> tuple[Pairs, list[str | None]]:
    """The whole signals among components (n, 4), and for each why it is an artefact, if it is."""
    for done in range(ROUNDS + 1):
        pairs = measure(boxes)
        logits = np.where(_is_part(pairs)[:, None], _SURELY_SAME, scorer(pairs))
        chosen, relation = _choices(
            pairs, np.where(_is_product(pairs)[:, None], _SURELY_ARTEFACT, logits)
        )
        joins = chosen[relation == SAME]
        if not len(joins) or done == ROUNDS:
            break
        boxes = _joined(pairs.boxes, pairs.child[joins], pairs.parent[joins])
    reasons: list[str | None] = [None] * len(boxes)
    for pair in chosen[relation == ARTEFACT].tolist():
        image, *products = pairs.coherence[pairs.child == pairs.child[pair]].max(axis=0)
        is_coherent = max(image, *products) > _COHERENT
        kind = IMAGE if image > max(products) else CLIPPING
        reasons[pairs.child[pair]] = kind if is_coherent else SPLATTER
    return pairs, reasons


def _is_product(pairs: Pairs) -> Array:
    """Where physics leaves no doubt: weaker, in another band, and coherent with its modulation."""
    child, parent = pairs.boxes[pairs.child], pairs.boxes[pairs.parent]
    is_apart = (child[:, 2] > parent[:, 3]) | (child[:, 3] < parent[:, 2])
    is_weak = pairs.energy[pairs.child] < _PRODUCT_LEVEL * pairs.energy[pairs.parent]
    is_modulated = pairs.spread[pairs.parent] > _LINE_BINS  # any two carriers on a raster cohere
    return np.asarray(is_apart & is_weak & is_modulated & (pairs.coherence.max(axis=1) > _COHERENT))


def _is_part(pairs: Pairs) -> Array:
    """Where physics leaves no doubt: tones of like strength that take turns, as in FSK, or a piece
    inside its parent's band that follows it pulse for pulse, shares its centre or is less dense."""
    is_tied = (np.abs(pairs.correlation) > _TIED) & (np.abs(pairs.significance) > _DEVIATIONS)
    opposes, follows = ((is_tied & (sign * pairs.correlation > 0)).any(axis=1) for sign in (-1, 1))
    ratio = pairs.peak[pairs.child] / pairs.peak[pairs.parent]
    child, parent = pairs.boxes[pairs.child], pairs.boxes[pairs.parent]
    is_inside = (child[:, 2] >= parent[:, 2]) & (child[:, 3] <= parent[:, 3])
    is_mirrored = pairs.child[pairs.coherence[:, 0] > _COHERENT]
    is_peer = (np.minimum(ratio, 1 / ratio) > _PRODUCT_LEVEL) & ~np.isin(pairs.child, is_mirrored)
    is_during = (child[:, 0] >= parent[:, 0]) & (child[:, 1] <= parent[:, 1])
    apart = np.abs(pairs.centre[pairs.child] - pairs.centre[pairs.parent]) * pairs.bins
    width, parent_width = child[:, 3] - child[:, 2], parent[:, 3] - parent[:, 2]
    is_centred = (apart < _CENTRED * width) & (ratio < 1 / _PRODUCT_LEVEL)
    is_buried = is_during & (is_centred | (ratio < width / parent_width))
    return np.asarray((opposes & is_peer) | (is_inside & (follows | is_buried)))


def _choices(pairs: Pairs, logits: Floats) -> tuple[Array, Array]:
    """For each component that is more likely related than not: its best pair, and the relation."""
    if not len(logits):
        return np.empty(0, int), np.empty(0, int)
    odds = np.exp(np.minimum(logits, 60))
    firsts = np.flatnonzero(np.diff(pairs.child, prepend=-1))
    totals = np.add.reduceat(odds, firsts)
    relation = totals.argmax(axis=1)
    own = odds[np.arange(len(odds)), np.repeat(relation, np.diff(firsts, append=len(odds)))]
    best = np.lexsort((-own, pairs.child))[firsts]
    is_related = totals.sum(axis=1) > 1
    return best[is_related], relation[is_related]


def _joined(boxes: Array, children: Array, parents: Array) -> Array:
    roots = np.arange(len(boxes))
    roots[children] = parents
    while (roots[roots] != roots).any():
        roots = roots[roots]
    joined = boxes.copy()
    for edge, outermost in enumerate((np.minimum, np.maximum, np.minimum, np.maximum)):
        outermost.at(joined[:, edge], roots, boxes[:, edge])
    return np.asarray(joined[np.unique(roots)])
