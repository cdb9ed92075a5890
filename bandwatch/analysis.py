"""The two halves of the work on a block. The command line chains them; the streams run one each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bandwatch.arrays import Floats
from bandwatch.blocks import BlockError, FrameBlock, IqBlock
from bandwatch.dsp.framing import cut_frames
from bandwatch.dsp.measures import measure
from bandwatch.emissions import find_emissions, frame_emissions
from bandwatch.models.model import Model
from bandwatch.models.verdict import verdicts
from bandwatch.results import UNKNOWN, Emission, Result
from bandwatch.sweeps.band_plan import BandPlan, default_band_plan
from bandwatch.sweeps.blocks import PsdBlock
from bandwatch.sweeps.choice import choose
from bandwatch.sweeps.features import SweepFeatures, preprocess_sweeps

Block = IqBlock | FrameBlock | PsdBlock
_INPUT_NAMES = {"iq": "IQ samples", "psd": "power sweeps"}
PROBABILITIES_KEPT = 3


@dataclass(frozen=True)
class Features:
    """Some emissions, in the form that one model takes them."""

    model_id: str
    emissions: list[Emission]
    inputs: Floats  # (emissions, frames, ...)
    measures: Floats | None  # (emissions, measures); ready-cut frames have none


def input_kind(block: Block) -> str:
    """Which kind of model it needs."""
    return "psd" if isinstance(block, PsdBlock) else "iq"


def preprocess(block: Block, model: Model) -> Sequence[Features | SweepFeatures]:
    """Find the block's emissions and transform them. A quiet block gives an empty list."""
    if model.manifest.input_kind != (kind := input_kind(block)):
        raise BlockError(f"the model {model.manifest.name} does not take {_INPUT_NAMES[kind]}")
    if isinstance(block, PsdBlock):
        return preprocess_sweeps(block, model)
    if isinstance(block, FrameBlock):
        if block.frame_length != model.frame_length:
            raise BlockError(
                f"frames of {block.frame_length} samples; {model.id} takes {model.frame_length}"
            )
        inputs = model.transform(block.samples().reshape(-1, block.frame_length))
        return [Features(model.id, frame_emissions(block), inputs[:, None], None)]
    framing = model.manifest.framing
    found = find_emissions(block, framing.samples_per_bandwidth)
    if not found:
        return []
    frames = np.concatenate([cut_frames(channel.samples, framing) for _, channel in found])
    inputs = model.transform(frames)
    return [
        Features(
            model.id,
            [emission for emission, _ in found],
            inputs.reshape(len(found), framing.frame_count, *inputs.shape[1:]),
            np.stack([measure(channel, block.stream.rate_hz) for _, channel in found]),
        )
    ]


def classify(
    features: Features | SweepFeatures, model: Model, band_plan: BandPlan | None = None
) -> list[Result]:
    """Name each emission. Sweeps are weighed by `band_plan`, or else by the default one."""
    if isinstance(features, Features):
        probabilities = model.probabilities(features.inputs, features.measures)
        return _results(features.emissions, probabilities, model)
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
        Result(emission, *verdict, model.id, {model.labels[i]: row[i] for i in kept})
        for emission, verdict, row, kept in zip(
            emissions,
            verdicts(probabilities, model.manifest),
            probabilities.tolist(),
            likeliest.tolist(),
            strict=True,
        )
    ]


def analyse(block: Block, model: Model, band_plan: BandPlan | None = None) -> list[Result]:
    found = preprocess(block, model)
    return [result for features in found for result in classify(features, model, band_plan)]
