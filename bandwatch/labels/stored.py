"""Examples from the results that history keeps."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import grpc

from bandwatch.client.calls import service_status
from bandwatch.client.channel import connect
from bandwatch.client.config import Config
from bandwatch.labels.examples import stored_example
from bandwatch.labels.names import NotFoundError
from bandwatch.messaging.codec import kind_of
from bandwatch.v1 import records_pb2 as records
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import training_pb2 as pb
from bandwatch.v1.services_pb2_grpc import HistoryStub

PAGES_SEARCHED, SAMPLE_SIZE = 20, 1000  # a page is 1000 results
_TIMEOUT_S, _START_PATIENCE_S = 60, 120


def wait_for_history(config: Config) -> None:
    """For a while: it starts beside train, and may have an index to migrate."""
    deadline_s = time.monotonic() + _START_PATIENCE_S
    while service_status(config, "history").problem and time.monotonic() < deadline_s:
        time.sleep(1)


def examples_of_results(config: Config, result_ids: Iterable[str], name: str) -> list[pb.Example]:
    with connect(config, "history") as channel:
        return [_example(HistoryStub(channel), result_id, name) for result_id in result_ids]


def sample_of_results(config: Config, input_kind: str) -> Iterator[pb.Example]:
    """Recent results, without names. Unlike ones take turns, so no busy signal crowds them out."""
    alike = defaultdict(list)
    with connect(config, "history") as channel:
        history, query = HistoryStub(channel), api.Query(newest_first=True)
        for _ in range(PAGES_SEARCHED):
            page = history.List(query, _TIMEOUT_S)
            for result in page.results:
                if kind_of(result.emission) == input_kind:
                    alike[_likeness(result)].append(result.emission.id)
            if not page.more:
                break
            query.before = page.cursor
        in_turn = filter(None, itertools.chain(*itertools.zip_longest(*alike.values())))
        for result_id in itertools.islice(in_turn, SAMPLE_SIZE):
            with suppress(NotFoundError):
                yield _example(history, result_id, "")


def _likeness(result: records.Result) -> tuple[object, ...]:
    emission = result.emission
    octave = math.frexp(emission.bandwidth_hz)[1]
    return emission.source, result.label, octave, emission.center_hz // 2.0 ** (octave + 1)


def _example(history: HistoryStub, result_id: str, name: str) -> pb.Example:
    try:
        result = history.Get(api.ResultId(id=result_id), _TIMEOUT_S)
    except grpc.RpcError as error:
        if error.code() is not grpc.StatusCode.NOT_FOUND:
            raise
        raise NotFoundError(
            f"no stored result has the id {result_id!r:.80}; it may have expired"
        ) from None
    return stored_example(result.emission, name, pb.Label.RESULT)
