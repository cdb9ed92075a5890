"""The calls that sensors make, and those that ask about them."""

import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import grpc
from prometheus_client import Counter

from bandwatch.access.callers import Caller, NotAllowedError, caller_of
from bandwatch.fleet import limits
from bandwatch.fleet.checks import Upload, check_report, checked_upload
from bandwatch.fleet.fairness import FairShare
from bandwatch.fleet.limits import Allowance, LimitError, OpenCalls
from bandwatch.fleet.read_ahead import read_ahead
from bandwatch.fleet.roster import Roster
from bandwatch.messaging.publisher import Publisher, wait_for
from bandwatch.messaging.topics import Topic
from bandwatch.models.bundle import Bundle, BundleError, bundle_files
from bandwatch.serving.counts import count_results
from bandwatch.serving.service import errors_as_status
from bandwatch.v1 import sensors_pb2 as pb
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1.access_pb2 import Role
from bandwatch.v1.sensors_pb2_grpc import SensorsServicer

_CHUNK_BYTES = 2**18
_RECORDS_IN_FLIGHT = 8  # of one call, as a sensor sends them
_BLOCKS = Counter("bandwatch_ingested_blocks", "Blocks acknowledged")
_BYTES = Counter("bandwatch_ingested_bytes", "Bytes of the blocks acknowledged")
_Context = grpc.ServicerContext


@contextmanager
def _answering(context: _Context) -> Iterator[None]:
    with errors_as_status(context):
        try:
            yield
        except LimitError as error:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
        except BundleError as error:
            context.abort(grpc.StatusCode.UNAVAILABLE, str(error))


class Intake:
    """Ingest's Publish. It takes bytes, so that a block goes to Kafka as it came."""

    def __init__(
        self,
        roster: Roster,
        publishers: Mapping[Topic, Publisher],
        max_bytes_per_s: int,
        shares: FairShare,
    ) -> None:
        self._roster, self._publishers, self._max_bytes_per_s = roster, publishers, max_bytes_per_s
        self._calls, self._allowance = OpenCalls(), Allowance()
        self._shares = shares

    def publish(self, records: Iterator[bytes], context: _Context) -> Iterator[api.Acknowledgement]:
        # Later blocks go to Kafka while an earlier one is flushed, and then share a flush.
        sent = read_ahead(self._send(records, caller_of(context), context), _RECORDS_IN_FLIGHT)
        with _answering(context), closing(sent):
            for count, (upload, size_bytes, receipt) in enumerate(sent, 1):
                if receipt.cancelled():
                    return
                wait_for(receipt)
                count_results(upload.results)
                _BLOCKS.inc()
                _BYTES.inc(size_bytes)
                yield api.Acknowledgement(blocks=count)

    def _send(
        self, records: Iterator[bytes], caller: Caller, context: _Context
    ) -> Generator[tuple[Upload, int, Future[None]], None, None]:
        has_ended = threading.Event()
        context.add_callback(has_ended.set)
        with ExitStack() as call:
            for count, record in enumerate(records, 1):
                upload = checked_upload(record)
                caller.check_speaks_for(upload.sensor)
                if upload.is_labelled and caller.role != Role.OPERATOR:
                    raise NotAllowedError("only an operator's token may send labelled samples")
                if count == 1:
                    call.enter_context(self._calls.one_of(upload.sensor, context.cancel))
                self._roster.note_block(upload.sensor)
                cost_s = max(len(record) / self._max_bytes_per_s, 1 / limits.MAX_RECORDS_PER_S)
                has_ended.wait(self._allowance.spend(upload.sensor, cost_s))
                send = partial(self._publishers[upload.topic].send, upload.record)
                receipt = self._shares.in_turn(upload.sensor, len(record), send, context.is_active)
                yield upload, len(record), receipt


class SensorsApi(SensorsServicer):
    def __init__(
        self,
        roster: Roster,
        live_ids: Callable[[], dict[str, str]],
        bundle_of: Callable[[str], Bundle],
        ids_for: Callable[[str], dict[str, str]],
    ) -> None:
        """`ids_for` gives those of the live ids that a sensor of some version can run."""
        self._ids_for = ids_for
        self._roster, self._live_ids, self._bundle_of = roster, live_ids, bundle_of
        self._allowance = Allowance()

    def Report(self, request: pb.SensorReport, context: _Context) -> pb.LiveModels:
        with _answering(context):
            check_report(request)
            caller_of(context).check_speaks_for(request.name)
            if self._allowance.spend(request.name, 1 / limits.MAX_REPORTS_PER_S, may_owe=False):
                raise LimitError(f"a sensor may report {limits.MAX_REPORTS_PER_S} times a second")
            self._roster.note_report(request, context.peer())
        return pb.LiveModels(ids=self._ids_for(request.version))

    def FetchModel(self, request: pb.ModelId, context: _Context) -> Iterator[pb.ModelChunk]:
        if request.id not in self._live_ids().values():
            context.abort(grpc.StatusCode.NOT_FOUND, f"{request.id[:80]!r} is not a live model")
        with _answering(context):
            for name, content in bundle_files(self._bundle_of(request.id)).items():
                for start in range(0, len(content), _CHUNK_BYTES):
                    yield pb.ModelChunk(file_name=name, data=content[start : start + _CHUNK_BYTES])

    def List(self, request: pb.SensorsQuery, context: _Context) -> pb.SensorList:
        return self._roster.listing()

    def GetSpectra(self, request: pb.SpectraQuery, context: _Context) -> pb.Spectra:
        return self._roster.spectra(request.name, request.after)

    def Forget(self, request: pb.SensorName, context: _Context) -> pb.SensorName:
        if request.name not in self._roster:
            context.abort(grpc.StatusCode.NOT_FOUND, f"no sensor is called {request.name[:80]!r}")
        with _answering(context):
            self._roster.forget(request.name)
        return request
