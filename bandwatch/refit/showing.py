"""Shows examples to a model, whichever model and front end first heard them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from itertools import islice
from typing import Self

import numpy as np

from bandwatch.analysis import sight
from bandwatch.arrays import Array, Floats
from bandwatch.blocks import MAX_BLOCK_SAMPLES, MAX_RATE_HZ, MIN_RATE_HZ, IqBlock, Stream
from bandwatch.dsp.framing import Framing
from bandwatch.dsp.measures import BASIC_COUNT
from bandwatch.dsp.modulation import modulation_features
from bandwatch.dsp.transforms import unit_power
from bandwatch.evidence import from_cs8, unpack
from bandwatch.labels.choosing import energy
from bandwatch.labels.examples import number_for
from bandwatch.models.lessons import Trait, joined
from bandwatch.models.model import Model
from bandwatch.sweeps import layout
from bandwatch.v1 import training_pb2 as pb

Shown = tuple[Array, Floats | None]  # frames (count, length), and measures (m,) if it has any
_BATCH = 64
_OVERSAMPLING, _MARGIN_SAMPLES = 2, 8192


@dataclass(frozen=True)
class Rows:
    """Emissions as a model's graphs see them, one a row."""

    probabilities: Floats
    traits: Floats
    names: Array  # empty where there is no label
    recordings: Array
    ids: Array
    digests: Array  # (n, 2), of the samples and of the name
    changed_unix_ns: Array
    energies: Array
    bandwidths_hz: Array
    centers_hz: Array  # NaN where the tuning is unknown

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def units(self) -> Array:
        """For each row, a number that it shares with those of the same name and recording."""
        pairs = np.strings.add(self.recordings, self.names)
        return np.unique(pairs, return_inverse=True)[1]


def study_frames(
    model: Model, frames: Array, measures: Floats | None
) -> tuple[Floats, list[Trait]]:
    """`Model.study` from raw frames (n, count, length)."""
    features = model.transform(frames.reshape(-1, model.frame_length))
    return model.study(features.reshape(*frames.shape[:2], *model.feature_shape), measures)


def study_examples(model: Model, examples: Iterable[pb.Example]) -> tuple[Rows | None, int]:
    """The rows of those that the model can take, and how many labelled ones it cannot."""
    rows, unfit, remaining = [], 0, iter(examples)
    while batch := list(islice(remaining, _BATCH)):
        forms: dict[bool, list[tuple[pb.Example, Shown]]] = {False: [], True: []}
        for example in batch:
            if shown := _shown(example, model):
                forms[shown[1] is not None].append((example, shown))
            else:
                unfit += bool(example.label.name)
        for has_measures, pairs in forms.items():
            if pairs:
                frames, measures = (
                    np.array(part) for part in zip(*(s for _, s in pairs), strict=True)
                )
                chances, traits = study_frames(model, frames, measures if has_measures else None)
                studied = zip(chances, joined(traits), pairs, strict=True)
                rows += [(own, trait, *_facts(example)) for own, trait, (example, _) in studied]
    return Rows(*map(np.array, zip(*rows, strict=True))) if rows else None, unfit


def _facts(example: pb.Example) -> tuple[object, ...]:
    label, emission = example.label, example.label.emission
    digests = label.digest, number_for(label.name.casefold().encode())
    center_hz = emission.center_hz if emission.HasField("center_hz") else math.nan
    facts = energy(emission), emission.bandwidth_hz, center_hz
    return label.name, label.recording, emission.id, digests, label.changed_unix_ns, *facts


def _shown(example: pb.Example, model: Model) -> Shown | None:
    evidence, length = example.label.emission.evidence, model.frame_length
    if model.manifest.input_kind == "psd":
        return _band(evidence, length)
    if example.is_ready_cut:
        frame = from_cs8(example.samples)
        start = (len(frame) - length) // 2
        return (frame[None, start : start + length], None) if start >= 0 else None
    framing = model.manifest.framing
    if not (seen := unpack(evidence, framing)):
        return _heard_again(example, framing)
    frames, measures = seen
    if len(measures) == BASIC_COUNT:  # all that the first front end made
        samples = from_cs8(example.samples)
        samples = samples if len(samples) > length else frames[: framing.scales[0][1]].ravel()
        measures = np.concatenate([measures, modulation_features(samples)])
    return frames, measures


def _band(evidence: bytes, length: int) -> Shown | None:
    if not (seen := unpack(evidence, None)):
        return None
    frames, measures = seen
    if (frames.shape[1], length) == (layout.FULL_LENGTH, layout.CELL_COUNT):
        return frames[:, :length], frames[0, -layout.MEASURE_COUNT :]
    expected = layout.MEASURE_COUNT if length == layout.CELL_COUNT else 0
    fits = (*frames.shape, measures.size) == (1, length, expected)
    return (frames, measures if expected else None) if fits else None


def _heard_again(example: pb.Example, framing: Framing) -> Shown | None:
    """Send the stored samples through today's front end, as a burst in noise."""
    emission = example.label.emission
    samples = from_cs8(example.samples)[: MAX_BLOCK_SAMPLES // 4]
    rate_hz = _OVERSAMPLING * emission.excerpt_rate_hz
    if len(samples) < 2 or not (
        MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ and emission.bandwidth_hz > 0
    ):
        return None
    spectrum, half = np.fft.fft(samples), len(samples) // 2
    padded = np.insert(spectrum, half, np.zeros((_OVERSAMPLING - 1) * len(samples)))
    air = np.pad(unit_power(np.fft.ifft(padded).astype(np.complex64)), _MARGIN_SAMPLES)
    noise_power = rate_hz / emission.bandwidth_hz / 10 ** (np.clip(emission.snr_db, 0, 60) / 10)
    noise = np.random.default_rng(0).normal(0, math.sqrt(noise_power / 2), 2 * len(air))
    data = (air.view(np.float32) + noise).astype("<f4").tobytes()
    block = IqBlock(Stream("example", "", "cf32", rate_hz), 0, data, 0, len(air))
    if not (seen := sight(block, framing)):
        return None
    strongest = np.argmax([energy(emission) for emission in seen.emissions])
    return seen.frames[strongest], seen.measures[strongest]
