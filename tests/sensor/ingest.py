"""Ingest's own handlers on a real socket, with lists in place of Kafka."""

import socket
import time
from concurrent.futures import Future, ThreadPoolExecutor

import grpc

from bandwatch.access.secrets import Secrets
from bandwatch.client import Config
from bandwatch.fleet.api import Intake, SensorsApi
from bandwatch.fleet.roster import Roster
from bandwatch.messaging.codec import decode_block
from bandwatch.messaging.topics import IQ, PSD, RESULTS
from bandwatch.v1 import records_pb2 as pb
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import services_pb2_grpc as api_grpc
from bandwatch.v1.sensors_pb2_grpc import add_SensorsServicer_to_server


def eventually(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.05)
    return value


class Records(list):
    def send(self, record, _is_wanted):
        self.append(record)
        (receipt := Future()).set_result(None)
        return receipt


class Unlimited:
    def in_turn(self, _sensor, _size_bytes, send, is_wanted):
        return send(is_wanted)


class Ingest:
    """It holds its port from the start, but answers only between `start` and `stop`."""

    def __init__(self, max_sensors=100, max_bytes_per_s=2**30, secrets_dir=None):
        self.topics = {topic: Records() for topic in (IQ, PSD, RESULTS)}
        self.roster = Roster(lambda key, value: self.roster.take(key, value), max_sensors)
        self.intake = Intake(self.roster, self.topics, max_bytes_per_s, Unlimited())
        self.live = {}  # bundles by input kind
        self.api = SensorsApi(self.roster, self._live_ids, self._bundle, lambda _: self._live_ids())
        self._held, self._server = socket.socket(), None
        self._held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
        self._held.bind(("127.0.0.1", 0))
        self.config = Config({"ingest": f"127.0.0.1:{self._held.getsockname()[1]}"})
        self._credentials = grpc.insecure_server_credentials()
        if secrets_dir:  # TLS, though no token is checked
            (secrets := Secrets(secrets_dir)).make()
            self._credentials = grpc.ssl_server_credentials([[secrets.server_pem.read_bytes()] * 2])
            self.config = Config(self.config.addresses, token="any", ca=secrets.ca_pem.read_text())

    def _live_ids(self):
        return {kind: bundle.id for kind, bundle in self.live.items()}

    def _bundle(self, model_id):
        return next(bundle for bundle in self.live.values() if bundle.id == model_id)

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(32))
        serialise = api.Acknowledgement.SerializeToString
        publish = grpc.stream_stream_rpc_method_handler(self.intake.publish, None, serialise)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("bandwatch.v1.Ingest", {"Publish": publish})]
        )
        api_grpc.add_MonitorServicer_to_server(self, self._server)
        add_SensorsServicer_to_server(self.api, self._server)
        self._server.add_secure_port(self.config.address("ingest"), self._credentials)
        self._server.start()

    def GetStatus(self, request, context):
        return api.Status()

    def stop(self):
        if self._server:
            self._server.stop(None).wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._held.close()

    def blocks(self, topic=IQ):
        """Once each, as history would take them."""
        return [decode_block(record) for record in dict.fromkeys(list(self.topics[topic]))]

    def results(self):
        records = list(self.topics[RESULTS])
        return [result for record in records for result in pb.Results.FromString(record).results]

    def sensor(self):
        """The only one, once it has reported."""
        return eventually(lambda: [s for s in self.roster.listing().sensors if s.report.name])[0]
