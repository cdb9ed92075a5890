"""Everything that `bandwatch evaluate` says about one bundle on one data set."""

from typing import Any

import numpy as np

from bandwatch.models.bundle import Bundle
from bandwatch.models.model import Model
from bandwatch.training.costs import costs
from bandwatch.training.dataset import DataSet
from bandwatch.training.scoring import score

FORMAT_VERSION = 1


def evaluate(bundle: Bundle, data: DataSet, split: str) -> dict[str, Any]:
    """`split` is `test` or `all`."""
    # A class that was not selected has a target of -1.
    rows = data.test if split == "test" else np.flatnonzero(data.targets >= 0)
    model = Model(bundle)
    return {
        "format_version": FORMAT_VERSION,
        "model": bundle.id,
        "architecture": bundle.manifest.architecture,
        "data": data.name,
        "split": split,
        **costs(bundle, model),
        **score(model, data, rows),
    }


def summary(figures: dict[str, Any]) -> dict[str, str]:
    """The headline figures, as text."""

    def shown(key: str, form: str, unit: float = 1) -> str:
        return "-" if figures[key] is None else format(figures[key] / unit, form)

    return {
        "Examples": shown("examples", ",.0f"),
        "Accuracy": shown("accuracy", ".1%"),
        "At SNR >= 0": shown("accuracy_snr_ge_0", ".1%"),
        "Family right": shown("family_accuracy", ".1%"),
        "Calibration error": shown("calibration_error", ".3f"),
        "Parameters": shown("parameters", ",.0f"),
        "MFLOP a frame": shown("flops", ",.2f", 1e6),
        "Size, MB": shown("size_bytes", ".2f", 1e6),
        "Frames a second": shown("classifications_per_s", ",.0f"),
    }


def missing_note(figures: dict[str, Any]) -> str:
    missing = ", ".join(figures["labels_not_in_model"])
    return missing and f"{figures['model']} has no label for {missing}; those count as wrong."
