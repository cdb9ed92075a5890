"""`bandwatch up` as a process: first as it is, then on the same data with TLS and tokens."""

import re
import signal
import socket
import ssl
import stat
import struct
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace

import grpc
import psutil
import pytest
from cryptography import x509
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import KafkaError

from bandwatch.access.certificates import hosts_of as hosts_in
from bandwatch.access.certificates import new_authority
from bandwatch.access.secrets import Secrets
from bandwatch.access.tokens import digest_of
from bandwatch.client import ServiceError, is_drained, list_results, load_config, service_status
from bandwatch.client.channel import connect
from bandwatch.client.config import GRPC_SERVICES, SERVICES, split_address
from bandwatch.client.tokens import issue_config, revoke_token
from bandwatch.messaging.cluster import Security
from bandwatch.sensor.uplink import Uplink
from bandwatch.serving.launch import find_service
from bandwatch.serving.ports import USUAL_PORTS
from bandwatch.serving.settings import SettingsError, load_settings
from bandwatch.stack.ports import HOST, claim_port
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1.access_pb2 import Role, also_open_to
from tests.pipeline.helpers import (
    bandwatch,
    burst_blocks,
    bursts,
    http_text,
    json_lines,
    new_name,
    wait_until,
)

Code = grpc.StatusCode
OTHER_HOST = "127.0.0.2"
# Written out, so that a slip in a proto cannot open a method to sensors, or a change to readers.
FOR_SENSORS = {"GetStatus", "WhoAmI", "Publish", "Report", "FetchModel"}
CHANGES = re.compile(
    "Publish|Report|Label[A-Z]|Relabel|Withdraw|Undo|Refit|Add|Promote|Rollback|Forget|.*Token"
)


