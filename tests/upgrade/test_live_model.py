"""Which model is live after an upgrade, for each way in which one can have been chosen."""

from dataclasses import replace

import pytest

from bandwatch.errors import BandwatchError
from bandwatch.messaging.topics import MODELS
from bandwatch.models.bundle import new_bundle, open_bundle, write_bundle
from bandwatch.models.model import Model
from bandwatch.refit import trainer
from bandwatch.refit.bundles import base_bundle
from bandwatch.refit.job import carry_over
from bandwatch.serving import first_release
from bandwatch.stack.tools import cache_dir
from bandwatch.v1 import training_pb2 as pb
from tests.labels.devices import DOORBELL, METER, TYRE
from tests.refit.deployment import MODEL, Deployment


@pytest.fixture
def deployment(tmp_path, monkeypatch):
    return Deployment(tmp_path, monkeypatch)


@pytest.fixture
def taught(deployment):
    deployment.label(METER, "meter")
    deployment.refit()
    return deployment


def base_id(deployment):
    return base_bundle(deployment.live.store.bundle(deployment.model.id)).id


def choices(deployment):
    records = deployment.tables[MODELS]
    return [pb.LiveChoice.FromString(value) for key, value in records if key == "live/iq"]


def own_bundle(name):
    shipped = open_bundle("compact")
    return new_bundle(replace(shipped.manifest, name=name, scores={}), shipped.graphs)


@pytest.mark.parametrize("named", [None, "compact"])
def test_each_new_model_gets_the_labels_and_no_name_lapses(deployment, named):
    deployment.start(named)
    deployment.label(METER, "meter")
    deployment.refit()
    for device, name in (TYRE, "tyre"), (DOORBELL, "bell"):
        deployment.label(device, name)
        assert deployment.upgrade("compact", model=named) == base_id(deployment)
        assert (deployment.answer(METER), deployment.answer(device)) == ("meter", name)
    store = deployment.live.store
    assert all("meter" in store.load(choice.model).labels for choice in choices(deployment))
    verdicts = deployment.registry.verdicts()
    deployment.start(named)
    deployment.trainer.refit_if_due()
    assert deployment.registry.verdicts() == verdicts


def test_labels_that_no_refit_had_learned(deployment):
    deployment.label(METER, "meter")
    deployment.start()
    assert not deployment.registry.verdicts()
    assert deployment.upgrade("compact") == base_id(deployment)
    assert deployment.answer(METER) == "meter"


def test_with_no_labels_there_is_no_refit(deployment):
    assert deployment.upgrade("compact") == deployment.model.id
    assert not deployment.registry.verdicts()


def test_the_old_model_serves_until_the_new_one_can_be_taught(taught, monkeypatch):
    def broken(*_):
        raise BandwatchError("it is broken")

    taught.label(TYRE, "tyre")
    old = taught.refit().candidate_model
    with monkeypatch.context() as fault:
        fault.setattr(trainer, "refit_in_child", broken)
        taught.upgrade("compact")
        assert taught.model.id == old
        taught.rename("tyre", None)
        taught.refit("FAILED")
    taught.trainer.refit_if_due()
    assert (base_id(taught), taught.taught) == (open_bundle("compact").id, {"meter"})


def test_a_refit_that_was_rolled_back_stays_so_on_the_new_model(taught):
    taught.label(TYRE, "tyre")
    taught.refit()
    taught.registry.roll_back("iq")
    assert taught.upgrade("compact") == base_id(taught)
    taught.trainer.refit_if_due()
    assert taught.taught == {"meter"}


@pytest.mark.parametrize("how", ["shipped", "bundle", "refitted bundle", "rejected", "named"])
def test_a_model_that_the_user_chose_stays(taught, how):
    registry, named = taught.registry, None
    if how == "shipped":
        registry.promote("dae")
    elif how == "rejected":
        taught.label(TYRE, "FSK")
        registry.promote(taught.refit("REJECTED").candidate_model)
    elif how == "named":
        write_bundle(open_bundle("compact"), named := taught.folder / "copy")
        taught.start(named := str(named))
        taught.refit()
    else:
        registry.promote(registry.add(own_bundle("compact")).id)
        if how == "refitted bundle":
            taught.refit()
    chosen = taught.model.id
    taught.upgrade("compact", "dae", model=named)
    taught.trainer.refit_if_due()
    assert taught.model.id == chosen


def test_an_upgrade_that_is_rolled_back_stays_so(taught):
    old = base_id(taught)
    taught.upgrade("compact")
    taught.registry.roll_back("iq")
    taught.label(TYRE, "tyre")
    taught.refit()
    taught.start()
    assert (base_id(taught), taught.taught) == (old, {"meter", "tyre"})


def test_a_taught_name_that_the_new_model_has_too_is_one_label(taught):
    shipped = open_bundle("compact")
    labels = ("METER", *shipped.manifest.labels[1:])
    newer = new_bundle(replace(shipped.manifest, labels=labels), shipped.graphs)
    examples = taught.book.examples(taught.book.labels())
    _, candidate = carry_over(taught.registry.live_bundle("iq"), newer, examples, cache_dir())
    assert candidate.manifest.labels == labels and Model(candidate).lessons


def test_an_edge_sensor_of_the_first_release_is_offered_only_what_it_can_run(
    deployment, monkeypatch
):
    live = deployment.live
    monkeypatch.setattr(first_release, "_IQ_MEASURE_COUNT", MODEL.measure_count - 1)
    assert live.ids_for("0.2.0") == live.ids()
    assert live.ids_for("") == {"psd": live["psd"].id}
