"""The Compose file, and one run of all that it starts but Grafana."""

import json
import math
import re
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.client import load_config
from bandwatch.client.channel import connect
from bandwatch.messaging.cluster import Cluster
from bandwatch.messaging.publisher import Publisher
from bandwatch.messaging.topics import IQ
from bandwatch.serving.ports import USUAL_PORTS
from bandwatch.stack import tools
from bandwatch.v1 import sensors_pb2
from bandwatch.v1.sensors_pb2_grpc import SensorsStub
from monitoring.dashboards import FOLDER
from tests.deployment import checks
from tests.deployment.checks import SERVICES
from tests.deployment.containers import compose_config, compose_containers, project_folder
from tests.deployment.programs import client, run
from tests.deployment.rehearsal import Rehearsal
from tests.pipeline.helpers import RATE_HZ, bursts, http_text, wait_until

FRAMES = np.random.default_rng(0).standard_normal((5, 256), np.float32).view(np.complex64)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return compose_config(project_folder(tmp_path_factory.mktemp("project")))


@pytest.fixture(scope="module")
def compose(config, tmp_path_factory):
    with Rehearsal(compose_containers(config), tmp_path_factory.mktemp("compose")) as rehearsal:
        # The simulated sets of a refit take long to make, and other tests keep them here.
        rehearsal.volume("train-cache").rmdir()
        (rehearsal.folder / "volumes/train-cache").symlink_to(tools.cache_dir())
        rehearsal.start("kafka", "prometheus")
        rehearsal.run("provision")
        rehearsal.config_path = rehearsal.volume("operator-secrets") / "inside.toml"
        rehearsal.map_config(rehearsal.config_path)
        rehearsal.wait_until_ready("kafka")
        rehearsal.start(*SERVICES)
        rehearsal.wait_until_ready(*SERVICES, "prometheus")
        yield rehearsal
        checks.assert_all_stop_on_sigterm(rehearsal, grace_s=15)


def cli(compose, *arguments):
    return compose.run("cli", *arguments)


def test_only_tls_is_published_beyond_loopback(config):
    services = config["services"]
    published = {
        (name, port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
        if port.get("host_ip") != "127.0.0.1"
    }
    assert published == {(name, USUAL_PORTS[name]) for name in SERVICES}
    assert all(services[name]["environment"]["BANDWATCH_SECRETS_DIR"] for name in SERVICES)
    assert "ports" not in services["kafka"]
    assert all(config["networks"][name]["internal"] for name in services["kafka"]["networks"])


def test_images_are_pinned_and_what_keeps_running_is_checked(config):
    for name, service in config["services"].items():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert ("healthcheck" in service) == ("restart" in service) or name == "demo"


def test_the_operators_secrets_reach_nothing_that_listens(config):
    holders = {
        name
        for name, container in compose_containers(config).items()
        if "operator-secrets" in container.mounts.values()
    }
    assert holders == {"provision", "demo-enrol", "cli", "archive"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("BANDWATCH_PARTITONS=8", "BANDWATCH_PARTITONS is not a setting; is BANDWATCH_PARTITIONS"),
        ("BANDWATCH_PARTITIONS=0", "BANDWATCH_PARTITIONS: Input should be greater than"),
    ],
)
def test_a_bad_line_in_env_stops_a_service_and_is_named(line, message, tmp_path):
    containers = compose_containers(compose_config(project_folder(tmp_path / "project", line)))
    with Rehearsal(containers, tmp_path) as rehearsal:
        refusal = rehearsal.run("history", status=1).stderr
    assert refusal.startswith(f"bandwatch: {message}") and refusal.count("\n") == 1


def test_the_broker_flushes_before_it_acknowledges(compose):
    checks.assert_flushes_before_it_acknowledges(compose, "kafka")


def test_the_broker_does_not_start_on_a_full_disk(config):
    checks.assert_starts_only_with_room(compose_containers(config)["kafka"])


def test_a_recording_goes_through(compose, tmp_path):
    checks.assert_a_recording_goes_through(partial(cli, compose), compose.config_path, tmp_path)


@pytest.fixture(scope="module")
def reader(compose, tmp_path_factory):
    path = tmp_path_factory.mktemp("reader") / "reader.toml"
    cli(compose, "tokens", "create", "notebook", "--role", "reader", "--out", path)
    return path


@pytest.fixture(scope="module")
def model():
    return load_model("compact")


