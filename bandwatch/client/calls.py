"""The calls that ask a deployment something."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import grpc

from bandwatch.client.channel import connect
from bandwatch.client.config import Config
from bandwatch.client.probes import http_problem
from bandwatch.errors import BandwatchError
from bandwatch.messaging.codec import encode_block, result_from
from bandwatch.messaging.topics import TOPICS
from bandwatch.results import Result, Tally
from bandwatch.v1 import records_pb2 as pb
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1.services_pb2_grpc import HistoryStub, MonitorStub

if TYPE_CHECKING:
    from bandwatch.analysis import Block

_BLOCKS_IN_FLIGHT = 2
_TIMEOUT_S = 120
_STATUS_TIMEOUT_S = 15


def classify_blocks(
    config: Config, blocks: Iterable[Block], tally: Tally | None = None
) -> Iterator[Result]:
    """Have the classify service analyse each block. Results come in the blocks' order.

    What it leaves out is added to `tally`.
    """
    with connect(config, "classify") as channel:
        classify: grpc.UnaryUnaryMultiCallable[bytes, pb.Results] = channel.unary_unary(
            "/bandwatch.v1.Classifier/Classify", None, pb.Results.FromString
        )
        calls: deque[grpc.Future[pb.Results]] = deque()

        def answers(left_in_flight: int) -> Iterator[Result]:
            while len(calls) > left_in_flight:
                answer = calls.popleft().result()
                if tally is not None:
                    tally.artefacts.update(answer.artefacts)
                    tally.overflow += answer.overflow
                yield from map(result_from, answer.results)

        try:
            for block in blocks:
                calls.append(classify.future(encode_block(block), _TIMEOUT_S))
                yield from answers(_BLOCKS_IN_FLIGHT - 1)
        except BandwatchError:  # a recording that goes bad still gets its answers up to there
            yield from answers(0)
            raise
        yield from answers(0)


def list_results(config: Config, query: api.Query, follow: bool = False) -> Iterator[list[Result]]:
    """Yield pages of all that matches now and, with `follow`, of all that comes later.

    `query.after` moves on with each page, so the same query can be asked again for what is new.
    """
    with connect(config, "history") as channel:
        history = HistoryStub(channel)
        listed = (history.List(query, _TIMEOUT_S) for _ in itertools.count())
        for page in history.Follow(query) if follow else listed:
            query.after = page.cursor
            yield [result_from(result) for result in page.results]
            if not (follow or page.more):
                return


def service_status(config: Config, service: str) -> api.Status:
    """What the service says of itself; not being able to ask it is a problem too."""
    try:
        if service == "console":
            url = config.address(service).rstrip("/")
            return api.Status(problem=http_problem(service, f"{url}/healthz", config.ca))
        with connect(config, service) as channel:
            return MonitorStub(channel).GetStatus(api.StatusRequest(), _STATUS_TIMEOUT_S)
    except BandwatchError as error:
        return api.Status(problem=str(error))


def is_drained(config: Config) -> bool:
    """Whether every block acknowledged so far has its results in history."""
    # Ingest looks at the topics in the order of the flow, so no record slips between two looks.
    waiting = {topic.name: topic.waiting for topic in service_status(config, "ingest").topics}
    return bool(waiting) and not any(waiting[topic.name] for topic in TOPICS if topic.reader)
