"""Finds what a model has learned that no longer stands, and cuts it out with no fitting."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from bandwatch.arrays import Array
from bandwatch.labels.examples import number_for
from bandwatch.models.bundle import LESSONS, Bundle
from bandwatch.models.lessons import Lessons
from bandwatch.refit.bundles import base_bundle, taught_bundle
from bandwatch.v1 import training_pb2 as pb

FORGETS = "forgets the labels that were withdrawn or corrected"


def _name_digest(name: str) -> int:
    return number_for(name.casefold().encode())


def is_among(digests: Array, others: Array) -> Array:
    """Both are (n, 2), of a label's samples and of its name."""
    return np.isin(digests[:, 0] ^ digests[:, 1], others[:, 0] ^ others[:, 1])


def stale_digests(lessons: Lessons, labels: Iterable[pb.Label]) -> Array:
    """(n, 2): those of `lessons.learned` that are of none of the labels."""
    digests = np.array([(label.digest, _name_digest(label.name)) for label in labels], np.int64)
    return np.asarray(lessons.learned[~is_among(lessons.learned, digests.reshape(-1, 2))])


def pruned(live: Bundle, labels: Iterable[pb.Label]) -> tuple[pb.Verdict, Bundle]:
    """Without every name that has lost a label: an exemplar does not say which label it is of."""
    manifest, candidate = live.manifest, base_bundle(live)
    lessons = Lessons.from_bytes(live.graphs[LESSONS], manifest)
    lost = stale_digests(lessons, labels)[:, 1]
    is_lost = np.isin(list(map(_name_digest, manifest.labels)), lost)
    if (is_kept := ~is_lost[lessons.classes]).any():
        base_count = len(candidate.manifest.labels)
        stays = ~is_lost | (np.arange(len(is_lost)) < base_count)
        lessons = replace(
            lessons,
            exemplars=lessons.exemplars[is_kept],
            reaches=lessons.reaches[is_kept],
            classes=(np.cumsum(stays) - 1)[lessons.classes[is_kept]],
            added_classes=int(stays.sum()) - base_count,
            learned=lessons.learned[~np.isin(lessons.learned[:, 1], lost)],
        )
        names, families = (tuple(compress(x, stays)) for x in (manifest.labels, manifest.families))
        manifest = replace(manifest, labels=names, families=families)
        candidate = taught_bundle(candidate, manifest, lessons, live.id)
    reason = f"{FORGETS}, and all others of their names until a refit works"
    verdict = pb.Verdict(outcome=pb.Verdict.PROMOTED, reason=reason, candidate_model=candidate.id)
    return verdict, candidate
