"""Ingest: validates the sensors' blocks and puts them in Kafka."""

from collections.abc import Iterator
from typing import NoReturn

import grpc
from prometheus_client import Counter

from bandwatch.messaging.codec import check_sensor_name, decode_block
from bandwatch.messaging.publisher import Publisher
from bandwatch.messaging.topics import IQ, PSD, TOPICS
from bandwatch.serving.service import Service, errors_as_status
from bandwatch.serving.settings import Settings
from bandwatch.sweeps.blocks import PsdBlock
from bandwatch.v1 import services_pb2 as api

_BLOCKS = Counter("bandwatch_ingested_blocks", "Blocks acknowledged")
_BYTES = Counter("bandwatch_ingested_bytes", "Bytes of the blocks acknowledged")


def main(settings: Settings) -> NoReturn:
    service = Service("ingest", settings)
    cluster = service.cluster
    of_samples, of_sweeps = Publisher(cluster, IQ), Publisher(cluster, PSD)

    def publish(
        records: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[api.Acknowledgement]:
        with errors_as_status(context):
            for count, record in enumerate(records, 1):
                block = decode_block(record)
                check_sensor_name(block.stream.source)
                publisher = of_sweeps if isinstance(block, PsdBlock) else of_samples
                if not publisher.publish(record, context.is_active):
                    return
                _BLOCKS.inc()
                _BYTES.inc(len(record))
                yield api.Acknowledgement(blocks=count)

    def describe() -> api.Status:
        return api.Status(
            topics=[
                api.TopicStatus(
                    name=topic.name,
                    waiting=cluster.waiting(topic),
                    disk_bytes=cluster.disk_bytes(topic),
                    budget_bytes=cluster.budget_bytes(topic),
                )
                for topic in TOPICS
            ]
        )

    # With no deserializer, the bytes that came in are the bytes that go to Kafka.
    handler: grpc.RpcMethodHandler[bytes, api.Acknowledgement] = (
        grpc.stream_stream_rpc_method_handler(publish, None, api.Acknowledgement.SerializeToString)
    )
    service.add_method("Ingest", "Publish", handler)
    service.describe = describe
    service.start()
    service.ready()
    service.wait()
