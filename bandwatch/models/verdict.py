"""From probabilities to an answer: a label, else its family, else `unknown`."""

from collections.abc import Iterator

import numpy as np

from bandwatch.arrays import Floats
from bandwatch.models.bundle import Manifest
from bandwatch.results import UNKNOWN

MIN_CONFIDENCE = 0.6


def verdicts(probabilities: Floats, manifest: Manifest) -> Iterator[tuple[str, str, float]]:
    """Yield (label, family, confidence) for each row of `probabilities` (n, classes).

    The confidence of `unknown` is the chance that the likeliest family would have been wrong.
    """
    families = sorted(set(manifest.families) - {UNKNOWN}) or [UNKNOWN]
    is_member = np.equal.outer(manifest.families, families)
    of_family = probabilities @ is_member.astype(np.float32)
    is_named = np.not_equal(manifest.labels, UNKNOWN)
    of_label = probabilities * is_named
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
