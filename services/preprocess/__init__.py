"""Preprocess: finds each block's emissions and makes their features for the live model."""

from typing import NoReturn

from prometheus_client import Counter

from bandwatch.analysis import preprocess
from bandwatch.messaging.codec import decode_block
from bandwatch.messaging.features_codec import encode_features
from bandwatch.messaging.topics import FEATURES, IQ
from bandwatch.models.store import ModelStore
from bandwatch.serving.service import Service
from bandwatch.serving.settings import Settings
from bandwatch.serving.streaming import run_stream

_SAMPLES = Counter("bandwatch_searched_samples", "Samples searched, margins included")


def main(settings: Settings) -> NoReturn:
    live = ModelStore(settings.model_store_dir).go_live(settings.model)

    def stage(record: bytes) -> list[bytes]:
        block = decode_block(record)
        outputs = [encode_features(features) for features in preprocess(block, live["iq"])]
        _SAMPLES.inc(block.sample_count)
        return outputs

    run_stream(Service("preprocess", settings), live, [IQ], stage, FEATURES)
