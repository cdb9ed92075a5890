"""Training examples: what the real search makes of simulated scenes, mistakes included."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from multiprocessing import get_context

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Array, Floats
from bandwatch.results import UNKNOWN
from bandwatch.sweeps.blocks import PsdStream
from bandwatch.sweeps.candidates import find_candidates
from bandwatch.sweeps.cutting import cut_psd_blocks
from bandwatch.sweeps.simulation.scenes import Truth, empty_scene, random_scene
from bandwatch.sweeps.simulation.transmitters import TRANSMITTERS
from bandwatch.sweeps.spectrum import average_sweeps
from bandwatch.sweeps.views import view_candidates

LABELS = tuple(TRANSMITTERS)
SCENE_SHARES = (0.11, 0.035, 0.195, 0.14, 0.28, 0.08, 0.1, 0.06)  # wide signals are few to a scene
EMPTY_SHARE = 0.08
MOST_NAMED_PER_SCENE, MOST_UNKNOWN_PER_SCENE = 12, 20
_UNCLEAR = -1
_BATCH_EXAMPLES = 5000


@dataclass(frozen=True)
class SweepExamples:
    cells: Floats  # (n, rows, cells)
    measures: Floats
    labels: Array  # indices into LABELS
    snr_db: Floats
    scene: Array


def simulate_sweep_examples(count: int, seed: int, workers: int = 1) -> SweepExamples:
    """The same seed gives the same examples with any number of workers."""
    jobs = [
        (seed, start, min(_BATCH_EXAMPLES, count - start))
        for start in range(0, count, _BATCH_EXAMPLES)
    ]
    batches = [_batch(*jobs[0])]  # compiles the search once, for all the workers
    if workers == 1:
        return _joined(batches + [_batch(*job) for job in jobs[1:]], count)
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        return _joined(
            batches + [done.result() for done in [pool.submit(_batch, *job) for job in jobs[1:]]],
            count,
        )


def _joined(parts: list[SweepExamples], count: int) -> SweepExamples:
    columns = ([getattr(part, field.name) for part in parts] for field in fields(SweepExamples))
    return SweepExamples(*(np.concatenate(column)[:count] for column in columns))


def _batch(seed: int, start: int, count: int) -> SweepExamples:
    rng = np.random.default_rng([seed, start])
    parts: list[SweepExamples] = []
    made = 0
    while made < count:
        if part := _scene_examples(rng, start + len(parts)):
            parts.append(part)
            made += len(part.labels)
    return _joined(parts, count)


def _scene_examples(rng: Generator, number: int) -> SweepExamples | None:
    label = str(rng.choice(LABELS, p=SCENE_SHARES))
    scene = empty_scene(rng) if rng.random() < EMPTY_SHARE else random_scene(rng, label)
    block = next(cut_psd_blocks(PsdStream("simulator", ""), scene.sweeps))
    if not (spectrum := average_sweeps(block)) or not (candidates := find_candidates(spectrum)):
        return None
    edges_hz = block.first_hz + (np.stack([candidates.low, candidates.high]) - 0.5) * block.bin_hz
    labels = label_bands(edges_hz[0], edges_hz[1], block.bin_hz, scene.truths)
    is_unknown = labels == LABELS.index(UNKNOWN)
    named = rng.permutation(np.flatnonzero((labels != _UNCLEAR) & ~is_unknown))
    # Narrow scraps are the commonest by far, and the easiest: draw the wide ones more often.
    luck = rng.random(len(labels)) / np.log2(1 + candidates.high - candidates.low)
    luck[edges_hz[1] - edges_hz[0] > 1e6] /= 2
    unknown = np.flatnonzero(is_unknown)[np.argsort(luck[is_unknown])]
    rows = np.concatenate([named[:MOST_NAMED_PER_SCENE], unknown[:MOST_UNKNOWN_PER_SCENE]])
    if not rows.size:
        return None
    views = view_candidates(spectrum, candidates[rows])
    return SweepExamples(
        views.cells, views.measures, labels[rows], views.snr_db, np.full(rows.size, number)
    )


def label_bands(low_hz: Array, high_hz: Array, bin_hz: float, truths: list[Truth]) -> Array:
    """A band has a label only if it is one whole emission; a part, or two together, is unknown."""
    labels = np.full(low_hz.size, LABELS.index(UNKNOWN))
    for truth in truths:
        if truth.label == UNKNOWN or truth.bandwidth_hz < 0.6 * bin_hz:
            continue
        width_hz = truth.bandwidth_hz
        if truth.is_flat:
            below_hz = abs(low_hz - (truth.center_hz - width_hz / 2))
            above_hz = abs(high_hz - (truth.center_hz + width_hz / 2))
            slack_hz = 0.8 * bin_hz
            misfit = (
                ((below_hz - slack_hz).clip(0) + (above_hz - slack_hz).clip(0)) / width_hz / 0.1
            )
        else:
            off_centre = (abs((low_hz + high_hz) / 2 - truth.center_hz) - 0.6 * bin_hz).clip(0)
            narrowest = {"WFM": 0.16, "RADAR": 0.6}.get(truth.label, 0.55)
            widest = 2.4 if truth.label == "RADAR" else 1.5
            misfit = np.maximum.reduce(
                [
                    off_centre / (0.2 * np.minimum(high_hz - low_hz, 2 * width_hz)),
                    narrowest * width_hz / (high_hz - low_hz + 0.5 * bin_hz),
                    (high_hz - low_hz) / (widest * width_hz + 2.5 * bin_hz),
                ]
            )
        is_free = labels == LABELS.index(UNKNOWN)
        labels[is_free & (misfit < (1.7 if truth.is_flat else 1.3))] = _UNCLEAR
        if truth.snr_db > (4 if truth.label == "RADAR" else -3):  # a faint radar is any hump
            labels[misfit <= 1] = LABELS.index(truth.label)
    return labels
