"""The two fixed simulated sets: one to fit lessons beside, and one for the gate."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

import bandwatch
from bandwatch.arrays import Array, Floats
from bandwatch.models.lessons import joined
from bandwatch.models.model import Model
from bandwatch.refit.showing import study_frames
from bandwatch.sweeps import layout

SEED = 6_180_339  # not one that the shipped models were trained or tuned on
COUNTS = {"iq": (1250, 750), "psd": (3000, 2000)}  # of the replay and of the gate's set
_BATCH = 50
_FILES_KEPT = 16
# Whatever shapes the sets. A change to any of it makes them anew.
_SOURCES = {
    "iq": (
        "dsp/*.py",
        "detection/iq/*.py",
        "detection/iq/*.npz",
        "simulation/*.py",
        "emissions.py",
    ),
    "psd": ("sweeps/*.py", "sweeps/simulation/*.py"),
}
_COMMON_SOURCES = ("models/lessons.py", "refit/simulated.py")


@dataclass(frozen=True)
class Simulated:
    """Examples as a model's graphs see them. Each of IQ is there again as a ready-cut frame."""

    probabilities: Floats
    traits: Floats
    classes: Array  # what was sent or, if the model has no such label, what it answers
    is_replay: Array
    weights: Floats  # (traits,), of each column's square in a distance

    @property
    def is_ready_cut(self) -> Array:
        return np.asarray(np.isnan(self.traits[:, -1]))


def simulated_for(base: Model, cache_dir: Path) -> Simulated:
    """`base` has no lessons. Making the sets takes half a minute, and so they are kept."""
    kind, package = base.manifest.input_kind, Path(bandwatch.__file__).parent
    patterns = *_SOURCES[kind], *_COMMON_SOURCES
    sources = [path.read_bytes() for pattern in patterns for path in sorted(package.glob(pattern))]
    key = hashlib.sha256(b"".join([base.id.encode(), *sources])).hexdigest()[:16]
    folder = cache_dir / "refit"
    path = folder / f"{key}.npz"
    try:
        with np.load(path, allow_pickle=False) as stored:
            return Simulated(**stored)
    except (FileNotFoundError, BadZipFile, EOFError, ValueError):  # missing, or cut by a power cut
        made = _simulate(base)
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{key}.{os.getpid()}.npz"
    np.savez(draft, allow_pickle=False, **vars(made))
    draft.replace(path)
    for old in sorted(folder.iterdir(), key=lambda file: -file.stat().st_mtime)[_FILES_KEPT:]:
        old.unlink(missing_ok=True)
    return made


def _simulate(base: Model) -> Simulated:
    replay_count, gate_count = COUNTS[base.manifest.input_kind]
    position = {label.casefold(): index for index, label in enumerate(base.labels)}
    parts = []
    for frames, measures, names in _forms(base, replay_count + gate_count):
        for rows in np.split(np.arange(len(frames)), range(_BATCH, len(frames), _BATCH)):
            own_measures = None if measures is None else measures[rows]
            probabilities, traits = study_frames(base, frames[rows], own_measures)
            classes = [
                position.get(name.casefold(), answer)
                for name, answer in zip(names[rows], probabilities.argmax(axis=1), strict=True)
            ]
            parts.append((probabilities, joined(traits), classes, rows < replay_count))
    widths = [trait.values.shape[1] for trait in traits]
    weights = np.repeat([trait.weight**2 / trait.values.shape[1] for trait in traits], widths)
    probabilities, all_traits, sent, is_replay = map(np.concatenate, zip(*parts, strict=True))
    return Simulated(probabilities, all_traits, sent, is_replay, weights.astype(np.float32))


def _forms(base: Model, count: int) -> Iterator[tuple[Array, Floats | None, Array]]:
    """Frames (count, frames, length), their measures and their labels."""
    if base.manifest.input_kind == "iq":
        from bandwatch.simulation.examples import simulate_examples

        framing = base.manifest.framing
        made = simulate_examples(count, framing, SEED)
        yield made.frames, made.measures, made.labels
        yield made.frames[:, framing.scales[0][1] // 2, None], None, made.labels
        return
    from bandwatch.sweeps.simulation.examples import LABELS, simulate_sweep_examples

    swept, length = simulate_sweep_examples(count, SEED), base.frame_length
    if length in (layout.CELL_COUNT, layout.FULL_LENGTH):
        frames, measures = layout.arrange(swept.cells, swept.measures, length)
    else:
        levels_db = swept.cells[:, layout.LEVEL] * layout.DB_PER_UNIT
        frames, measures = np.stack([layout.own_bins(row, length) for row in levels_db]), None
    yield frames[:, None], measures, np.array(LABELS)[swept.labels]
