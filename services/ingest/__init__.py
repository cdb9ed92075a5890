"""Ingest: validates what sensors send, puts it in Kafka, and keeps the list of sensors."""

from functools import partial
from typing import NoReturn

import grpc
from prometheus_client import REGISTRY, Gauge

from bandwatch.fleet.api import Intake, SensorsApi
from bandwatch.fleet.fairness import FairShare
from bandwatch.fleet.metrics import SensorMetrics
from bandwatch.fleet.roster import Roster
from bandwatch.messaging.mirror import Mirror
from bandwatch.messaging.publisher import Publisher
from bandwatch.messaging.table import Table
from bandwatch.messaging.topics import IQ, PSD, RESULTS, SENSORS, TOPICS
from bandwatch.messaging.transit import TRANSIT_TOPICS
from bandwatch.serving.live_models import LiveModels
from bandwatch.serving.service import Service, keep_running
from bandwatch.serving.settings import Settings
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1.sensors_pb2_grpc import add_SensorsServicer_to_server

_HELD_BACK = Gauge("bandwatch_held_back_bytes", "Spooled by live sensors that are held to a share")
_OVERLOADED = (
    "it has more to send than the pipeline can take, so it is held to its share, and spools"
)


def main(settings: Settings) -> NoReturn:
    service = Service("ingest", settings)
    cluster = service.cluster
    roster = Roster(Table(cluster, SENSORS).put, settings.max_sensors)
    Mirror(cluster, SENSORS, roster.take)
    REGISTRY.register(SensorMetrics(roster))
    live = LiveModels(cluster, settings, service.report_warning)
    sensors = SensorsApi(roster, live.ids, live.store.bundle, live.ids_for)
    add_SensorsServicer_to_server(sensors, service.server)
    publishers = {
        topic: Publisher(cluster, topic, spares_disk=True) for topic in (IQ, PSD, RESULTS)
    }
    shares = FairShare(partial(cluster.spans_of, TRANSIT_TOPICS), roster.live_names)
    keep_running(shares.watch)
    publish = Intake(roster, publishers, settings.sensor_max_bytes_per_s, shares).publish

    def held_back_bytes() -> int:
        names, known = shares.held_back(), roster.listing().sensors
        return sum(sensor.report.spool_bytes for sensor in known if sensor.name in names)

    _HELD_BACK.set_function(held_back_bytes)

    def describe() -> api.Status:
        troubles = dict.fromkeys(sorted(shares.held_back()), _OVERLOADED) | roster.clashes()
        return api.Status(
            topics=[
                api.TopicStatus(
                    name=topic.name,
                    waiting=cluster.waiting(topic),
                    disk_bytes=cluster.disk_bytes(topic),
                    budget_bytes=cluster.budget_bytes(topic),
                )
                for topic in TOPICS
            ],
            warnings=[f"{name}: {trouble}" for name, trouble in troubles.items()],
        )

    # With no deserializer, the bytes that came in are the bytes that go to Kafka.
    handler: grpc.RpcMethodHandler[bytes, api.Acknowledgement] = (
        grpc.stream_stream_rpc_method_handler(publish, None, api.Acknowledgement.SerializeToString)
    )
    service.add_method("Ingest", "Publish", handler)
    service.describe = describe
    service.start("Sensors")
    service.ready()
    service.wait()
