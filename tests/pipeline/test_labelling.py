"""From a label to a better live model, on a running stack."""

import itertools
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from bandwatch.analysis import analyse
from bandwatch.client import ServiceError, classify_blocks, list_results, service_status
from bandwatch.client.training import label_recording, list_labels, training, wait_for_swap
from bandwatch.errors import BandwatchError
from bandwatch.models.bundle import HEAD_GRAPH, new_bundle, open_bundle, write_bundle
from bandwatch.models.model import Model
from bandwatch.models.store import ModelStore
from bandwatch.refit.child import NICENESS
from bandwatch.refit.simulated import simulated_for
from bandwatch.sensor.uplink import Uplink
from bandwatch.stack.tools import cache_dir
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import training_pb2 as pb
from tests.labels.devices import CENTER_HZ, DOORBELL, METER, TYRE
from tests.pipeline.helpers import (
    bandwatch,
    burst_blocks,
    by_hand,
    json_lines,
    metric,
    new_name,
    wait_for_history,
    wait_until,
)


def call(stack, method, request):
    with training(stack.config) as train:
        return getattr(train, method)(request)


def live_id(stack, service="classify"):
    return service_status(stack.config, service).models["iq"]


def promote(stack, name):
    model_id = call(stack, "Promote", pb.PromoteRequest(model=name)).model
    assert not wait_for_swap(stack.config, model_id)
    return model_id


def refit(stack):
    return call(stack, "Refit", pb.RefitRequest(input_kind="iq")).verdicts[0]


def verdicts(stack):
    return call(stack, "ListVerdicts", pb.ListVerdictsRequest()).verdicts


def teach(stack, device, name):
    for number in range(3):
        label_recording(stack.config, pb.RecordingHeading(name=name), device.blocks(number))


def answer(stack, device):
    return next(classify_blocks(stack.config, device.blocks(99))).label


def stored(stack, sensor):
    wait_for_history(stack)
    return list(itertools.chain(*list_results(stack.config, api.Query(sensor=sensor))))


@pytest.fixture(autouse=True)
def left_as_found(stack, model):
    simulated_for(model, cache_dir())  # here, and not at the refit's low priority
    yield
    if "train" not in stack.children:
        stack.start("train")
    for name in {label.name for label in list_labels(stack.config, pb.LabelSelection())}:
        call(stack, "Withdraw", pb.LabelSelection(name=name))
    promote(stack, model.id)


@contextmanager
def own_trainer(stack, *command, **settings):
    if "train" in stack.children:
        stack.stop("train")
    with by_hand(stack, "train", *command, **settings) as process:
        wait_until(lambda: not stack.problem("train") or process.poll())
        yield process


def test_labelled_files_become_a_live_model_that_can_be_rolled_back(stack, model, tmp_path):
    def run(*arguments):
        return json_lines(*arguments, config=stack.config_path)

    files = [METER.save(number, tmp_path) for number in range(5)]
    assert [line["added"] for line in run("label", *files, "--as", "gas meter")] == [1] * 5
    assert [line["unchanged"] for line in run("label", *files, "--as", "Gas Meter")] == [1] * 5
    (verdict,) = [line for line in run("models", "refit") if line["input_kind"] == "iq"]
    assert verdict["outcome"] == "promoted", verdict
    candidate = verdict["candidate_model"]
    assert answer(stack, METER) == "gas meter"
    assert answer(stack, TYRE) in ("FSK", "2FSK", "GMSK", "PM")
    assert live_id(stack, "preprocess") == candidate
    assert metric(stack, "classify", f'live_model{{input_kind="iq",model="{candidate}"}}') == 1
    assert metric(stack, "train", 'labels{input_kind="iq"}') == 5
    assert metric(stack, "train", 'refits_total{input_kind="iq",outcome="promoted"}') >= 1
    (listed,) = [line for line in run("models", "list") if line["id"] == candidate]
    assert (listed["is_live"], listed["taught"]) == (True, ["gas meter"])

    bandwatch("labels", "export", tmp_path / "out", config=stack.config_path)
    assert len(list(tmp_path.glob("out/*.sigmf-meta"))) == 5
    assert run("labels", "withdraw", "--source", files[0])[0]["withdrawn"] == 1
    assert len(run("labels", "list")) == 4
    both = METER.blocks(7, with_stray=True)
    label_recording(stack.config, pb.RecordingHeading(name="stray", high_hz=CENTER_HZ), both)
    assert not label_recording(stack.config, pb.RecordingHeading(name="main"), both).withdrawn
    assert run("models", "rollback")[0]["model"] == live_id(stack) == model.id


