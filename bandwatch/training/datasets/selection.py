"""Narrow a data set to some of its classes."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bandwatch.training.dataset import DataSet, DataSetError

# The classes of RadioML 2018 that the DAE's paper uses.
NORMAL_CLASSES = "OOK,4ASK,BPSK,QPSK,8PSK,16QAM,AM-SSB-SC,AM-DSB-SC,FM,GMSK,OQPSK"


def with_named_classes(data: DataSet, names: str) -> DataSet:
    """`names` is `normal`, or labels with commas between them, in any letter case."""
    names = NORMAL_CLASSES if names.casefold() == "normal" else names
    spelled = {label.casefold(): label for label in data.labels}
    asked = [name.strip() for name in names.split(",") if name.strip()]
    return with_classes(
        data,
        [name if name in data.labels else spelled.get(name.casefold(), name) for name in asked],
    )


def with_classes(data: DataSet, labels: Collection[str]) -> DataSet:
    if missing := sorted(set(labels) - set(data.labels)):
        raise DataSetError(
            f"{data.name} has no class {', '.join(missing)}; it has {', '.join(data.labels)}"
        )
    kept = np.flatnonzero([label in labels for label in data.labels])
    renumbered = np.full(len(data.labels), -1)
    renumbered[kept] = np.arange(len(kept))
    targets = renumbered[data.targets]
    return replace(
        data,
        labels=tuple(data.labels[i] for i in kept),
        families=tuple(data.families[i] for i in kept),
        targets=targets,
        train=data.train[targets[data.train] >= 0],
        validation=data.validation[targets[data.validation] >= 0],
        test=data.test[targets[data.test] >= 0],
    )


def without_family(data: DataSet, family: str) -> DataSet:
    kept = [
        label
        for label, own in zip(data.labels, data.families, strict=True)
        if own.casefold() != family.casefold()
    ]
    if len(kept) == len(data.labels):
        raise DataSetError(
            f"{data.name} has no family {family}; it has {', '.join(sorted(set(data.families)))}"
        )
    return replace(with_classes(data, kept), name=f"{data.name} without {family}")
