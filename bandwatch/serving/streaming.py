"""A service whose work is a stream from topic to topic."""

from typing import NoReturn

from bandwatch.messaging.stream import Stage, StreamRunner
from bandwatch.messaging.topics import Topic
from bandwatch.models.model import Model
from bandwatch.serving.service import Service
from bandwatch.v1 import services_pb2 as api


def run_stream(
    service: Service, live: dict[str, Model], sources: list[Topic], stage: Stage, sink: Topic
) -> NoReturn:
    ids = {kind: model.id for kind, model in live.items()}
    service.describe = lambda: api.Status(models=ids, frame_length=live["iq"].frame_length)
    service.start()
    StreamRunner(service.cluster, sources, stage, sink, service.worker_id).run(service.ready)
