"""Fits lessons to labelled rows, beside simulated examples of the classes that a model has."""

from dataclasses import dataclass, replace

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.models.bundle import Manifest
from bandwatch.models.lessons import Lessons, as_points, squared_distances
from bandwatch.refit.showing import Rows
from bandwatch.refit.simulated import Simulated
from bandwatch.results import UNKNOWN
from bandwatch.training.datasets.families import family_of

MAX_EXEMPLARS, MAX_EXEMPLARS_OF_UNIT = 2048, 32
# An exemplar reaches this share of the way to its nearest simulated neighbours of other classes.
REACH, NEIGHBOURS = 0.67, 5
STEEPNESSES = (4.0, 6.0, 9.0, 14.0)
_MAX_REACH = 5.0
_FAR = 1e6


@dataclass(frozen=True)
class Taught:
    """A base model's graphs with some lessons, or with none."""

    manifest: Manifest
    lessons: Lessons | None

    def probabilities(self, rows: Rows | Simulated) -> Floats:
        if self.lessons is None:
            return rows.probabilities
        return self.lessons.revise(rows.probabilities, self.lessons.remoteness(rows.traits))


@dataclass(frozen=True)
class Fit(Taught):
    lessons: Lessons
    rows: Rows  # the exemplars

    def held_out_remoteness(self) -> Floats:
        """For each exemplar, as if no exemplar had come from its recording.

        Exemplars do not affect each other, so this is cross-validation by recording, exactly.
        """
        recordings = np.unique(self.rows.recordings, return_inverse=True)[1]
        remoteness = self.lessons.remoteness(self.rows.traits)
        remoteness[np.equal.outer(recordings, recordings)] = _FAR
        return remoteness

    def held_out(self) -> Floats:
        return self.lessons.revise(self.rows.probabilities, self.held_out_remoteness())


def fit(base: Manifest, labelled: Rows, simulated: Simulated) -> Fit:
    """`labelled` has a row or more, and spells the base's own labels as it does."""
    rows = labelled[_exemplars(labelled)]
    added = sorted(set(rows.names.tolist()) - set(base.labels))
    labels = (*base.labels, *added)
    families = [_family(base, name, rows[rows.names == name]) for name in added]
    classes = np.array([labels.index(name) for name in rows.names.tolist()])

    whole = simulated.traits[simulated.is_replay & ~simulated.is_ready_cut]
    centre, spread = whole.mean(axis=0), whole.std(axis=0)
    for weight in np.unique(simulated.weights):  # a column that hardly varies must not decide
        is_alike = simulated.weights == weight
        spread[is_alike] += 0.1 * spread[is_alike].mean() + 1e-6
    scale = np.sqrt(simulated.weights) / spread
    exemplars = as_points(rows.traits, centre, scale)
    replay = as_points(simulated.traits[simulated.is_replay], centre, scale)
    to_replay = squared_distances(exemplars, replay)
    to_replay[np.equal.outer(classes, simulated.classes[simulated.is_replay])] = _FAR
    nearest = np.partition(to_replay, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    reaches = np.clip(REACH * np.sqrt(nearest.mean(axis=1)), 0.01, _MAX_REACH)

    lessons = Lessons(centre, scale, exemplars, reaches, classes, 0, len(added), labelled.digests)
    manifest = replace(base, labels=labels, families=(*base.families, *families))
    return _calibrated(Fit(manifest, lessons, rows), simulated)


def _exemplars(rows: Rows) -> Array:
    """The strongest of each name in each recording. At the limit names take turns, newest first."""
    in_unit = _ranks(rows.units(), -rows.energies)
    in_name = _ranks(np.unique(rows.names, return_inverse=True)[1], in_unit, -rows.changed_unix_ns)
    chosen = np.argsort(in_name, kind="stable")
    return np.sort(chosen[in_unit[chosen] < MAX_EXEMPLARS_OF_UNIT][:MAX_EXEMPLARS])


def _ranks(groups: Array, *keys: Array) -> Array:
    """Each row's place within its group, by the first key and then the next."""
    order = np.lexsort((*keys[::-1], groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _family(base: Manifest, name: str, rows: Rows) -> str:
    """The family that the base takes its examples for. A technology is a family of its own."""
    if name in base.families or base.families == base.labels:
        return name
    chances = rows.probabilities.mean(axis=0)
    family = max(
        sorted(set(base.families)), key=lambda f: chances[np.equal(base.families, f)].sum()
    )
    return family_of(name) if family == UNKNOWN else family


def _calibrated(made: Fit, simulated: Simulated) -> Fit:
    """With the steepness under which held-out labels and the replay are likeliest."""
    replay = simulated.is_replay
    remoteness = [made.held_out_remoteness(), made.lessons.remoteness(simulated.traits[replay])]
    all_remoteness = np.concatenate(remoteness)
    probabilities = np.concatenate([made.rows.probabilities, simulated.probabilities[replay]])
    truths = np.concatenate([made.lessons.classes, simulated.classes[replay]])

    def log_likelihood(lessons: Lessons) -> float:
        revised = lessons.revise(probabilities, all_remoteness)
        return float(np.log(revised[np.arange(len(truths)), truths] + 1e-3).sum())

    tried = [replace(made.lessons, steepness=steepness) for steepness in STEEPNESSES]
    return replace(made, lessons=max(tried, key=log_likelihood))
