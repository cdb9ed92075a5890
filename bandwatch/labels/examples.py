"""From blocks and stored results to examples: all that a model needs to learn an emission."""

import hashlib
from dataclasses import replace

from bandwatch.analysis import Block, analyse, sight
from bandwatch.blocks import FrameBlock
from bandwatch.emissions import frame_emissions
from bandwatch.evidence import as_cs8
from bandwatch.labels.names import NotFoundError
from bandwatch.messaging.codec import emission_message, kind_of
from bandwatch.models.model import Model
from bandwatch.results import Emission
from bandwatch.sweeps.blocks import PsdBlock
from bandwatch.v1 import records_pb2 as records
from bandwatch.v1 import training_pb2 as pb

RECORDING_S = 60  # a sensor's stream counts as one recording for each such stretch


def short_digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def number_for(content: bytes) -> int:
    """A digest that fits NumPy's int64."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=7).digest())


def emissions_in(block: Block, model: Model) -> list[Emission]:
    """As a result has them, but with the whole channel for an excerpt."""
    if isinstance(block, PsdBlock):
        return [result.emission for result in analyse(block, model)]
    if isinstance(block, FrameBlock):
        return frame_emissions(block)
    if not (seen := sight(block, model.manifest.framing)):
        return []
    return [
        replace(emission, excerpt=as_cs8(channel.samples).tobytes())
        for emission, channel in zip(seen.emissions, seen.channels, strict=True)
    ]


def new_example(emission: Emission, name: str, origin: pb.Label.Origin.ValueType) -> pb.Example:
    return stored_example(emission_message(emission), name, origin)


def stored_example(
    emission: records.Emission, name: str, origin: pb.Label.Origin.ValueType
) -> pb.Example:
    if not (emission.excerpt or emission.evidence):
        raise NotFoundError(
            f"the samples of result {emission.id} have expired, or its sensor did not send them"
        )
    stretch = emission.start_s // RECORDING_S
    label = pb.Label(
        emission=emission,
        name=name,
        input_kind=kind_of(emission),
        recording=short_digest(emission.source, emission.stream_id, stretch),
        origin=origin,
        digest=number_for(emission.evidence or emission.excerpt),
    )
    label.emission.ClearField("excerpt")
    is_ready_cut = not emission.evidence and emission.excerpt_rate_hz == emission.bandwidth_hz
    return pb.Example(label=label, samples=emission.excerpt, is_ready_cut=is_ready_cut)
