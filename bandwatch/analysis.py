"""The two halves of the work on a block. The command line chains them; the streams run one each."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Floats
from bandwatch.blocks import BlockError, FrameBlock, IqBlock
from bandwatch.dsp.framing import cut_frames
from bandwatch.dsp.measures import measure
from bandwatch.emissions import find_emissions, frame_emissions
from bandwatch.models.model import Model
from bandwatch.models.verdict import verdicts
from bandwatch.results import Emission, Result

Block = IqBlock | FrameBlock
PROBABILITIES_KEPT = 3


@dataclass(frozen=True)
class Features:
    """Some emissions, in the form that one model takes them."""

    model_id: str
    emissions: list[Emission]
    inputs: Floats  # (emissions, frames, ...)
    measures: Floats | None  # (emissions, measures); ready-cut frames have none


def preprocess(block: Block, model: Model) -> list[Features]:
    """Find the block's emissions and transform them. A quiet block gives an empty list."""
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


def classify(features: Features, model: Model) -> list[Result]:
    """Name each emission."""
    probabilities = model.probabilities(features.inputs, features.measures)
    likeliest = np.argsort(-probabilities, axis=1, kind="stable")[:, :PROBABILITIES_KEPT]
    return [
        Result(emission, *verdict, model.id, {model.labels[i]: row[i] for i in kept})
        for emission, verdict, row, kept in zip(
            features.emissions,
            verdicts(probabilities, model.manifest),
            probabilities.tolist(),
            likeliest.tolist(),
            strict=True,
        )
    ]


def analyse(block: Block, model: Model) -> list[Result]:
    return [result for found in preprocess(block, model) for result in classify(found, model)]
