"""What the sets of ready-cut frames share: their checks, their split and their framing."""

from collections.abc import Sequence

import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.dsp.framing import Framing
from bandwatch.training.augmentation import conjugate, reverse, roll, rotate
from bandwatch.training.dataset import DataSet, DataSetError, Frames
from bandwatch.training.datasets.families import family_of

MIN_FRAME_LENGTH, MAX_FRAME_LENGTH = 32, 8192
# RadioML has 8 samples a symbol and a roll-off of 0.35.
SAMPLES_PER_BANDWIDTH = 6.0
FRAMES_PER_EMISSION = 16

Split = tuple[Array, Array, Array]  # the rows that train, validate and test


def frame_length_of(shape: tuple[int, ...], name: str) -> int:
    if len(shape) != 3 or 2 not in shape[1:] or not shape[0]:
        raise DataSetError(
            f"{name} has shape {shape}, not (frames, 2, length) or (frames, length, 2)"
        )
    length = shape[1] * shape[2] // 2
    if not MIN_FRAME_LENGTH <= length <= MAX_FRAME_LENGTH:
        raise DataSetError(
            f"{name} has frames of {length}, outside {MIN_FRAME_LENGTH} to {MAX_FRAME_LENGTH}"
        )
    return length


def as_frames(components: Array, name: str) -> Samples:
    """I and Q, along either axis, as complex (n, 1, length)."""
    length = frame_length_of(components.shape, name)
    if components.dtype.kind not in "fiu":
        raise DataSetError(f"{name} holds {components.dtype}, not real numbers")
    pairs = components if components.shape[2] == 2 else components.transpose(0, 2, 1)
    pairs = np.ascontiguousarray(pairs, np.float32)
    if not np.isfinite(pairs).all():
        raise DataSetError(f"{name} holds NaN or infinity")
    return pairs.view(np.complex64).reshape(-1, 1, length)


def split_in_blocks(targets: Array, snr_db: Array, position: Array | None = None) -> Split:
    """Of each class at each SNR, the first 75 % trains, 12.5 % validates and the rest tests.

    A row is dropped at each boundary, since neighbours can share samples.
    """
    order = np.lexsort((targets, snr_db) if position is None else (position, targets, snr_db))
    levels = np.unique(snr_db, return_inverse=True)[1]  # makes NaN equal to itself
    is_first = (np.diff(targets[order]) != 0) | (np.diff(levels[order]) != 0)
    parts = []
    for group in np.split(order, np.flatnonzero(is_first) + 1):
        first, second = len(group) * 6 // 8, len(group) * 7 // 8
        parts.append((group[:first], group[first + 1 : second], group[second + 1 :]))
    train, validation, test = (np.sort(np.concatenate(rows)) for rows in zip(*parts, strict=True))
    return train, validation, test


def ready_cut_set(
    name: str, labels: Sequence[str], frames: Frames, targets: Array, snr_db: Array, split: Split
) -> DataSet:
    return DataSet(
        name,
        tuple(labels),
        tuple(map(family_of, labels)),
        Framing(frames.shape[2], SAMPLES_PER_BANDWIDTH, ((1, FRAMES_PER_EMISSION),)),
        frames,
        targets,
        snr_db.astype(np.float32),
        *split,
        augmentations=(rotate, conjugate, reverse, roll),
    )
