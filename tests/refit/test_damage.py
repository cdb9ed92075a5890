"""A stored model's damaged files are rewritten, wherever a sound copy can be had."""

import shutil
from dataclasses import replace

import pytest

from bandwatch.models.bundle import (
    FRAME_GRAPH,
    LESSONS,
    MANIFEST,
    BundleError,
    new_bundle,
    open_bundle,
)
from bandwatch.models.store import ModelStore
from tests.labels.devices import METER

DAMAGES = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:100]),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "deleted with its folder": lambda path: shutil.rmtree(path.parent),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def damaged(deployment, model_id, name, how="cut short"):
    """A function that says whether it is as it was."""
    path = deployment.file(model_id, name)
    before = contents(path.parent)
    DAMAGES[how](path)
    return lambda: contents(path.parent) == before


@pytest.mark.parametrize("name", [FRAME_GRAPH, MANIFEST])
@pytest.mark.parametrize("how", DAMAGES)
def test_the_default_model_at_start(deployment, name, how):
    is_mended = damaged(deployment, deployment.model.id, name, how)
    deployment.start()
    assert is_mended()


def test_a_manifest_that_still_parses(deployment):
    path = deployment.file(deployment.model.id, MANIFEST)
    path.write_text(path.read_text().replace("QPSK", "QPSJ"))
    deployment.start()
    assert "QPSK" in deployment.model.labels


def test_a_shipped_model_that_the_user_chose(deployment):
    chosen = deployment.registry.promote("dae").model
    is_mended = damaged(deployment, chosen, MANIFEST)
    deployment.start()
    assert deployment.model.id == chosen and is_mended()


@pytest.mark.parametrize("name", [FRAME_GRAPH, LESSONS, MANIFEST])
@pytest.mark.parametrize("noticed_by", ["a refit", "a restart"])
def test_a_refitted_model(deployment, name, noticed_by):
    deployment.label(METER, "meter")
    refitted = deployment.refit().candidate_model
    is_mended = damaged(deployment, refitted, name)
    if noticed_by == "a restart":
        deployment.start()
    else:
        deployment.refit("UP_TO_DATE")
    assert is_mended() and deployment.model.id == refitted


def test_a_refit_that_makes_the_same_model_again(deployment):
    deployment.label(METER, "meter")
    refitted = deployment.refit().candidate_model
    deployment.registry.roll_back("iq")
    is_mended = damaged(deployment, refitted, LESSONS)
    deployment.refit()
    assert is_mended() and deployment.answer(METER) == "meter"


def test_a_user_s_model_from_its_refit_but_not_from_nothing(deployment):
    shipped, store = open_bundle("compact"), ModelStore(deployment.folder / "models")
    mine = new_bundle(replace(shipped.manifest, name="mine"), shipped.graphs)
    deployment.registry.promote(deployment.registry.add(mine).id)
    is_mended = damaged(deployment, mine.id, FRAME_GRAPH)
    with pytest.raises(BundleError, match="does not match its checksum"):
        store.bundle(mine.id)
    deployment.label(METER, "meter")
    deployment.refit()
    assert is_mended()
    damaged(deployment, mine.id, FRAME_GRAPH)
    assert store.bundle(mine.id) == mine and is_mended()