def test_results_and_marked_streams_teach_by_the_schedule(stack):
    by_id, marked = new_name(), new_name()
    for number in range(3):
        Uplink(stack.config).publish(TYRE.blocks(number, by_id))
        Uplink(stack.config).publish(DOORBELL.blocks(number, marked, label="bell"))
    ids = [result.emission.id for result in stored(stack, by_id)]
    bandwatch("label", *ids, "--as", "tyre", config=stack.config_path)
    with own_trainer(stack, refit_interval_s=1):
        wait_until(lambda: answer(stack, TYRE) == "tyre")
        assert answer(stack, DOORBELL) == "bell"
        verdict = verdicts(stack)[0]
        assert verdict.was_scheduled

        # Labels that have had their verdict get no other: the next is of the withdrawal.
        call(stack, "Rollback", pb.RollbackRequest())
        time.sleep(2.5)  # for the schedule to have its turn
        assert metric(stack, "train", "refitting") == 0
        call(stack, "Withdraw", pb.LabelSelection(ids=ids[:1]))
        wait_until(lambda: verdicts(stack)[0].labels == verdict.labels - 1)
        assert verdicts(stack)[1].id == verdict.id


def test_shuffled_labels_leave_the_live_model_alone(stack, model):
    recordings = itertools.product((METER, TYRE), range(4))
    for (device, number), name in zip(recordings, "abbaabab", strict=True):
        label_recording(stack.config, pb.RecordingHeading(name=name), device.blocks(number))
    verdict = refit(stack)
    assert (verdict.outcome, live_id(stack)) == (pb.Verdict.REJECTED, model.id)
    assert verdicts(stack)[0] == verdict
    assert not all(check.passed for check in verdict.checks)


def test_bad_labels_are_refused_with_the_cause(stack, tmp_path):
    def refusal(*arguments):
        (line,) = bandwatch(*arguments, config=stack.config_path, status=1).stderr.splitlines()
        return line

    assert "no stored result has the id" in refusal("label", "0123456789abcdef", "--as", "meter")
    silence = tmp_path / "noise_433.92M_250k.cu8"
    silence.write_bytes(METER.samples(0)[:5000])
    assert "holds no emission" in refusal("label", silence, "--as", "meter")
    with pytest.raises(ServiceError, match="may not be empty"):
        call(stack, "LabelResults", pb.LabelResultsRequest(result_ids=["a"], name=" "))

    def breaking():
        yield from METER.blocks(0)
        raise BandwatchError("the disk broke")

    with pytest.raises(BandwatchError, match="the disk broke"):
        label_recording(stack.config, pb.RecordingHeading(name="meter"), breaking())
    assert not list(list_labels(stack.config, pb.LabelSelection()))


def test_swaps_under_load_lose_no_block_and_mix_no_features(stack, model):
    dae, sensor = Model(open_bundle("dae")), new_name()
    assert dae.manifest.transform != model.manifest.transform
    blocks = burst_blocks(sensor, 90)
    swaps = {
        30: lambda: call(stack, "Promote", pb.PromoteRequest(model="dae")).model,
        60: lambda: call(stack, "Rollback", pb.RollbackRequest()).model,
    }

    def is_served(model_id, index):
        pages = list_results(stack.config, api.Query(sensor=sensor, newest_first=True, limit=1))
        latest = next(pages)
        return latest and latest[0].model == model_id and latest[0].emission.start_s > index / 8

    def sent():
        """Blocks are in flight at each swap, and some follow once preprocess has made it."""
        for index, block in enumerate(blocks):
            if index in swaps:
                model_id = swaps[index]()
            elif index - 10 in swaps:
                assert not wait_for_swap(stack.config, model_id)
            elif index - 20 in swaps:
                wait_until(lambda m=model_id, i=index: is_served(m, i))
            yield block

    Uplink(stack.config).publish(sent())
    found = {result.emission.id: result for result in stored(stack, sensor)}
    expected = {m.id: [r for block in blocks for r in analyse(block, m)] for m in (model, dae)}
    assert len(found) == len(expected[model.id]) >= len(blocks)
    assert {result.model for result in found.values()} == set(expected)
    for alternatives in zip(*expected.values(), strict=True):
        result = found[alternatives[0].emission.id]
        (own,) = [one for one in alternatives if one.model == result.model]
        assert result.confidence == pytest.approx(own.confidence, abs=1e-3)