def test_tritonclient_gets_what_predict_gives(reader, model, tmp_path):
    np.save(frames := tmp_path / "frames.npy", FRAMES)
    script = Path(__file__).with_name("triton_client.py")
    found, expected = (
        json.loads(run(sys.executable, script, reader, frames).stdout),
        model.predict(FRAMES),
    )
    for way in "probabilities", "streamed":
        np.testing.assert_allclose(found[way], expected, rtol=0, atol=1e-6)
    assert found["answer"] == ["7", model.id]
    assert found["top"] == [
        [f"{row[index]:f}:{index}:{model.labels[index]}" for index in np.argsort(-row)[:2]]
        for row in expected
    ]
    assert found["is_ready"] == [True, True, True, False]
    assert "classification" in found["server"]["extensions"]
    assert found["metadata"]["inputs"] == [
        {"name": "frames", "datatype": "FP32", "shape": ["-1", "128", "2"]}
    ]
    assert found["config"]["max_batch_size"] == 4096
    assert found["config"]["input"][0]["dims"] == ["128", "2"]
    assert found["config"]["output"] == [
        {"name": "probabilities", "data_type": "TYPE_FP32", "dims": [str(len(model.labels))]}
    ]
    assert {"name": "iq", "version": model.id, "state": "READY"} in found["index"]
    assert "no model is named 'none'" in found["stream_error"]
    codes = ["NOT_FOUND", "INVALID_ARGUMENT", "INVALID_ARGUMENT", "UNAUTHENTICATED"]
    assert found["refusals"] == [f"StatusCode.{code}" for code in codes]


def test_grpcurl_gets_what_predict_gives(reader, model, tmp_path):
    config, values = load_config(reader), FRAMES.view(np.float32).ravel().tolist()
    (ca := tmp_path / "ca.pem").write_text(config.ca)
    tensor = {"name": "frames", "datatype": "FP32", "shape": [len(FRAMES), 128, 2]}
    request = {"model_name": "iq", "inputs": [tensor | {"contents": {"fp32_contents": values}}]}
    command = [client("grpcurl"), "-cacert", ca, "-H", f"authorization: Bearer {config.token}"]
    command += ["-d", "@", config.address("classify"), "inference.GRPCInferenceService/ModelInfer"]
    (output,) = json.loads(run(*command, input=json.dumps(request)).stdout)["outputs"]
    found = np.reshape(output["contents"]["fp32_contents"], list(map(int, output["shape"])))
    np.testing.assert_allclose(found, model.predict(FRAMES), rtol=0, atol=1e-6)


def panel_queries():
    """With Grafana's variables filled in as it would for the last hour."""
    for path in FOLDER.iterdir():
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$__rate_interval", "1m").replace("$__range", "1h")
                yield f"{path.stem}: {panel['title']}", query.replace("$sensor", ".*"), target


def test_every_panel_has_data(compose, tmp_path):
    """Last, as it may change the live model."""
    config = load_config(compose.config_path)
    recordings = [tmp_path / f"{blocks}.cu8" for blocks in range(1, 5)]
    for path in recordings:
        path.write_bytes(bursts(int(path.stem)))
    cli(compose, "label", *recordings, "--rate", RATE_HZ, "--center", "433.92M", "--as", "Doorbell")
    compose.run("cli", "models", "refit", status=None)
    with (
        closing(Cluster(compose.local("cli", "kafka:9092"), 2**32)) as cluster,
        closing(Publisher(cluster, IQ)) as publisher,
    ):
        publisher.publish(b"\xff no block")
    with connect(config, "ingest") as channel:  # a Pi, as this machine may have no thermometer
        SensorsStub(channel).Report(sensors_pb2.SensorReport(name="pi", temperature_c=55))
    compose.run("demo-enrol")
    compose.start("demo")

    def has_data(query, target):
        address = compose.local("grafana", "prometheus:9090")
        answer = json.loads(
            http_text(f"http://{address}/api/v1/query?{urlencode({'query': query})}")
        )
        in_legend = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
        return any(
            math.isfinite(float(series["value"][1])) and in_legend <= series["metric"].keys()
            for series in answer["data"]["result"]
        )

    empty = list(panel_queries())

    def all_have_had_data():
        empty[:] = [panel for panel in empty if not has_data(*panel[1:])]
        return not empty

    try:
        wait_until(all_have_had_data, 90)
    finally:
        print("No data:", *(panel[:2] for panel in empty), sep="\n")
        compose.processes["demo"].kill()
