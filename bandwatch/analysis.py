"""The two halves of the work on a block. The command line chains them; the streams run one each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bandwatch.arrays import Floats, Samples
from bandwatch.blocks import BlockError, FrameBlock, IqBlock
from bandwatch.dsp.channel import Channel
from bandwatch.dsp.framing import Framing, cut_frames
from bandwatch.dsp.measures import measure
from bandwatch.emissions import find_emissions, frame_emissions
from bandwatch.evidence import pack
from bandwatch.models.model import Model
from bandwatch.models.verdict import verdicts
from bandwatch.results import UNKNOWN, Emission, Result, Tally
from bandwatch.sweeps.band_plan import BandPlan, default_band_plan
from bandwatch.sweeps.blocks import PsdBlock

if TYPE_CHECKING:
    from bandwatch.sweeps.features import SweepFeatures

Block = IqBlock | FrameBlock | PsdBlock
_INPUT_NAMES = {"iq": "IQ samples", "psd": "power sweeps"}
PROBABILITIES_KEPT = 3
MAX_FEATURE_BYTES = 2**21  # in one record; CT and STFT features are up to 64 times their frames


@dataclass(frozen=True)
class Features:
    """Some emissions, in the form that one model takes them."""

    model_id: str
    emissions: list[Emission]
    inputs: Floats  # (emissions, frames, ...)
    measures: Floats | None  # (emissions, measures); ready-cut frames have none


@dataclass(frozen=True)
class Sighting:
    emissions: list[Emission]
    channels: list[Channel]
    frames: Samples  # (emissions, frames, length)
    measures: Floats  # (emissions, measures)


def input_kind(block: Block) -> str:
    """Which kind of model it needs."""
    return "psd" if isinstance(block, PsdBlock) else "iq"


def preprocess(
    block: Block, model: Model, tally: Tally | None = None, explain: bool = False
) -> Sequence[Features | SweepFeatures]:
    """Find the block's emissions and transform them. A quiet block gives an empty list.

    What is left out is added to `tally`. With `explain`, artefacts are kept, and marked.
    """
    if model.manifest.input_kind != (kind := input_kind(block)):
        raise BlockError(f"the model {model.manifest.name} does not take {_INPUT_NAMES[kind]}")
    if isinstance(block, PsdBlock):
        from bandwatch.sweeps.features import preprocess_sweeps  # slow, and IQ never needs it

        return preprocess_sweeps(block, model, tally)
    if isinstance(block, FrameBlock):
        if block.frame_length != model.frame_length:
            raise BlockError(
                f"frames of {block.frame_length} samples; {model.id} takes {model.frame_length}"
            )
        frames = block.samples().reshape(-1, 1, block.frame_length)
        return _in_records(model, frame_emissions(block), frames, None)
    seen = sight(block, model.manifest.framing, tally, explain)
    return _in_records(model, seen.emissions, seen.frames, seen.measures) if seen else []


def sight(
    block: IqBlock, framing: Framing, tally: Tally | None = None, explain: bool = False
) -> Sighting | None:
    """All that the front end makes of a block, or None if it is quiet."""
    if not (found := find_emissions(block, framing.samples_per_bandwidth, tally, explain)):
        return None
    channels = [channel for _, channel in found]
    frames = np.stack([cut_frames(channel.samples, framing) for channel in channels])
    measures = np.stack([measure(channel, block.stream.rate_hz) for channel in channels])
    packed = zip(found, pack(frames, measures, framing), strict=True)
    emissions = [replace(emission, evidence=evidence) for (emission, _), evidence in packed]
    return Sighting(emissions, channels, frames, measures)


def _in_records(
    model: Model, emissions: list[Emission], frames: Samples, measures: Floats | None
) -> list[Features]:
    """Transform frames (emissions, frames, length), in groups that each fit one record."""
    size = max(MAX_FEATURE_BYTES // (4 * frames.shape[1] * math.prod(model.feature_shape)), 1)
    records = []
    for group in (slice(start, start + size) for start in range(0, len(emissions), size)):
        inputs = model.transform(frames[group].reshape(-1, model.frame_length))
        inputs = inputs.reshape(-1, frames.shape[1], *inputs.shape[1:])
        own_measures = None if measures is None else measures[group]
        records.append(Features(model.id, emissions[group], inputs, own_measures))
    return records


def classify(
    features: Features | SweepFeatures, model: Model, band_plan: BandPlan | None = None
) -> list[Result]:
    """Name each emission. Sweeps are weighed by `band_plan`, or else by the default one."""
    if isinstance(features, Features):
        probabilities = model.probabilities(features.inputs, features.measures)
        return _results(features.emissions, probabilities, model)
    from bandwatch.sweeps.choice import choose

    plan = None if features.stream.ignores_band_plan else band_plan or default_band_plan()
    emissions, probabilities, is_outside = choose(features, model, plan)
    is_stray = is_outside[np.arange(len(emissions)), probabilities.argmax(axis=1)].tolist()
    return [
        replace(result, out_of_band=True) if stray and result.label != UNKNOWN else result
        for result, stray in zip(_results(emissions, probabilities, model), is_stray, strict=True)
    ]


def _results(emissions: list[Emission], probabilities: Floats, model: Model) -> list[Result]:
    likeliest = np.argsort(-probabilities, axis=1, kind="stable")[:, :PROBABILITIES_KEPT]
    return [
        Result(emission, UNKNOWN, UNKNOWN, 0.0, model.id)
        if emission.artefact
        else Result(emission, *verdict, model.id, {model.labels[i]: row[i] for i in kept})
        for emission, verdict, row, kept in zip(
            emissions,
            verdicts(probabilities, model.manifest),
            probabilities.tolist(),
            likeliest.tolist(),
            strict=True,
        )
    ]


def analyse(
    block: Block,
    model: Model,
    band_plan: BandPlan | None = None,
    tally: Tally | None = None,
    explain: bool = False,
) -> list[Result]:
    found = preprocess(block, model, tally, explain)
    return [result for features in found for result in classify(features, model, band_plan)]
