"""History: indexes the results and serves them, past and live."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Thread
from typing import NoReturn

import grpc

from bandwatch.client import Config, ServiceError
from bandwatch.client.history import given_labels
from bandwatch.history import recovery
from bandwatch.history.index import HistoryError, ResultIndex
from bandwatch.history.indexer import Indexer
from bandwatch.history.review import review_groups
from bandwatch.serving.service import Service, keep_running
from bandwatch.serving.settings import Settings
from bandwatch.v1 import records_pb2 as pb
from bandwatch.v1 import review_pb2, review_pb2_grpc
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import services_pb2_grpc as api_grpc

_WARNING_INTERVAL_S = 2
_MISSING = (
    "{path} was missing. It is rebuilt from the results that Kafka still keeps; older ones come "
    "back only from a backup"
)


@contextmanager
def _faults_as_unavailable(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except (HistoryError, ServiceError) as error:
        context.abort(grpc.StatusCode.UNAVAILABLE, str(error))


class History(api_grpc.HistoryServicer):
    def __init__(self, index: ResultIndex) -> None:
        self._index = index

    def List(self, request: api.Query, context: grpc.ServicerContext) -> api.Page:
        with _faults_as_unavailable(context):
            return self._index.page(request)

    def Follow(self, request: api.Query, context: grpc.ServicerContext) -> Iterator[api.Page]:
        if request.newest_first or request.before:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Follow only goes forwards")
        while context.is_active():
            if self._index.wait_for_news(request.after, timeout_s=2):
                page = self.List(request, context)
                request.after = page.cursor
                if page.results:
                    yield page

    def Get(self, request: api.ResultId, context: grpc.ServicerContext) -> pb.Result:
        with _faults_as_unavailable(context):
            result = self._index.get(request.id)
        if result is None:
            context.abort(grpc.StatusCode.NOT_FOUND, "no stored result has that id")
        return result


class Review(review_pb2_grpc.ReviewServicer):
    def __init__(self, index: ResultIndex, peers: Config) -> None:
        self._index, self._peers = index, peers

    def ListGroups(self, request: api.Query, context: grpc.ServicerContext) -> review_pb2.Groups:
        with _faults_as_unavailable(context):
            return review_groups(self._index, request, partial(given_labels, self._peers))


def main(settings: Settings) -> NoReturn:
    service = Service("history", settings)
    path = settings.data_dir / "history.sqlite"
    with recovery.guarded_index(path, settings.results_budget, settings.excerpts_budget) as index:
        api_grpc.add_HistoryServicer_to_server(History(index), service.server)
        review = Review(index, settings.peers())
        review_pb2_grpc.add_ReviewServicer_to_server(review, service.server)
        service.start("History", "Review")
        Thread(target=index.verify, daemon=True).start()
        keep_running(lambda: _warn_of_kept_files(service, path))
        # A large file takes minutes, in which the other services need not wait.
        recovery.salvage(path, index, on_begin=service.ready)

        def follow() -> NoReturn:
            indexer = Indexer(service.cluster, index)
            if indexer.has_forgotten() and not recovery.warning(path):
                service.report_warning("missing", _MISSING.format(path=path))
            indexer.run(service.ready)

        service.outlast_kafka(follow)


def _warn_of_kept_files(service: Service, path: Path) -> NoReturn:
    while True:
        service.report_warning("recovery", recovery.warning(path))
        time.sleep(_WARNING_INTERVAL_S)