def test_a_bundle_that_does_not_load_leaves_the_old_one_serving(stack, settings, model, tmp_path):
    shipped = open_bundle("compact")
    other = new_bundle(replace(shipped.manifest, name="other"), shipped.graphs)
    write_bundle(other, tmp_path / "other")
    head = Path(settings.model_store_url, other.id, HEAD_GRAPH)
    stack.children["classify"].send_signal(signal.SIGSTOP)
    try:
        ModelStore(settings.model_store_url).add(other)
        call(stack, "Promote", pb.PromoteRequest(model="other"))
        wait_until(lambda: live_id(stack, "preprocess") == other.id)
        head.write_bytes(b"damaged")
    finally:
        stack.children["classify"].send_signal(signal.SIGCONT)
    wait_until(lambda: metric(stack, "classify", 'model_load_failed{input_kind="iq"}'))
    assert (live_id(stack), answer(stack, METER)) == (model.id, "2FSK")
    status = bandwatch("status", config=stack.config_path).stdout
    assert f"{model.id} serves in place of {other.id}" in status
    with pytest.raises(ServiceError, match="does not match its checksum"):
        promote(stack, other.id)

    # Preprocess did load it, so these wait until a sound copy is promoted.
    sensor, exits = new_name(), stack.children["classify"].exits
    Uplink(stack.config).publish(METER.blocks(0, sensor))
    wait_until(lambda: stack.problem("classify"))
    assert answer(stack, METER) == "2FSK"
    bandwatch("models", "promote", tmp_path / "other", config=stack.config_path)
    assert [result.model for result in stored(stack, sensor)] == [other.id]
    wait_until(lambda: live_id(stack) == other.id)
    assert stack.children["classify"].exits == exits


def test_the_choice_survives_a_restart_unless_another_model_is_named(stack, model):
    chosen = promote(stack, "dae")
    with own_trainer(stack):
        assert live_id(stack, "train") == chosen
    with own_trainer(stack, model="compact"):
        assert live_id(stack, "train") == model.id
        call(stack, "Rollback", pb.RollbackRequest())
    with own_trainer(stack, model="compact"):
        assert live_id(stack, "train") == chosen


def test_a_trainer_that_is_killed_at_any_stage_carries_on(stack, settings, model):
    def is_refitting(process):
        return any(
            child.nice() >= min(process.nice() + NICENESS, 19) for child in process.children()
        )

    teach(stack, METER, "meter")
    with own_trainer(stack) as process, ThreadPoolExecutor() as pool:
        trainer = psutil.Process(process.pid)
        asked = pool.submit(refit, stack)
        wait_until(lambda: is_refitting(trainer))
        trainer.children()[0].kill()
        assert asked.result().outcome == pb.Verdict.FAILED

        asked = pool.submit(refit, stack)
        wait_until(lambda: is_refitting(trainer))
        trainer.kill()
        assert isinstance(asked.exception(), ServiceError)

    for stage in "candidate stored", "verdict kept":
        with own_trainer(stack, "tests.pipeline.dying_trainer", stage) as process:
            assert live_id(stack, "train") == model.id
            with pytest.raises(ServiceError):
                refit(stack)
            assert process.wait() == -signal.SIGKILL
    stack.start("train")
    assert not wait_for_swap(stack.config, verdicts(stack)[0].candidate_model)
    assert answer(stack, METER) == "meter"
    store = ModelStore(settings.model_store_url)
    assert all(store.bundle(model_id) for model_id in store.ids())
