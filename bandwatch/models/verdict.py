"""From probabilities to an answer: a label, else its family, else `unknown`."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from bandwatch.arrays import Floats
from bandwatch.models.bundle import Manifest
from bandwatch.results import UNKNOWN

MIN_CONFIDENCE = 0.6


@cache
def _membership(family_of_label: tuple[str, ...]) -> tuple[list[str], Floats]:
    """The named families, and which labels belong to each: (labels, families) of 0 and 1."""
    families = sorted(set(family_of_label) - {UNKNOWN}) or [UNKNOWN]
    return families, np.equal.outer(family_of_label, families).astype(np.float32)


def verdicts(probabilities: Floats, manifest: Manifest) -> Iterator[tuple[str, str, float]]:
    """Yield (label, family, confidence) for each row of `probabilities` (n, classes).

    The confidence of `unknown` is the chance that the likeliest family would have been wrong.
    """
    families, is_member = _membership(manifest.families)
    of_family = probabilities @ is_member
    of_label = probabilities * [label != UNKNOWN for label in manifest.labels]
    for label, label_chance, family, family_chance in zip(
        of_label.argmax(axis=1).tolist(),
        of_label.max(axis=1).tolist(),
        of_family.argmax(axis=1).tolist(),
        np.minimum(of_family.max(axis=1), 1).tolist(),
        strict=True,
    ):
        if label_chance >= MIN_CONFIDENCE:
            yield manifest.labels[label], manifest.families[label], label_chance
        elif family_chance >= MIN_CONFIDENCE:
            yield families[family], families[family], family_chance
        else:
            yield UNKNOWN, UNKNOWN, 1 - family_chance
