import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import bandwatch
from bandwatch.dsp.framing import Framing
from bandwatch.errors import BandwatchError
from bandwatch.models.model import Model
from bandwatch.training import checkpoint, features
from bandwatch.training.datasets.emissions import emission_set
from bandwatch.training.job import Job, train
from bandwatch.training.offsets import fit_offsets
from bandwatch.training.scoring import probabilities_of, score

SHORT = Job("compact", changes={"epochs": 3, "batch_size": 32, "dropout": 0.1})


def interrupt_after(epochs):
    def report(done, *_):
        if done > epochs:
            raise KeyboardInterrupt

    return report


def test_the_command_trains_a_model_that_loads_and_is_right(run_bandwatch, toy, toy_file, tmp_path):
    out = tmp_path / "new folder" / "mine"
    options = ["--arch", "compact", "--epochs", "4", "--batch-size", "32", "--classes", "ook,qpsk"]
    done = run_bandwatch("train", *options, "--data", toy_file, "--out", out)
    assert done.returncode == 0, done.stderr
    assert "Epoch 4/4" in done.stderr
    assert list(out.parent.iterdir()) == [out]
    model = bandwatch.load_model(out)
    assert model.labels == ["OOK", "QPSK"]
    rows = toy.test[toy.targets[toy.test] > 0]
    assert (model.predict(toy.frames[rows, 0]).argmax(axis=1) + 1 == toy.targets[rows]).mean() > 0.9


def test_an_interrupted_training_leaves_no_bundle_and_resumes_to_the_same_one(
    toy, tmp_path, monkeypatch
):
    monkeypatch.setattr(checkpoint, "INTERVAL_S", 0)
    unbroken = train(SHORT, toy, tmp_path / "unbroken" / "model")
    out = tmp_path / "broken" / "model"
    with pytest.raises(KeyboardInterrupt):
        train(SHORT, toy, out, interrupt_after(2))
    assert [path.name for path in out.parent.iterdir()] == ["model.checkpoint"]
    with pytest.raises(BandwatchError, match="differs in seed"):
        train(replace(SHORT, seed=1), toy, out)
    with pytest.raises(BandwatchError, match="differs in data"):
        train(SHORT, replace(toy, frames=toy.frames.conj()), out)
    epochs = []
    assert train(SHORT, toy, out, lambda done, *_: epochs.append(done)).id == unbroken.id
    assert min(epochs) > 2
    assert list(out.parent.iterdir()) == [out]


def test_the_seed_matters_and_the_test_split_does_not(toy, tmp_path):
    targets = toy.targets.copy()
    targets[toy.test] = 0
    plain, blinded, reseeded = (
        train(job, data, tmp_path / str(number) / "model").id
        for number, (job, data) in enumerate(
            [(SHORT, toy), (SHORT, replace(toy, targets=targets)), (replace(SHORT, seed=1), toy)]
        )
    )
    assert plain == blinded != reseeded


def test_the_bundle_is_the_best_epoch_not_the_last(toy, tmp_path):
    """Validation labels that contradict training make the late epochs the worst."""
    targets = toy.targets.copy()
    targets[toy.validation] = (targets[toy.validation] + 1) % 3
    data = replace(toy, targets=targets)
    job = Job("compact", "paper", changes={"epochs": 15, "batch_size": 128})
    bundle = train(job, data, tmp_path / "model")
    assert bundle.manifest.provenance["best_epoch"] < 15
    accuracy = score(Model(bundle), data, data.validation)["accuracy"]
    assert accuracy == bundle.manifest.scores["validation_accuracy"] > 0


def test_nothing_is_overwritten(toy, toy_model, tmp_path):
    with pytest.raises(BandwatchError, match="never overwrites"):
        train(SHORT, toy, toy_model)
    (tmp_path / "model.checkpoint").write_text("my notes")
    with pytest.raises(BandwatchError, match="damaged"):
        train(SHORT, toy, tmp_path / "model")
    assert (tmp_path / "model.checkpoint").read_text() == "my notes"