@contextmanager
def up(data_dir, *options):
    """Yield the process once it is ready, and check on leaving that all its children have gone."""
    command = [sys.executable, "-m", "bandwatch", "up", "--data-dir", data_dir, *options]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Ready") for line in process.stdout)
            children = process.children(recursive=True)
            assert len(children) == len(SERVICES) + 2
            yield process
            process.wait(60)
            wait_until(lambda: not any(map(is_alive, children)), 10)
        finally:
            if process.poll() is None:
                process.kill()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def hosts_of(processes):
    return {
        connection.laddr.ip.removeprefix("::ffff:")
        for process in processes
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("up") / "my data, vol. 2"
    path = data_dir / "client.toml"
    with up(data_dir) as process:
        config = load_config(path)
        Uplink(config).publish(burst_blocks("roof", 3))
        wait_until(lambda: is_drained(config))
        results, hosts = json_lines("results", config=path), hosts_of(process.children())
        refusal = bandwatch("enrol", "roof", config=path, status=1).stderr
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert not path.exists()
    return SimpleNamespace(path=path, config=config, results=results, hosts=hosts, refusal=refusal)


@pytest.fixture(scope="module")
def guarded(first_run):
    """As on a LAN address, but on another of loopback's. Kafka's former port is taken."""
    path, options = first_run.path, ["--host", OTHER_HOST, "--secure"]
    with ExitStack() as held:
        with suppress(OSError):  # by another stack, which does as well
            held.enter_context(
                socket.create_server(split_address(first_run.config.address("kafka")))
            )
        process = held.enter_context(up(path.parent, *options))
        yield SimpleNamespace(path=path, config=load_config(path), process=process)
        process.terminate()
    assert process.returncode == 0


def test_by_default_it_stays_on_loopback_and_has_no_tokens(first_run):
    assert first_run.hosts == {HOST}
    assert "up --host" in first_run.refusal


def test_it_keeps_its_data(first_run, guarded):
    assert guarded.config.address("kafka") != first_run.config.address("kafka")
    assert json_lines("results", config=guarded.path) == first_run.results != []
    assert json_lines("status", config=guarded.path)[0]["healthy"]


def test_only_the_services_take_the_host(guarded):
    for child in guarded.process.children():
        assert hosts_of([child]) == ({HOST, OTHER_HOST} if "serve" in child.cmdline() else {HOST})


def kafka_login(guarded, password=None):
    password = password or (guarded.path.parent / "kafka/password").read_text().strip()
    return Security(None, "PLAIN", "bandwatch", password).client_options()


def test_with_tokens_kafka_is_closed_to_other_users(guarded):
    folder = guarded.path.parent / "kafka"
    (broker,) = (child for child in guarded.process.children() if "kafka.Kafka" in child.cmdline())
    ports = [one.laddr.port for one in broker.net_connections() if one.status == psutil.CONN_LISTEN]
    assert len(ports) == 2  # the controller's too
    for port in ports:
        # A request that both would answer: DescribeCluster, version 0.
        request = struct.pack(">hhih", 60, 0, 1, -1) + bytes(3)
        with socket.create_connection((HOST, port), 30) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            assert connection.recv(1) == b""
    with pytest.raises(KafkaError):
        KafkaAdminClient(
            bootstrap_servers=guarded.config.address("kafka"),
            bootstrap_timeout_ms=1000,
            **kafka_login(guarded, "wrong"),
        )
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    password = (folder / "password").read_text().strip()
    assert not any(password in repr(child.cmdline()) for child in guarded.process.children())
    assert not any(password in log.read_text() for log in guarded.path.parent.glob("logs/*"))


def test_the_broker_flushes_each_batch_of_every_topic(guarded):
    servers = guarded.config.address("kafka")
    with closing(KafkaAdminClient(bootstrap_servers=servers, **kafka_login(guarded))) as admin:
        topics = [ConfigResource("TOPIC", name) for name in admin.list_topics()]
        described = admin.describe_configs(topics, config_filter="all")["topic"]
    assert {"tokens", "iq", "__consumer_offsets"} < described.keys()
    assert {configs["flush.messages"]["value"] for configs in described.values()} == {"1"}


def issued(guarded, role):
    return issue_config(guarded.config, new_name(), role, None, False)


def methods_of(config, service):
    """Every method that the service itself says that it has."""
    with connect(config, service) as channel:
        reflected = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(reflected)
        apis = [pool.FindServiceByName(name) for name in reflected.get_services()]
        return [method for api in apis for method in api.methods]


def roles_of(method):
    if method.full_name.startswith("grpc."):  # health and reflection
        return Role.SENSOR, Role.READER
    return method.GetOptions().Extensions[also_open_to]


def outcome(channel, method):
    """The status of a call with one empty request, or OK once it has begun to answer."""
    path = f"/{method.containing_service.full_name}/{method.name}"
    call = channel.stream_stream(path)(iter([b""]), timeout=60)
    try:
        next(call, None)
    except grpc.RpcError as error:
        return error.code()
    call.cancel()
    return Code.OK


@pytest.mark.parametrize("service", GRPC_SERVICES)
def test_every_method_refuses_whom_it_should(guarded, service):
    operator = guarded.config
    tokens = {role: issued(guarded, role).token for role in (Role.SENSOR, Role.READER)}
    gone = issue_config(operator, name := new_name(), Role.OPERATOR, None, False).token
    revoke_token(operator, name)
    wait_until(lambda: "revoked" in service_status(replace(operator, token=gone), service).problem)
    methods = methods_of(operator, service)
    assert {"Check", "ServerReflectionInfo", "GetStatus"} < {method.name for method in methods}

    for config, refusal in [
        (replace(operator, token=None), Code.UNAUTHENTICATED),
        (replace(operator, token=operator.token[:-1]), Code.UNAUTHENTICATED),
        (replace(operator, token=digest_of(operator.token)), Code.UNAUTHENTICATED),
        (replace(operator, token=gone), Code.UNAUTHENTICATED),
        (replace(operator, token=None, ca=None), Code.UNAVAILABLE),  # plain text
    ]:
        with connect(config, service) as channel:
            assert {outcome(channel, method) for method in methods} == {refusal}

    for role, token in tokens.items():
        with connect(replace(operator, token=token), service) as channel:
            codes = {method: outcome(channel, method) for method in methods}
        let_in = {method for method, code in codes.items() if code != Code.PERMISSION_DENIED}
        assert let_in == {method for method in methods if role in roles_of(method)}
        names = {method.name for method in let_in if not method.full_name.startswith("grpc.")}
        if role == Role.SENSOR:
            assert names <= FOR_SENSORS
        else:
            assert not list(filter(CHANGES.match, names))
        assert not {Code.UNAUTHENTICATED, Code.UNAVAILABLE} & set(codes.values())


def test_an_enrolled_sensor_publishes_only_as_itself(guarded, tmp_path):
    name, path = new_name(), tmp_path / "sensor.toml"
    bandwatch("enrol", name, "--out", path, config=guarded.path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    recording = tmp_path / "burst_433.92M_64k.cu8"
    recording.write_bytes(bursts(2))
    bandwatch("sensor", recording, "--fast", config=path)
    with pytest.raises(ServiceError, match="may not publish as 'another'"):
        Uplink(load_config(path)).publish(burst_blocks("another", 1))
    wait_until(lambda: is_drained(guarded.config))
    sources = {line["source"] for line in json_lines("results", config=guarded.path)}
    assert name in sources
    assert "another" not in sources


def test_revoking_ends_an_open_stream_in_another_service(guarded):
    reader = issue_config(guarded.config, name := new_name(), Role.READER, None, False)
    wait_until(lambda: not service_status(reader, "history").problem)
    pages = list_results(reader, api.Query(), follow=True)
    assert next(pages)
    bandwatch("tokens", "revoke", name, config=guarded.path)
    with pytest.raises(ServiceError):
        list(pages)
    listed = {line["name"]: line for line in json_lines("tokens", "list", config=guarded.path)}
    assert listed[name]["revoked"]
    assert not listed["operator"]["revoked"]


def test_tokens_that_cannot_be_made_or_revoked(guarded):
    config = guarded.config
    old = issued(guarded, Role.SENSOR)
    for cause, attempt in {
        "has a token": lambda: issue_config(config, old.sensor, Role.SENSOR, None, False),
        "another role": lambda: issue_config(config, "operator", Role.SENSOR, None, True),
        "printable": lambda: issue_config(config, "a\nb", Role.SENSOR, None, False),
        "--name pi.test": lambda: issue_config(config, "a", Role.SENSOR, "pi.test", False),
        "last operator": lambda: revoke_token(config, "operator"),
        "call each other": lambda: revoke_token(config, "services"),
        "has no token": lambda: revoke_token(config, "nobody"),
    }.items():
        with pytest.raises(ServiceError, match=cause):
            attempt()
    new = issue_config(config, old.sensor, Role.SENSOR, None, True)
    assert "revoked" in service_status(old, "ingest").problem
    assert not service_status(new, "ingest").problem


def test_a_renewed_certificate_is_served_with_no_restart(guarded):
    secrets = Secrets(guarded.path.parent / "secrets")

    def served_hosts():
        pem = ssl.get_server_certificate(split_address(guarded.config.address("ingest")))
        return hosts_in(x509.load_pem_x509_certificate(pem.encode()))

    before = served_hosts()
    secrets.make(["radio.test"])
    assert served_hosts() == ["radio.test", *before]
    assert issued(guarded, Role.SENSOR).address("ingest").startswith("radio.test:")
    secrets.make([OTHER_HOST])
    stranger = replace(guarded.config, ca=new_authority()[1].decode())
    assert "not from the config file's ca" in service_status(stranger, "ingest").problem


def test_no_token_is_in_a_log_a_metric_a_process_or_kafka(guarded):
    data_dir = guarded.path.parent
    sensor = issued(guarded, Role.SENSOR)
    Uplink(sensor).publish(burst_blocks(sensor.sensor, 1))
    service_status(replace(sensor, token=f"{sensor.token}x"), "ingest")
    texts = [path.read_text() for path in data_dir.glob("logs/*")]
    kept = b"".join(path.read_bytes() for path in data_dir.glob("kafka/data/tokens-0/*.log"))
    assert digest_of(sensor.token).encode() in kept
    texts.append(kept.decode("latin-1"))
    for child in guarded.process.children():
        texts.append(repr([child.cmdline(), child.environ()]))
        if port := child.environ().get("BANDWATCH_METRICS_PORT"):
            texts.append(http_text(f"http://{HOST}:{port}/metrics"))
    services_token = (data_dir / "secrets/services.token").read_text().strip()
    for secret in sensor.token, guarded.config.token, services_token, "PRIVATE KEY":
        assert not any(secret in text for text in texts)
    for path in guarded.path, *data_dir.glob("secrets/*"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("service", SERVICES)
def test_off_loopback_a_service_refuses_to_start_without_secrets(service):
    with pytest.raises(SettingsError, match="needs TLS and tokens"):
        find_service(service)(load_settings(host="0.0.0.0"))


def test_a_child_does_not_outlive_a_parent_that_is_killed():
    parent = (
        "import subprocess; from bandwatch.stack.tether import tethered; "
        "subprocess.run(tethered(['sh', '-c', 'echo $$; exec sleep 100']))"
    )
    with subprocess.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stdout.readline()))
        process.kill()
    wait_until(lambda: not is_alive(child), 10)


def test_two_stacks_never_claim_the_same_port():
    with ExitStack() as held:
        assert claim_port(USUAL_PORTS["ingest"], held) != claim_port(USUAL_PORTS["ingest"], held)


def test_a_bad_model_or_service_is_one_line(tmp_path):
    for arguments in ["up", "--model", "nonesuch"], ["serve", "nonesuch"]:
        (line,) = bandwatch(*arguments, "--data-dir", tmp_path, status=1).stderr.splitlines()
        assert "nonesuch" in line
