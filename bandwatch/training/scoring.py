"""How right a bundle is on a data set. Nothing here needs PyTorch."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.models.model import Model
from bandwatch.training.dataset import DataSet, DataSetError

CONFIDENCE_BINS = 15
SNR_STEP_DB = 2


def probabilities_of(model: Model, data: DataSet, rows: Array) -> Floats:
    """The model's answers (rows, the model's classes), by the calls that the pipeline makes."""
    frames = data.frames[rows]
    features = model.transform(frames.reshape(-1, frames.shape[2]))
    measures = None if data.measures is None else data.measures[rows]
    return model.probabilities(features.reshape(*frames.shape[:2], *features.shape[1:]), measures)


def score(model: Model, data: DataSet, rows: Array) -> dict[str, Any]:
    """Top-1 figures, as fractions. A class that the model lacks is always wrong."""
    _require_match(model, data, rows)
    is_right = _same_names(data.labels, model.labels)
    is_right_family = np.equal.outer(data.families, model.manifest.families)
    confusion_at: dict[float | None, Array] = defaultdict(lambda: np.zeros(is_right.shape, int))
    bins = np.zeros((CONFIDENCE_BINS, 3))  # examples, sum of confidence, examples right
    for batch in data.batches(rows):
        probabilities = probabilities_of(model, data, batch)
        truths, answers = data.targets[batch], probabilities.argmax(axis=1)
        levels_db = np.floor(data.snr_db[batch] / SNR_STEP_DB) * SNR_STEP_DB
        for level_db, truth, answer in zip(levels_db.tolist(), truths, answers, strict=True):
            confusion_at[level_db if np.isfinite(level_db) else None][truth, answer] += 1
        confidence = probabilities.max(axis=1)
        np.add.at(
            bins,
            np.minimum((confidence * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1),
            np.column_stack([np.ones(len(batch)), confidence, is_right[truths, answers]]),
        )

    def share(confusion: Array, counts_as_right: Array = is_right) -> float:
        return float((confusion * counts_as_right).sum() / confusion.sum())

    overall = np.sum(list(confusion_at.values()), axis=0)
    by_snr = sorted((level, counts) for level, counts in confusion_at.items() if level is not None)
    strong = [counts for level_db, counts in by_snr if level_db >= 0]
    return {
        "examples": len(rows),
        "accuracy": share(overall),
        "accuracy_snr_ge_0": share(np.sum(strong, axis=0)) if strong else None,
        "family_accuracy": share(overall, is_right_family),
        "calibration_error": float(np.abs(bins[:, 1] - bins[:, 2]).sum() / len(rows)),
        "reliability": [
            {"confidence": confidence / count, "accuracy": right / count, "examples": int(count)}
            for count, confidence, right in bins.tolist()
            if count
        ],
        "true_labels": list(data.labels),
        "model_labels": model.labels,
        "labels_not_in_model": [data.labels[i] for i in np.flatnonzero(~is_right.any(axis=1))],
        "confusion": overall.tolist(),
        "by_snr": [
            {
                "snr_db": level_db,
                "examples": int(counts.sum()),
                "accuracy": share(counts),
                "confusion": counts.tolist(),
            }
            for level_db, counts in by_snr
        ],
    }


def _same_names(some: Sequence[str], others: Sequence[str]) -> Array:
    """Which pairs name one class. Failing an exact match, QAM16 is 16QAM and am_dsb is AM-DSB."""

    def keys(labels: Sequence[str]) -> list[str]:
        return [" ".join(sorted(re.findall(r"[^\W\d_]+|\d+", name.casefold()))) for name in labels]

    exact = np.equal.outer(some, others)
    return np.where(
        exact.any(axis=1, keepdims=True), exact, np.equal.outer(keys(some), keys(others))
    )


def _require_match(model: Model, data: DataSet, rows: Array) -> None:
    manifest = model.manifest
    if not len(rows):
        raise DataSetError(f"{data.name} is too small to have a test split; try --split all")
    if (manifest.input_kind, model.frame_length) != (data.input_kind, data.framing.frame_length):
        raise DataSetError(
            f"{model.id} takes {manifest.input_kind} frames of {model.frame_length}; "
            f"{data.name} has {data.input_kind} frames of {data.framing.frame_length}"
        )
    if data.measures is not None and (
        manifest.framing != data.framing or not model.takes_measures(data.measures.shape[1])
    ):
        raise DataSetError(f"{data.name} was framed and measured for another model than {model.id}")
    if not (
        _same_names(data.labels, model.labels).any() or {*data.families} & {*manifest.families}
    ):
        raise DataSetError(
            f"{model.id} knows none of the classes of {data.name}: {', '.join(data.labels)}"
        )
