"""Preprocess: finds each block's emissions and makes their features for the live model."""

from typing import NoReturn

from prometheus_client import Counter

from bandwatch.analysis import input_kind, preprocess
from bandwatch.blocks import SampleRun
from bandwatch.detection.iq.detector import warm_up
from bandwatch.labels.marking import StreamMarker
from bandwatch.messaging.codec import decode_block
from bandwatch.messaging.splitting import features_records
from bandwatch.messaging.table import Table
from bandwatch.messaging.topics import FEATURES, IQ, LABELLED, PSD
from bandwatch.results import Tally
from bandwatch.serving.left_out import LeftOut
from bandwatch.serving.live_models import LiveModels
from bandwatch.serving.service import Service
from bandwatch.serving.settings import Settings
from bandwatch.serving.streaming import run_stream

_SAMPLES = Counter("bandwatch_searched_samples", "Samples searched, margins included")


def main(settings: Settings) -> NoReturn:
    warm_up()
    service = Service("preprocess", settings)
    live = LiveModels(service.cluster, settings, service.report_warning)
    marker = StreamMarker(Table(service.cluster, LABELLED).put)
    left_out = LeftOut()

    def stage(record: bytes) -> list[bytes]:
        block = decode_block(record)
        model, tally = live[input_kind(block)], Tally()
        found = preprocess(block, model, tally)
        outputs = [output for features in found for output in features_records(features)]
        marker.take(block, model)
        left_out.add(tally)
        if isinstance(block, SampleRun):
            _SAMPLES.inc(block.sample_count)
        return outputs

    service.describe = lambda: left_out.added_to(live.status())
    run_stream(service, [IQ, PSD], stage, FEATURES)
