"""Preprocess: finds each block's emissions and makes their features for the live model."""

from typing import NoReturn

from prometheus_client import Counter

from bandwatch.analysis import input_kind, preprocess
from bandwatch.blocks import SampleRun
from bandwatch.messaging.codec import decode_block
from bandwatch.messaging.features_codec import encode_features
from bandwatch.messaging.topics import FEATURES, IQ, PSD
from bandwatch.models.store import ModelStore
from bandwatch.serving.service import Service
from bandwatch.serving.settings import Settings
from bandwatch.serving.streaming import run_stream

_SAMPLES = Counter("bandwatch_searched_samples", "Samples searched, margins included")


def main(settings: Settings) -> NoReturn:
    live = ModelStore(settings.model_store_dir).go_live(settings.model)

    def stage(record: bytes) -> list[bytes]:
        block = decode_block(record)
        outputs = list(map(encode_features, preprocess(block, live[input_kind(block)])))
        if isinstance(block, SampleRun):
            _SAMPLES.inc(block.sample_count)
        return outputs

    run_stream(Service("preprocess", settings), live, [IQ, PSD], stage, FEATURES)
