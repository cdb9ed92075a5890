"""Blocks and results to and from their protobuf messages. Decoding also validates."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from google.protobuf.message import DecodeError, Message

from bandwatch.blocks import MAX_UNIX_NS, FrameBlock, IqBlock, Stream
from bandwatch.errors import BandwatchError
from bandwatch.results import Cut, Emission, Kind, Result, Tally
from bandwatch.sweeps.blocks import PsdBlock, PsdStream
from bandwatch.v1 import records_pb2 as pb

if TYPE_CHECKING:
    from bandwatch.analysis import Block

MAX_BLOCK_BYTES = 5 * 2**20  # the longest cf32 block and its description
MAX_SENSOR_NAME_LENGTH, MAX_SOURCE_LENGTH, MAX_STREAM_ID_LENGTH = 64, 4096, 128
MAX_GAIN_DB = 200
MAX_EDGE_RESULTS = 128  # in one message, which they then fit whatever their excerpts

# The cases of `Block.kind`. A message's fields are named after its class's.
_BLOCK_CLASSES: dict[str, type[Block]] = {"iq": IqBlock, "frames": FrameBlock, "psd": PsdBlock}
_KIND_OF = {block_class: kind for kind, block_class in _BLOCK_CLASSES.items()}

M = TypeVar("M", bound=Message)


class RecordError(BandwatchError):
    """A record that can never be processed."""


def parse(message_class: type[M], record: bytes) -> M:
    try:
        return message_class.FromString(record)
    except DecodeError:
        raise RecordError(f"not a {message_class.DESCRIPTOR.full_name} message") from None


def check_sensor_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_SENSOR_NAME_LENGTH):
        raise RecordError(
            f"a sensor's name must be 1 to {MAX_SENSOR_NAME_LENGTH} printable characters"
        )


def _values_of(instance: Any, **changes: object) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)} | changes


def values_in(message: Message, **changes: object) -> dict[str, Any]:
    """Each field's value, or None for an optional one that is absent."""
    return {
        field.name: (
            None
            if field.has_presence and not message.HasField(field.name)
            else getattr(message, field.name)
        )
        for field in message.DESCRIPTOR.fields
    } | changes


def encode_block(block: Block) -> bytes:
    message = pb.Block()
    body = getattr(message, _KIND_OF[type(block)])
    values = _values_of(block)
    stream = _values_of(values.pop("stream"))
    # A file's name need not be valid Unicode; a protobuf string must.
    stream["source"] = stream["source"].encode(errors="replace").decode()
    body.stream.CopyFrom(type(body.stream)(**stream))
    for name, value in values.items():  # set in place: each constructor would copy the samples
        if isinstance(value, tuple):
            getattr(body, name).extend(value)
        else:
            setattr(body, name, value)
    return message.SerializeToString()


def decode_block(record: bytes) -> Block:
    return block_from(parse(pb.Block, record))


def block_from(message: pb.Block) -> Block:
    kind = message.WhichOneof("kind")
    if kind not in _BLOCK_CLASSES:
        raise RecordError(f"the block holds none of: {', '.join(_BLOCK_CLASSES)}")
    body = getattr(message, kind)
    stream = (PsdStream if kind == "psd" else Stream)(**values_in(body.stream))
    lists = {f.name: tuple(getattr(body, f.name)) for f in body.DESCRIPTOR.fields if f.is_repeated}
    for name, limit in ("source", MAX_SOURCE_LENGTH), ("stream_id", MAX_STREAM_ID_LENGTH):
        if not 0 < len(getattr(stream, name)) <= limit:
            raise RecordError(f"a stream's {name} must have 1 to {limit} characters")
    if isinstance(stream, Stream) and not abs(stream.gain_db or 0) <= MAX_GAIN_DB:
        raise RecordError(f"a gain of {stream.gain_db:g} dB is not within {MAX_GAIN_DB} dB of 0")
    block = _BLOCK_CLASSES[kind](**values_in(body, stream=stream, **lists))
    if abs(stream.start_unix_ns or 0) + block.start_s * 1e9 > MAX_UNIX_NS:
        raise RecordError("the block's time is more than 285 years from 1970")
    return block


def psd_stream_message(stream: PsdStream) -> pb.PsdStream:
    return pb.PsdStream(**_values_of(stream))


def psd_stream_from(message: pb.PsdStream) -> PsdStream:
    return PsdStream(**values_in(message))


def emission_message(emission: Emission) -> pb.Emission:
    return pb.Emission(**_values_of(emission))


def kind_of(message: pb.Emission) -> Kind:
    """The first release wrote no kind, and gave an occupancy to sweeps alone."""
    is_sweep = message.kind == "psd" if message.kind else message.HasField("occupancy")
    return "psd" if is_sweep else "iq"


def emission_from(message: pb.Emission) -> Emission:
    values = values_in(message, cut=Cut(message.cut), kind=kind_of(message))
    return Emission(**{field.name: values[field.name] for field in fields(Emission)})


def results_message(results: Iterable[Result], tally: Tally | None = None) -> pb.Results:
    return pb.Results(
        **_values_of(tally or Tally()),
        results=[
            pb.Result(**_values_of(result, emission=emission_message(result.emission)))
            for result in results
        ],
    )


def encode_edge_results(results: Iterable[Result]) -> bytes:
    return pb.Block(results=results_message(results)).SerializeToString()


def result_from(message: pb.Result) -> Result:
    likeliest_first = sorted(message.probabilities.items(), key=lambda item: (-item[1], item[0]))
    emission = emission_from(message.emission)
    return Result(**values_in(message, emission=emission, probabilities=dict(likeliest_first)))
