"""Annotated SigMF: what the front end finds in a labelled box is an example of that label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.blocks import IqBlock
from bandwatch.dsp.framing import Framing, cut_frames
from bandwatch.dsp.measures import measure
from bandwatch.emissions import find_emissions
from bandwatch.errors import BandwatchError
from bandwatch.recordings import Annotation, open_recording
from bandwatch.results import Emission
from bandwatch.training.augmentation import rotate
from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.datasets.emissions import emission_set
from bandwatch.training.datasets.ready_cut import Split, split_in_blocks

MIN_SHARE_IN_BOX = 0.5
RECORDINGS_PER_HELD_OUT = 4
MIN_RECORDINGS_OF_LABEL = 3  # with fewer, a long recording is split in time
MIN_BLOCKS_TO_SPLIT = 16


class _Example(NamedTuple):
    frames: Samples
    measures: Floats
    labels: str
    snr_db: float
    scene: int  # its recording
    block: int


def read_annotated(name: str, paths: Sequence[Path], framing: Framing) -> DataSet:
    examples: list[_Example] = []
    for number, path in enumerate(paths):
        try:
            examples += _examples(path, number, framing)
        except BandwatchError as error:
            raise DataSetError(f"{path}: {error}") from None
    if not examples:
        raise DataSetError(f"no emission in {name} lies in an annotation that has a core:label")
    arrays = dict(zip(_Example._fields, map(np.array, zip(*examples, strict=True)), strict=True))
    data = emission_set(name, arrays, framing)
    train, validation, test = split_recordings(data.targets, arrays["scene"], arrays["block"])
    # A user's classes may differ only in their sideband, so the spectrum is never mirrored.
    return replace(data, train=train, validation=validation, test=test, augmentations=(rotate,))


def _examples(path: Path, number: int, framing: Framing) -> Iterator[_Example]:
    recording = open_recording(path)
    notes = [note for note in recording.annotations if note.label and note.label.strip()]
    starts_s = np.array([note.start_s for note in notes])
    ends_s = starts_s + [note.duration_s for note in notes]
    for index, block in enumerate(recording.blocks(path.name, "") if notes else ()):
        assert isinstance(block, IqBlock)
        rate_hz = block.stream.rate_hz
        start_s, end_s = np.array([0, block.core_samples]) / rate_hz + block.first_sample / rate_hz
        near = [notes[i] for i in np.flatnonzero((starts_s < end_s) & (ends_s > start_s))]
        found = find_emissions(block, framing.samples_per_bandwidth) if near else []
        boxes = [_with_band(note, [emission for emission, _ in found]) for note in near]
        for emission, channel in found:
            if around := [box for box in boxes if _is_in(emission, box)]:
                tightest = min(around, key=lambda box: box.duration_s * (box.bandwidth_hz or 0))
                frames, measures = cut_frames(channel.samples, framing), measure(channel, rate_hz)
                label = str(tightest.label).strip()
                yield _Example(frames, measures, label, emission.snr_db, number, index)


def _with_band(note: Annotation, emissions: list[Emission]) -> Annotation:
    """An annotation that gives only a time means the strongest emission in that time."""
    during = [emission for emission in emissions if _is_during(emission, note)]
    if note.bandwidth_hz is not None or not during:
        return note
    strongest = max(during, key=lambda emission: emission.power_dbfs)
    return replace(note, offset_hz=strongest.offset_hz, bandwidth_hz=strongest.bandwidth_hz)


def _is_during(emission: Emission, note: Annotation) -> bool:
    shared_s = min(emission.end_s, note.start_s + note.duration_s) - max(
        emission.start_s, note.start_s
    )
    return shared_s >= MIN_SHARE_IN_BOX * emission.duration_s


def _is_in(emission: Emission, box: Annotation) -> bool:
    """The box holds most of its time, is centred near it, and is not far narrower."""
    if box.offset_hz is None or box.bandwidth_hz is None or not _is_during(emission, box):
        return False
    return (
        abs(emission.offset_hz - box.offset_hz) <= max(box.bandwidth_hz, emission.bandwidth_hz) / 2
        and box.bandwidth_hz >= MIN_SHARE_IN_BOX * emission.bandwidth_hz
    )


def split_recordings(targets: Array, recordings: Array, blocks: Array) -> Split:
    """Hold out whole recordings, spread over the labels, but never the last of a label."""
    groups = np.split(np.arange(len(targets)), np.flatnonzero(np.diff(recordings)) + 1)
    groups.sort(key=lambda rows: np.bincount(targets[rows]).argmax())
    in_all = Counter(label for rows in groups for label in set(targets[rows]))
    in_training = in_all.copy()
    splits: tuple[list[int], list[int], list[int]] = [], [], []
    held_out, owed = cycle(splits[1:]), 0
    for index, rows in enumerate(groups):
        labels, distinct = set(targets[rows]), np.unique(blocks[rows])
        owed += index % RECORDINGS_PER_HELD_OUT == 1
        is_scarce = min(in_all[label] for label in labels) < MIN_RECORDINGS_OF_LABEL
        if is_scarce and len(distinct) >= MIN_BLOCKS_TO_SPLIT:
            alike = np.zeros(len(distinct))
            for split, kept in zip(splits, split_in_blocks(alike, alike), strict=True):
                split.extend(rows[np.isin(blocks[rows], distinct[kept])])
        elif owed and min(in_training[label] for label in labels) > 1:
            next(held_out).extend(rows)
            in_training.subtract(labels)
            owed -= 1
        else:
            splits[0].extend(rows)
    train, validation, test = (np.sort(np.array(rows, int)) for rows in splits)
    return train, validation, test
