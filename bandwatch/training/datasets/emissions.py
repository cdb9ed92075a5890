"""Emissions as the front end frames them: simulated now, or simulated earlier and saved."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from bandwatch.arrays import Array
from bandwatch.dsp.framing import Framing
from bandwatch.dsp.measures import FRONT_END
from bandwatch.models.typed_json import from_json
from bandwatch.simulation.examples import simulate_examples
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.training.augmentation import conjugate, rotate
from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.datasets.families import family_of

FIELDS = ("frames", "measures", "labels", "snr_db", "scene")
FORMAT_VERSION = 1
SCENES_PER_HELD_OUT = 16


def simulate(count: int, framing: Framing, seed: int, workers: int) -> dict[str, Array]:
    examples = simulate_examples(count, framing, seed, workers=workers)
    return {name: np.asarray(getattr(examples, name)) for name in FIELDS}


def emission_set(
    name: str, arrays: Mapping[str, Array], framing: Framing, front_end: int = FRONT_END
) -> DataSet:
    """Whole scenes are held out, since the pieces of one transmission are near-copies."""
    frames, measures, names, snr_db, scenes = (arrays[field] for field in FIELDS)
    expected = (len(names), framing.frame_count, framing.frame_length)
    if frames.shape != expected or not np.iscomplexobj(frames):
        raise DataSetError(
            f"{name}: frames are {frames.dtype} {frames.shape}, not complex {expected}"
        )
    if measures.ndim != 2 or not len(measures) == len(snr_db) == len(scenes) == len(names):
        raise DataSetError(f"{name}: {', '.join(FIELDS)} must each have a row for every emission")
    if not (np.isfinite(frames).all() and np.isfinite(measures).all()):
        raise DataSetError(f"{name} holds NaN or infinity")
    labels, targets = np.unique(names.astype(str), return_inverse=True)
    turn = scenes % SCENES_PER_HELD_OUT
    return DataSet(
        name,
        tuple(labels.tolist()),
        tuple(FAMILY_OF.get(label) or family_of(label) for label in labels.tolist()),
        framing,
        frames.astype(np.complex64, copy=False),
        targets,
        snr_db.astype(np.float32),
        train=np.flatnonzero(turn > 1),
        validation=np.flatnonzero(turn == 0),
        test=np.flatnonzero(turn == 1),
        measures=measures.astype(np.float32),
        augmentations=(rotate, conjugate),
        front_end=front_end,
    )


def save_emissions(path: Path, arrays: Mapping[str, Array], framing: Framing) -> None:
    with path.open("xb") as file:
        np.savez(
            file,
            allow_pickle=False,
            format_version=FORMAT_VERSION,
            front_end=FRONT_END,
            framing=json.dumps(asdict(framing)),
            **{field: arrays[field] for field in FIELDS},
        )


def read_emissions(name: str, arrays: Mapping[str, Array]) -> DataSet:
    if arrays.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise DataSetError(f"{name} was saved by a newer Bandwatch")
    framing = from_json(Framing, json.loads(str(arrays.get("framing", "{}"))), "framing")
    return emission_set(name, arrays, framing, int(arrays.get("front_end", 1)))
