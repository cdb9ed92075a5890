"""A name that was withdrawn or corrected goes at the next refit, whatever else fails."""

import time

import pytest

from bandwatch.errors import BandwatchError
from bandwatch.models.bundle import LESSONS
from bandwatch.refit import gate, job, trainer
from bandwatch.v1 import training_pb2 as pb
from tests.labels.devices import DOORBELL, METER, TYRE


def broken(*_):
    raise BandwatchError("it is broken")


@pytest.fixture
def mistaken(deployment):
    """It has learned a wrong name and a right one."""
    deployment.label(TYRE, "WRONG", range(3))
    deployment.label(METER, "meter", range(5))
    deployment.refit()
    assert deployment.answer(TYRE) == "WRONG"
    return deployment


def test_when_the_gate_rejects_the_corrected_name(mistaken):
    mistaken.rename("WRONG", "tyre sensor")
    mistaken.label(DOORBELL, "tyre sensor", [0])
    verdict = mistaken.refit()
    assert mistaken.taught == {"meter"} and mistaken.answer(METER) == "meter"
    assert "names 3 of 4 held-out recordings of tyre sensor" in verdict.needs[0]


def test_when_forgetting_costs_accuracy_on_simulated_air(mistaken, monkeypatch):
    monkeypatch.setattr(gate, "MAX_SIMULATED_LOSS", -0.01)
    mistaken.rename("WRONG", None)
    mistaken.refit()
    assert mistaken.taught == {"meter"}


@pytest.mark.parametrize("cause", ["history is away", "too many names"])
def test_when_nothing_new_can_be_learned(mistaken, monkeypatch, cause):
    mistaken.rename("WRONG", "tyre sensor")
    meter = mistaken.book.labels(pb.LabelSelection(name="meter"))[0]
    mistaken.book.rename(pb.LabelSelection(ids=[meter.recording]), None)
    with monkeypatch.context() as fault:
        if cause == "history is away":
            fault.setattr(mistaken, "stored_results", broken)
        else:
            fault.setattr(job, "MAX_NAMES", 1)
        verdict = mistaken.refit("FAILED")
    assert mistaken.taught == {"meter"} and mistaken.model.id in verdict.needs[-1]
    mistaken.trainer.refit_if_due()
    assert mistaken.answer(TYRE) == "tyre sensor"


@pytest.mark.parametrize("also_withdrawn", [[], ["meter"]])
def test_when_nothing_can_be_fitted(mistaken, monkeypatch, also_withdrawn):
    for name in "WRONG", *also_withdrawn:
        mistaken.rename(name, None)
    monkeypatch.setattr(trainer, "refit_in_child", broken)
    mistaken.refit("FAILED")
    assert mistaken.taught == {"meter"} - {*also_withdrawn}
    assert mistaken.answer(METER) == ("2FSK" if also_withdrawn else "meter")
    assert mistaken.answer(TYRE) in ("FSK", "2FSK", "GMSK", "PM")


def test_when_the_live_model_s_stored_copy_is_damaged(mistaken):
    mistaken.file(mistaken.model.id, LESSONS).write_bytes(b"damaged")
    mistaken.rename("WRONG", None)
    mistaken.refit()
    assert mistaken.taught == {"meter"}


def test_when_the_clock_has_been_set_back(mistaken, monkeypatch):
    now_ns, mistake = time.time_ns, mistaken.model.id
    monkeypatch.setattr(time, "time_ns", lambda: now_ns() - 7200 * 10**9)
    mistaken.rename("WRONG", None)
    mistaken.refit()
    assert mistaken.taught == {"meter"}
    monkeypatch.setattr(time, "time_ns", lambda: now_ns() - 9000 * 10**9)
    mistaken.registry.roll_back("iq")
    mistaken.start()
    assert mistaken.model.id == mistake


def test_a_name_that_the_first_release_left_live_goes_by_the_schedule(mistaken, monkeypatch):
    mistaken.rename("WRONG", "tyre sensor")
    with monkeypatch.context() as release:
        rejection = pb.Verdict(outcome=pb.Verdict.REJECTED)
        release.setattr(trainer, "refit_in_child", lambda *_: rejection)
        mistaken.refit("REJECTED")
    mistaken.trainer.refit_if_due()
    assert mistaken.taught == {"meter", "tyre sensor"}
