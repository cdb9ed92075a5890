"""The manifests' commands and environments, run on loopback."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from kafka import KafkaAdminClient

from bandwatch import load_model
from bandwatch.access.secrets import Secrets
from bandwatch.analysis import analyse
from bandwatch.client import is_drained, load_config
from bandwatch.errors import BandwatchError
from bandwatch.messaging.topics import TABLES, TOPICS
from bandwatch.models.store import ModelStore
from bandwatch.sensor.uplink import Uplink
from bandwatch.stack.provision import provision
from tests.deployment import checks
from tests.deployment.checks import SERVICES
from tests.deployment.containers import manifests, pod_containers
from tests.deployment.rehearsal import Rehearsal
from tests.models.conftest import KEY, SECRET, s3_endpoint, s3_url  # noqa: F401
from tests.pipeline.helpers import assert_same, bandwatch, burst_blocks, json_lines, wait_until


@contextmanager
def running(containers, folder):
    """With the secrets made and handed out as docs/operations.md says."""
    with Rehearsal(containers, folder) as pods:
        pods.brokers = [name for name, one in containers.items() if one.image == "kafka"]
        pods.start(*pods.brokers)
        pods.config_path = provision(folder / "volumes", ["radio.example.org"]).operator_config
        pods.map_config(pods.config_path)
        pods.start(*SERVICES)
        pods.wait_until_ready(*pods.brokers, *SERVICES)
        yield pods
        checks.assert_all_stop_on_sigterm(pods, grace_s=15)


def assert_a_recording_goes_through(pods, folder):
    def as_operator(command, *arguments):
        return bandwatch(
            command, *arguments, config=None if command == "classify" else pods.config_path
        )

    checks.assert_a_recording_goes_through(as_operator, pods.config_path, folder)


@pytest.mark.parametrize("overlay", ["one-node", "bundled"])
def test_a_broker_does_not_start_on_a_full_disk(overlay):
    checks.assert_starts_only_with_room(pod_containers(manifests(overlay))["kafka-0.kafka"])


def test_one_node(tmp_path):
    containers = pod_containers(manifests("one-node"))
    for name in "preprocess", "classify":
        containers[name].environment["NO_CYTHON"] = "1"  # faust, as the image has it on arm64
    with running(containers, tmp_path) as pods:
        assert_a_recording_goes_through(pods, tmp_path)
        checks.assert_flushes_before_it_acknowledges(pods, *pods.brokers)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_bundled_loses_nothing_whichever_of_three_brokers_is_killed(tmp_path):
    """One of them is the active controller, and one coordinates each group."""
    model = load_model("compact")
    with running(pod_containers(manifests("bundled")), tmp_path) as pods:
        assert len(pods.brokers) == 3
        assert_a_recording_goes_through(pods, tmp_path)
        config = load_config(pods.config_path)
        for broker in pods.brokers:
            wait_until(lambda: copies_in_sync(pods) == {3})
            blocks, is_under_way = burst_blocks(f"without-{broker}", 120), threading.Event()
            with ThreadPoolExecutor(1) as pool:
                sent = pool.submit(Uplink(config).publish, slowly(blocks, is_under_way))
                assert is_under_way.wait(120)
                pods.processes[broker].kill()
                killed_s = time.monotonic()
                sent.result()
            expected = [result.to_json() for block in blocks for result in analyse(block, model)]
            assert len(expected) >= len(blocks)
            wait_until(lambda: has_drained(config))
            asked = "results", "--sensor", blocks[0].stream.source
            assert_same(json_lines(*asked, config=pods.config_path), expected)
            print(f"{broker}: {len(expected)} results, {time.monotonic() - killed_s:.0f} s after")
            assert copies_in_sync(pods) == {2}
            assert all(pods.processes[name].poll() is None for name in SERVICES)
            pods.start(broker)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_external_with_tls_sasl_and_s3(s3_url, s3_endpoint, tmp_path):  # noqa: F811
    """The bundled brokers, with one more listener, stand for somebody's Kafka."""
    theirs = Secrets(tmp_path / "theirs")
    theirs.make()
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_us="word";'
    brokers = pod_containers(manifests("bundled"))
    brokers = {name: one for name, one in brokers.items() if one.image == "kafka"}
    for name, broker in brokers.items():
        broker.mounts["/theirs"] = str(theirs.folder)
        broker.environment["KAFKA_LISTENERS"] += ",SECURE://0.0.0.0:9094"
        broker.environment["KAFKA_ADVERTISED_LISTENERS"] += f",SECURE://{name}:9094"
        broker.environment |= {
            "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
            "SECURE:SASL_SSL",
            "KAFKA_SSL_KEYSTORE_TYPE": "PEM",
            "KAFKA_SSL_KEYSTORE_LOCATION": "/theirs/server.pem",
            "KAFKA_SASL_ENABLED_MECHANISMS": "PLAIN",
            "KAFKA_LISTENER_NAME_SECURE_PLAIN_SASL_JAAS_CONFIG": login,
        }
    credentials = {
        "BANDWATCH_KAFKA_SASL_MECHANISM": "PLAIN",
        "BANDWATCH_KAFKA_USERNAME": "us",
        "BANDWATCH_KAFKA_PASSWORD": "word",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    containers = pod_containers(manifests("external"), {"credentials": credentials})
    for name in SERVICES:
        containers[name].mounts["/theirs"] = str(theirs.folder)
        containers[name].environment |= {  # the lines that a user edits, and whom to trust
            "BANDWATCH_KAFKA": "kafka-0.kafka:9094",
            "BANDWATCH_MODEL_STORE": s3_url,
            "AWS_ENDPOINT_URL": s3_endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "SSL_CERT_FILE": "/theirs/ca.pem",
        }
    with running(containers | brokers, tmp_path) as pods:
        assert_a_recording_goes_through(pods, tmp_path)
    assert load_model("compact").id in ModelStore(s3_url)


def slowly(blocks, is_under_way):
    for number, block in enumerate(blocks):
        if number == len(blocks) // 3:
            is_under_way.set()
        time.sleep(0.03)
        yield block


def has_drained(config):
    try:
        return is_drained(config)
    except BandwatchError:  # while Kafka elects new leaders
        return False


def copies_in_sync(pods):
    servers = pods.local("ingest", pods.containers["ingest"].environment["BANDWATCH_KAFKA"])
    names = [*(topic.name for topic in TOPICS), *TABLES, "__consumer_offsets"]
    with closing(KafkaAdminClient(bootstrap_servers=servers)) as admin:
        topics = admin.describe_topics(names)
    return {len(partition["isr_nodes"]) for topic in topics for partition in topic["partitions"]}
