"""Classify: names the emissions in the `features` topic, and any block or frames on request."""

import threading
from typing import NoReturn

import grpc

from bandwatch.analysis import analyse, classify, input_kind
from bandwatch.inference.api import add_inference
from bandwatch.inference.catalogue import Catalogue
from bandwatch.messaging.codec import decode_block, results_message
from bandwatch.messaging.features_codec import check_fit, decode_features
from bandwatch.messaging.splitting import results_records
from bandwatch.messaging.topics import FEATURES, RESULTS
from bandwatch.results import Tally
from bandwatch.serving.counts import count_results
from bandwatch.serving.live_models import LiveModels
from bandwatch.serving.service import Service, errors_as_status
from bandwatch.serving.settings import Settings
from bandwatch.serving.streaming import run_stream
from bandwatch.sweeps.band_plan import default_band_plan
from bandwatch.v1 import records_pb2 as pb


def main(settings: Settings) -> NoReturn:
    service = Service("classify", settings)
    live = LiveModels(service.cluster, settings, service.report_warning)
    default_band_plan()  # a faulty one stops the service now, not at the first sweep
    one_request_at_a_time = threading.Lock()  # bounds memory, and leaves the stream its share

    def stage(record: bytes) -> list[bytes]:
        features = decode_features(record)
        model = live.wait_for(features.model_id)  # a backlog may be older than the live one
        check_fit(features, model)
        results = classify(features, model)
        count_results(results)
        return results_records(results)

    def classify_block(record: bytes, context: grpc.ServicerContext) -> pb.Results:
        with errors_as_status(context), one_request_at_a_time:
            block, tally = decode_block(record), Tally()
            return results_message(analyse(block, live[input_kind(block)], tally=tally), tally)

    handler: grpc.RpcMethodHandler[bytes, pb.Results] = grpc.unary_unary_rpc_method_handler(
        classify_block, None, pb.Results.SerializeToString
    )
    service.add_method("Classifier", "Classify", handler)
    inference = add_inference(service.server, Catalogue(live.store, live.ids))
    service.describe = live.status
    run_stream(service, [FEATURES], stage, RESULTS, inference)
