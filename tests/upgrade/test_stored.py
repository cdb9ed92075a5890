"""Opens what Bandwatch 0.1.0 stored, as `store_samples.py` had it do. Never write those anew."""

import io
import itertools
import json
import os
import subprocess
import sys
import tarfile
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.client import ServiceError, list_results, load_config, service_status
from bandwatch.client.training import training, wait_for_swap
from bandwatch.models.bundle import open_bundle
from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import training_pb2 as pb
from tests.labels.devices import RATE_HZ, SAMPLES
from tests.pipeline.helpers import bandwatch, json_lines, wait_for_history, wait_until
from tests.sweeps.logs import write_log

RELEASE, COMMIT = "0.1.0", "65ca034"
NAMES = "gas meter", "tyre sensor", "doorbell"  # the last was labelled after the last refit


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    with tarfile.open(Path(__file__).parent / "stored" / f"{RELEASE}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def facts(samples):
    """What the release said of what it had stored."""
    return json.loads((samples / "facts.json").read_text())


@pytest.fixture(scope="module")
def upgraded(samples, facts):
    """The stack on the release's data folder, once it has caught up with no command."""
    shipped = open_bundle("compact")
    assert shipped.id != facts["shipped"]
    with LocalStack(load_settings(data_dir=samples / "data"), print, is_secure=True) as stack:
        stack.start_all()
        served = set()

        def has_caught_up():
            served.add(service_status(stack.config, "classify").models["iq"])
            latest = verdicts(stack)[0]
            assert latest.outcome == pb.Verdict.PROMOTED, latest
            return len(verdicts(stack)) == len(facts["models verdicts"]) + 2

        wait_until(has_caught_up, 280)
        live_id = verdicts(stack)[0].candidate_model
        assert not wait_for_swap(stack.config, live_id)
        yield SimpleNamespace(stack=stack, shipped=shipped, served=served, live_id=live_id)


@pytest.fixture
def stack(upgraded):
    return upgraded.stack


def verdicts(stack):
    with training(stack.config) as train:
        found = train.ListVerdicts(pb.ListVerdictsRequest()).verdicts
    return [verdict for verdict in found if verdict.input_kind == "iq"]


def results_of(stack, sensor):
    wait_for_history(stack)
    return list(itertools.chain(*list_results(stack.config, api.Query(sensor=sensor))))


def air(samples, name):
    return samples / "air" / f"{name}_433.92M_250k.cu8"


def config_for(stack, samples, name):
    """The stored file, but for its ports, which another stack may hold today."""
    stored = load_config(samples / f"{name}.toml")
    addresses = {service: stack.config.addresses[service] for service in stored.addresses}
    (path := samples / f"{name}-today.toml").write_text(
        replace(stored, addresses=addresses).to_toml()
    )
    return path


def answers(lines):
    return {(line["source"], line["label"]) for line in lines}


def is_within(then, now):
    """Later releases may say more."""
    if isinstance(then, dict):
        return all(key in now and is_within(value, now[key]) for key, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(is_within, then, now))
    return then == now


@pytest.mark.parametrize("command", ["results", "labels list", "models verdicts", "tokens list"])
def test_all_that_it_listed_is_still_listed(stack, facts, command):
    lines = json_lines(*command.split(), config=stack.config_path)
    assert facts[command]
    for stored in facts[command]:
        assert sum(is_within(stored, line) for line in lines) == 1, stored


def test_its_backlog_is_worked_off(stack, facts):
    assert all(facts["waiting"][topic] for topic in ("iq", "psd", "features", "results"))
    for topic in "iq", "features", "results":
        assert {result.label for result in results_of(stack, f"in-{topic}")} == {"gas meter"}
    assert {result.label for result in results_of(stack, "in-psd")} == {"WFM"}


def test_the_new_shipped_model_is_live_and_has_the_labels(upgraded, stack, samples):
    live = open_bundle(samples / "data" / "models" / upgraded.live_id)
    assert upgraded.shipped.manifest.sha256.items() < live.manifest.sha256.items()
    assert upgraded.shipped.manifest.provenance.items() < live.manifest.provenance.items()
    files = [air(samples, name) for name in NAMES]
    lines = json_lines("classify", *files, config=stack.config_path)
    assert answers(lines) == set(zip(map(str, files), NAMES, strict=True))
    assert {line["model"] for line in lines} == {live.id}


def test_no_name_lapsed_and_the_model_that_the_user_chose_stays(upgraded, stack, facts):
    models = {line["id"]: line for line in json_lines("models", "list", config=stack.config_path)}
    assert all(set(NAMES[:2]) <= set(models[served]["taught"]) for served in upgraded.served)
    for stored in facts["models list"]:
        is_chosen = stored["is_live"] and stored["input_kind"] == "psd"
        assert is_within(stored | {"is_live": is_chosen}, models[stored["id"]])


def test_its_tokens_keep_their_roles_and_a_revoked_one_stays_so(stack, samples):
    guest, stolen = (load_config(config_for(stack, samples, name)) for name in ("guest", "stolen"))
    assert next(list_results(guest, api.Query()))
    with pytest.raises(ServiceError) as refusal, training(guest) as train:
        train.Undo(pb.UndoRequest())
    assert refusal.value.code.name == "PERMISSION_DENIED"
    assert "token" in service_status(stolen, "ingest").problem


@pytest.mark.parametrize(("name", "mode"), [("roof", []), ("shed", ["--edge"])])
def test_its_spool_is_sent_with_its_config_file(stack, samples, name, mode):
    spool, config = samples / "spool", config_for(stack, samples, name)
    bandwatch("sensor", air(samples, "doorbell"), "--spool", spool, *mode, config=config)
    *spooled, new = results_of(stack, name)
    assert new.label == "doorbell" and not list(spool.glob(f"{name}-*/*.spool"))
    recordings = {result.emission.start_s * RATE_HZ // SAMPLES for result in spooled}
    assert len(recordings) == 5 and {result.family for result in spooled} == {"FSK"}


def test_a_bundle_that_a_user_trained_answers_as_it_did(samples, facts, monkeypatch):
    monkeypatch.setenv("BANDWATCH_RUNTIME", "onnxruntime")  # which has nothing to compile
    model, stored = load_model(samples / "mine"), np.load(samples / "mine.npz")
    assert model.id == facts["bundle"]
    assert model.predict(stored["frames"]) == pytest.approx(stored["probabilities"], abs=2e-3)
    lines = json_lines("classify", air(samples, "gas meter"), "--model", samples / "mine")
    assert {line["model"] for line in lines} == {model.id}


def test_a_refitted_bundle_works_by_itself(samples, facts):
    folder = samples / "data" / "models" / facts["models verdicts"][0]["candidate_model"]
    files = [air(samples, name) for name in NAMES[:2]]
    lines = json_lines("classify", *files, "--model", folder)
    assert answers(lines) == set(zip(map(str, files), NAMES[:2], strict=True))


def test_its_band_plan_is_read(samples, tmp_path, monkeypatch):
    monkeypatch.setenv("BANDWATCH_BAND_PLAN", str(samples / "band_plan.toml"))
    lines = json_lines("classify", write_log(tmp_path, 100, [("WFM", 101.1), ("WFM", 113.5)]))
    assert {(line["center_hz"] > 108e6, line["out_of_band"]) for line in lines} == {
        (False, False),
        (True, True),
    }


@pytest.mark.parametrize("mode", [[], ["--edge"]], ids=str)
def test_a_sensor_of_that_release_works(stack, samples, tmp_path, mode):
    command = ["git", "archive", COMMIT, "bandwatch"]
    exported = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if exported.returncode:
        pytest.skip(f"this is no clone with the commit {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(exported.stdout)) as archive:
        archive.extractall(tmp_path, filter="data")
    name = f"released{''.join(mode)}"
    options = "--id", name, "--fast", *mode, "--config", stack.config_path
    subprocess.run(
        [sys.executable, "-m", "bandwatch", "sensor", air(samples, "tyre sensor"), *options],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        cwd=tmp_path,
        check=True,
    )
    assert {result.family for result in results_of(stack, name)} == {"FSK"}


def test_the_version_is_that_of_the_package_and_has_its_changes():
    root = Path(__file__).parents[2]
    version = tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"]
    assert bandwatch("--version").stdout == f"bandwatch {version}\n"
    assert f"\n## {version}" in (root / "CHANGELOG.md").read_text()
