"""Features to and from their record. Apart from `codec`, which must load no model runtime."""

import math
import re

import numpy as np

from bandwatch.analysis import Features
from bandwatch.arrays import Floats
from bandwatch.messaging.codec import (
    RecordError,
    emission_from,
    emission_message,
    parse,
    psd_stream_from,
    psd_stream_message,
)
from bandwatch.models.model import Model
from bandwatch.sweeps.features import BAND, SweepFeatures
from bandwatch.v1 import records_pb2 as pb

_MAX_DIMENSIONS = 8
_MODEL_ID = re.compile(r".+-[0-9a-f]+")


def encode_features(features: Features | SweepFeatures) -> bytes:
    message = pb.Features(model_id=features.model_id)
    if isinstance(features, Features):
        message.emissions.extend(map(emission_message, features.emissions))
    else:
        message.candidates.CopyFrom(
            pb.SweepCandidates(
                stream=psd_stream_message(features.stream),
                first_sweep=features.first_sweep,
                first_hz=features.first_hz,
                bin_hz=features.bin_hz,
                bands=features.bands.tobytes(),
                on_gains_db=features.on_gains_db,
            )
        )
    for tensor, values in (message.inputs, features.inputs), (message.measures, features.measures):
        if values is not None:
            tensor.shape.extend(values.shape)
            tensor.data = values.astype("<f4", copy=False).tobytes()
    return message.SerializeToString()


def decode_features(record: bytes) -> Features | SweepFeatures:
    message = parse(pb.Features, record)
    swept = message.candidates
    count = len(swept.bands) // BAND.itemsize or len(message.emissions)
    if not _MODEL_ID.fullmatch(message.model_id):
        raise RecordError(f"{message.model_id[:80]!r} is not a model's id")
    inputs = _values(message.inputs, count)
    measures = _values(message.measures, count) if message.HasField("measures") else None
    if len(swept.bands) < BAND.itemsize:
        emissions = [emission_from(emission) for emission in message.emissions]
        return Features(message.model_id, emissions, inputs, measures)
    where = psd_stream_from(swept.stream), swept.first_sweep, swept.first_hz, swept.bin_hz
    bands = np.frombuffer(swept.bands, BAND, count)
    return SweepFeatures(message.model_id, *where, bands, inputs, measures, (*swept.on_gains_db,))


def check_fit(features: Features | SweepFeatures, model: Model) -> None:
    """Refuse shapes that `preprocess` never makes for this model: they would stop its runtime."""
    frame_count = 1 if features.measures is None else model.manifest.framing.frame_count
    fits = features.inputs.shape[1:] == (frame_count, *model.feature_shape)
    if features.measures is not None and model.measure_count is not None:
        fits &= features.measures.ndim == 2 and model.takes_measures(features.measures.shape[1])
    if not fits:
        raise RecordError(f"features of shape {features.inputs.shape} do not fit {model.id}")


def _values(tensor: pb.Tensor, emission_count: int) -> Floats:
    shape, data = tuple(tensor.shape), tensor.data
    if (
        not 2 <= len(shape) <= _MAX_DIMENSIONS
        or shape[0] != emission_count
        or not 0 < len(data) == 4 * math.prod(shape)
    ):
        raise RecordError(
            f"{len(data)} bytes of shape {shape[:_MAX_DIMENSIONS]} "
            f"are not the features of {emission_count} emissions"
        )
    values = np.frombuffer(data, "<f4").reshape(shape)
    if not np.isfinite(values).all():
        raise RecordError("the features hold NaN or infinity")
    return values
