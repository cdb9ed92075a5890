from dataclasses import replace

import numpy as np
import pytest

from bandwatch.analysis import analyse
from bandwatch.blocks import FrameBlock, Stream
from bandwatch.labels.recording import read_recording
from bandwatch.models.bundle import LESSONS, BundleError, new_bundle, open_bundle
from bandwatch.models.model import Model
from bandwatch.refit import fitting, simulated
from bandwatch.refit.job import refit
from bandwatch.stack.tools import cache_dir
from bandwatch.sweeps.blocks import PsdStream
from bandwatch.sweeps.cutting import cut_psd_blocks
from bandwatch.sweeps.simulation.receiver import Receiver
from bandwatch.sweeps.simulation.scenes import render
from bandwatch.sweeps.simulation.transmitters import TRANSMITTERS
from bandwatch.v1 import training_pb2 as pb
from tests.labels.devices import DOORBELL, METER, TYRE, Device

BASE = open_bundle("compact")
MODEL = Model(BASE)
FIVE, UNSEEN = range(5), range(100, 105)


def judged(live, examples, outcome):
    verdict, candidate = refit(live, examples, cache_dir())
    assert pb.Verdict.Outcome.Name(verdict.outcome) == outcome, verdict
    return verdict, candidate


def answers(bundle, device):
    model = Model(bundle)
    heard = (analyse(device.blocks(number)[0], model) for number in UNSEEN)
    return [max(results, key=lambda result: result.emission.power_dbfs) for results in heard]


def labels(bundle, device):
    return {result.label for result in answers(bundle, device)}


def failed(verdict):
    return {check.kind for check in verdict.checks if not check.passed}


@pytest.fixture(scope="module")
def meters():
    return METER.examples(FIVE, "meter", MODEL)


@pytest.fixture(scope="module")
def tyres():
    return TYRE.examples(FIVE, "tyre", MODEL)


@pytest.fixture(scope="module")
def knows_meter(meters):
    return judged(BASE, meters, "PROMOTED")[1]


def test_a_new_name_is_learned_inherits_its_family_and_changes_nothing_else(knows_meter):
    assert {(r.label, r.family) for r in answers(knows_meter, METER)} == {("meter", "FSK")}
    for device in TYRE, DOORBELL:
        for ours, theirs in zip(answers(knows_meter, device), answers(BASE, device), strict=True):
            assert ours.label == theirs.label
            assert ours.confidence == pytest.approx(theirs.confidence, abs=0.01)


def test_refits_accumulate_and_hold_out_only_what_is_new(knows_meter, meters, tyres):
    judged(knows_meter, meters, "UP_TO_DATE")
    verdict, both = judged(knows_meter, meters + tyres, "PROMOTED")
    assert (verdict.checks[0].kind, verdict.checks[0].count) == ("held_out", 5)
    assert labels(both, METER) | labels(both, TYRE) == {"meter", "tyre"}


def test_withdrawn_and_corrected_labels_are_unlearned(knows_meter):
    assert judged(knows_meter, [], "PROMOTED")[1].id == BASE.id
    _, corrected = judged(knows_meter, METER.examples(FIVE, "gas", MODEL), "PROMOTED")
    assert labels(corrected, METER) == {"gas"}
    assert "meter" not in corrected.manifest.labels


def test_a_wrong_answer_is_put_right():
    _, candidate = judged(BASE, METER.examples(FIVE, "unknown", MODEL), "PROMOTED")
    assert candidate.manifest.labels == BASE.manifest.labels
    assert labels(candidate, METER) == {"unknown"}


def test_labels_that_teach_nothing_are_rejected():
    verdict, _ = judged(BASE, METER.examples(FIVE, "FSK", MODEL), "REJECTED")
    assert failed(verdict) == {"held_out"}


@pytest.mark.parametrize("names", [("meter", "tyre", "bell"), ("OOK", "QPSK", "AM")])
@pytest.mark.parametrize("seed", range(2))
def test_shuffled_labels_are_rejected(names, seed):
    examples = [e for d in (METER, TYRE, DOORBELL) for e in d.examples(FIVE, "x", MODEL)]
    dealt = np.random.default_rng(seed).permutation(np.resize(names, len(examples))).tolist()
    for example, name in zip(examples, dealt, strict=True):
        example.label.name = name
    assert "agreement" in failed(judged(BASE, examples, "REJECTED")[0])


def test_one_bad_name_does_not_hold_back_a_good_one(meters):
    unlike = TYRE, DOORBELL, Device(60, 60, 0.01)
    mixed = [example for device in unlike for example in device.examples([0], "mixed", MODEL)]
    assert "recall" in failed(judged(BASE, mixed, "REJECTED")[0])
    verdict, candidate = judged(BASE, mixed + meters, "PROMOTED")
    assert candidate.manifest.labels[len(BASE.manifest.labels) :] == ("meter",)
    assert "mixed are left out" in verdict.needs[0]


def test_too_few_labels_are_told_what_is_needed(knows_meter, meters):
    verdict, candidate = judged(BASE, meters[:2], "TOO_FEW_LABELS")
    assert (verdict.reason, candidate) == ("meter needs labels in 1 more recording", None)
    more = METER.examples([5], "meter", MODEL)
    assert "2 more recordings" in judged(knows_meter, meters + more, "TOO_FEW_LABELS")[0].reason


