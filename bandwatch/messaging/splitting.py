"""A block's outputs in as many records as they need: one may have hundreds of emissions."""

from collections.abc import Callable
from dataclasses import replace

from bandwatch.analysis import Features
from bandwatch.messaging.codec import results_message
from bandwatch.messaging.features_codec import encode_features
from bandwatch.messaging.topics import MAX_RECORD_BYTES
from bandwatch.results import Result
from bandwatch.sweeps.features import SweepFeatures


def features_records(features: Features | SweepFeatures) -> list[bytes]:
    if not isinstance(features, Features):  # these are judged together, and made to fit
        return [encode_features(features)]

    def encode(part: slice) -> bytes:
        measures = None if features.measures is None else features.measures[part]
        emissions, inputs = features.emissions[part], features.inputs[part]
        return encode_features(
            replace(features, emissions=emissions, inputs=inputs, measures=measures)
        )

    return _halved_to_fit(encode, 0, len(features.emissions))


def results_records(results: list[Result]) -> list[bytes]:
    return _halved_to_fit(
        lambda part: results_message(results[part]).SerializeToString(), 0, len(results)
    )


def _halved_to_fit(encode: Callable[[slice], bytes], start: int, stop: int) -> list[bytes]:
    record = encode(slice(start, stop))
    if len(record) <= MAX_RECORD_BYTES or stop - start < 2:
        return [record]
    middle = (start + stop) // 2
    return _halved_to_fit(encode, start, middle) + _halved_to_fit(encode, middle, stop)
