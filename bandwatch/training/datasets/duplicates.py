"""Keep copies of one example off both sides of a split."""

from dataclasses import replace
from hashlib import blake2b

import numpy as np

from bandwatch.training.dataset import DataSet

SAMPLES_PER_READ = 2**17
ROWS_PER_BORROWED = 8


def without_duplicates(data: DataSet) -> DataSet:
    """A copy stays in the latest split that has it: test, else validation, else train."""
    digests = np.empty(len(data.targets), np.uint64)
    for rows in data.batches(np.arange(len(digests)), SAMPLES_PER_READ):
        digests[rows] = [
            int.from_bytes(blake2b(example.tobytes(), digest_size=8).digest())
            for example in data.frames[rows]
        ]
    train, validation = (
        rows[~np.isin(digests[rows], digests[data.test])] for rows in (data.train, data.validation)
    )
    if len(data.validation) and not len(validation):  # the test split was offered for both
        classes = (train[data.targets[train] == target] for target in range(len(data.labels)))
        ends = [rows[len(rows) - len(rows) // ROWS_PER_BORROWED :] for rows in classes]
        validation = np.sort(np.concatenate(ends))
    train = train[~np.isin(digests[train], digests[validation])]
    return replace(data, train=train, validation=validation)