def test_at_the_limit_on_exemplars_every_name_keeps_its_share(monkeypatch, meters):
    monkeypatch.setattr(fitting, "MAX_EXEMPLARS", 8)
    _, candidate = judged(BASE, TYRE.examples(range(12), "tyre", MODEL) + meters, "PROMOTED")
    assert np.unique(Model(candidate).lessons.classes, return_counts=True)[1].tolist() == [4, 4]


def test_copies_of_one_recording_count_once():
    copies = METER.examples([0] * 5, "meter", MODEL)
    for number, copy in enumerate(copies):
        copy.label.recording = str(number)
    judged(BASE, copies, "TOO_FEW_LABELS")


def test_a_name_may_take_stored_results_of_its_own_signal_but_not_of_others(meters):
    own = METER.examples(range(10, 20), "", MODEL) + TYRE.examples(range(2), "", MODEL)
    judged(BASE, meters + own, "PROMOTED")
    lookalikes = METER.examples(range(20, 24), "", MODEL, center_hz=868e6)
    verdict, _ = judged(BASE, meters + own + lookalikes, "REJECTED")
    assert failed(verdict) == {"swallowed"}
    assert verdict.reason.startswith("meter takes 4 of 6 stored results of other signals")


def test_a_name_may_not_take_what_is_labelled_otherwise_in_too_few_recordings(meters):
    others = METER.examples(range(20, 24), "bell", MODEL)
    for example in others:
        example.label.recording = "one minute"
    assert failed(judged(BASE, meters + others, "REJECTED")[0]) == {"swallowed"}


def test_a_candidate_that_forgets_old_classes_is_rejected(monkeypatch, meters):
    monkeypatch.setattr(fitting, "REACH", 2.5)
    assert "simulated" in failed(judged(BASE, meters, "REJECTED")[0])


def test_a_name_that_takes_over_an_earlier_one_is_rejected(knows_meter, meters):
    rivals = METER.examples(range(10, 50), "rival", MODEL)
    assert "kept" in failed(judged(knows_meter, meters + rivals, "REJECTED")[0])


def test_labels_outlive_the_front_end_that_measured_them():
    examples = TYRE.examples(FIVE, "tyre", MODEL)
    for example in examples:
        example.label.emission.ClearField("evidence")
    assert labels(judged(BASE, examples, "PROMOTED")[1], TYRE) == {"tyre"}


def test_ready_cut_frames_are_learned():
    rng = np.random.default_rng(0)

    def combs(count):
        phases = 2j * np.pi * (np.outer([-0.3, 0.05, 0.21], np.arange(128)))
        frames = np.exp(phases + 2j * np.pi * rng.random((count, 3, 1))).sum(axis=1)
        return frames.astype(np.complex64)

    examples = []
    for _ in range(4):
        block = FrameBlock(Stream("set", "s", "cf32", 1e6), 0, combs(8).tobytes(), 128)
        examples += read_recording(pb.RecordingHeading(name="comb"), [block], lambda _: MODEL)[0]
    model = Model(judged(BASE, examples, "PROMOTED")[1])
    assert (model.predict(combs(20)).argmax(axis=1) == model.labels.index("comb")).all()


@pytest.mark.parametrize("name", ["bandnet", "dae-psd"])
def test_a_model_for_sweeps_learns_too(name, monkeypatch, tmp_path):
    def blocks(number, technology):
        transmitter = TRANSMITTERS[technology](np.random.default_rng(0))
        receiver = Receiver(700e6, 1e4, 200, 4, 12, "hann", 200, 4, 1, 0, True, 10)
        scene = render(np.random.default_rng(number), receiver, [(transmitter, 703.1e6, 25)])
        return list(cut_psd_blocks(PsdStream("log", "s"), scene.sweeps))

    def strongest(number, technology):
        results = analyse(blocks(number, technology)[0], Model(candidate))
        return max(results, key=lambda result: result.emission.power_dbfs)

    monkeypatch.setitem(simulated.COUNTS, "psd", (600, 200))
    base, heading = open_bundle(name), pb.RecordingHeading(name="link")
    examples = [
        example
        for number in FIVE
        for example in read_recording(heading, blocks(number, "DAB"), lambda _: Model(base))[0]
    ]
    verdict, candidate = refit(base, examples, tmp_path)
    assert verdict.outcome == pb.Verdict.PROMOTED, verdict
    assert (strongest(9, "DAB").label, strongest(9, "DAB").family) == ("link", "link")
    assert strongest(9, "WFM").label != "link"


def test_the_simulated_sets_are_kept_for_one_base_and_survive_damage(monkeypatch, tmp_path):
    monkeypatch.setitem(simulated.COUNTS, "iq", (8, 4))
    first = simulated.simulated_for(MODEL, tmp_path)
    (path,) = tmp_path.glob("refit/*")
    path.write_bytes(path.read_bytes()[:100])
    assert (simulated.simulated_for(MODEL, tmp_path).classes == first.classes).all()
    simulated.simulated_for(Model(open_bundle("dae"), "onnxruntime"), tmp_path)
    assert len(list(tmp_path.glob("refit/*"))) == 2
    monkeypatch.delattr(simulated, "_simulate")
    assert (simulated.simulated_for(MODEL, tmp_path).probabilities == first.probabilities).all()


def test_damaged_lessons_are_refused(knows_meter):
    manifest, graphs = knows_meter.manifest, knows_meter.graphs
    with pytest.raises(BundleError, match="does not load"):
        Model(new_bundle(manifest, graphs | {LESSONS: graphs[LESSONS][:-50]}))
    with pytest.raises(BundleError, match="does not fit"):
        Model(new_bundle(replace(manifest, labels=BASE.manifest.labels), graphs))
