"""The client's side of History and Classify, against small servers on loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from bandwatch.blocks import IqBlock, Stream
from bandwatch.client import Config, ServiceError, classify_blocks, follow
from bandwatch.messaging.codec import results_message
from bandwatch.results import Tally
from bandwatch.v1 import records_pb2 as pb
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import services_pb2_grpc as api_grpc


class History(api_grpc.HistoryServicer):
    """Sends one page, and then ends the call with `code`."""

    def __init__(self, ids, code):
        self.ids, self.code = ids, code

    def List(self, request, context):
        return api.Page()

    def Follow(self, request, context):
        yield api.Page(results=[pb.Result(emission=pb.Emission(id=one)) for one in self.ids])
        context.abort(self.code, "that is all")


class Classifier(api_grpc.ClassifierServicer):
    def Classify(self, request, context):
        tally = Tally(overflow=3)
        tally.artefacts["spur"] += 1
        return results_message([], tally)


@contextmanager
def serving(name, add, servicer):
    server = grpc.server(ThreadPoolExecutor(2))
    add(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield Config({name: f"127.0.0.1:{port}"})
    finally:
        server.stop(0).wait()


def test_a_follower_finds_history_at_a_new_port_and_ends_when_it_is_refused(monkeypatch):
    monkeypatch.setattr(follow, "RETRY_PAUSE_S", 0)
    add, codes = api_grpc.add_HistoryServicer_to_server, grpc.StatusCode
    with (
        serving("history", add, History("ab", codes.UNAVAILABLE)) as before,
        serving("history", add, History("bac", codes.UNAUTHENTICATED)) as after,
    ):
        news = []
        pages = follow.follow_results(iter([before, after]).__next__, api.Query(), news.append)
        assert [[one.emission.id for one in next(pages)] for _ in range(2)] == [["a", "b"], ["c"]]
        with pytest.raises(ServiceError, match="that is all"):
            next(pages)
    assert [line.split()[-1] for line in news] == ["it", "back"]


def test_what_a_server_leaves_out_is_added_up():
    blocks, tally = [IqBlock(Stream("file", "s", "cu8", 1e6), 0, bytes(8), 0, 4)] * 2, Tally()
    with serving("classify", api_grpc.add_ClassifierServicer_to_server, Classifier()) as config:
        assert not list(classify_blocks(config, blocks, tally))
    assert (tally.artefacts, tally.overflow) == ({"spur": 2}, 6)