def test_an_export_that_differs_is_not_written(toy, tmp_path, monkeypatch):
    monkeypatch.setitem(features.FEATURES, "iq", lambda iq: iq * 1.5)
    with pytest.raises(BandwatchError, match="export differs"):
        train(SHORT, toy, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_divergence_and_too_little_data_are_named(toy, tmp_path):
    with pytest.raises(BandwatchError, match="diverged"):
        train(Job("compact", changes={"learning_rate": 1e30}), toy, tmp_path / "model")
    with pytest.raises(BandwatchError, match="validation examples 0"):
        train(SHORT, replace(toy, validation=toy.validation[:0]), tmp_path / "model")


@pytest.fixture
def emissions(toy):
    """The frames tell three classes apart, and only the measures tell a fourth from the first."""
    labels = np.array(toy.labels)[toy.targets]
    is_junk = (toy.targets == 0) & (np.arange(len(labels)) // 48 % 2 == 0)
    labels[is_junk] = "unknown"
    measures = np.random.default_rng(0).normal(size=(len(labels), 4)) + 8 * is_junk[:, None]
    arrays = {
        "frames": toy.frames.repeat(3, axis=1),
        "measures": measures,
        "labels": labels,
        "snr_db": toy.snr_db,
        "scene": np.arange(len(labels)),
    }
    return emission_set("toy", arrays, Framing(128, 2.5, ((1, 2), (6, 1))))


def test_the_head_learns_from_measures_and_knows_a_stranger(emissions, tmp_path):
    model = Model(train(Job("compact", changes={"epochs": 10}), emissions, tmp_path / "model"))
    assert score(model, emissions, emissions.test)["accuracy"] > 0.9
    strange = replace(emissions, measures=emissions.measures + np.float32([300, -300, 300, -300]))
    answers = probabilities_of(model, strange, emissions.test).argmax(axis=1)
    assert {model.labels[answer] for answer in answers} == {"unknown"}


@pytest.mark.parametrize(("name", "batch_size"), [("compact", 64), ("dae", 32)])
def test_a_small_set_still_gets_enough_steps(toy, emissions, name, batch_size):
    job = Job(name)
    assert len(toy.train) // job.recipe(toy).batch_size > 20
    recipe = job.recipe(emissions)
    assert 900 < recipe.epochs * (len(emissions.train) // recipe.batch_size) < 1100
    recipe = job.recipe(replace(emissions, train=np.arange(100_000)))
    assert (recipe.epochs, recipe.batch_size) == (20, batch_size)


def test_conv5_with_int8_weights_fits_in_3_mb(emissions, tmp_path):
    data = replace(emissions, train=emissions.train[:32], validation=emissions.validation[:8])
    train(Job("conv5", changes={"epochs": 1}, int8_weights=True), data, tmp_path / "model")
    assert 2e6 < sum(path.stat().st_size for path in (tmp_path / "model").iterdir()) < 3e6


def test_the_dae_trains_on_spectra(toy, tmp_path):
    data = replace(toy, frames=np.abs(toy.frames), input_kind="psd", augmentations=())
    train(Job("dae", changes={"epochs": 1}), data, tmp_path / "model")
    manifest = json.loads((tmp_path / "model" / "manifest.json").read_text())
    assert manifest["input_kind"] == manifest["transform"] == "psd"
    with pytest.raises(BandwatchError, match="needs IQ"):
        Job("vgg16-ct").trainer(data)


def test_offsets_undo_a_bias():
    torch.manual_seed(0)
    logits = 2 * torch.randn(20_000, 4)
    targets = logits.softmax(dim=1).multinomial(1)[:, 0]
    bias = torch.tensor([1.0, -0.5, 0, -0.5])
    offsets = fit_offsets(logits + bias, targets)
    np.testing.assert_allclose(offsets - offsets.mean(), -bias, atol=0.06)
