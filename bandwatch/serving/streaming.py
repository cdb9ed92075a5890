"""A service whose work is a stream from topic to topic."""

from typing import NoReturn

from bandwatch.messaging.stream import Stage
from bandwatch.messaging.topics import Topic
from bandwatch.serving.service import Service


def run_stream(
    service: Service,
    sources: list[Topic],
    stage: Stage,
    sink: Topic,
    *api_names: str,
) -> NoReturn:
    service.start(*api_names)
    service.relay(sources, stage, sink)
