import json
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import bandwatch
from bandwatch.models.bundle import open_bundle
from bandwatch.training.dataset import DataSetError
from bandwatch.training.evaluation import evaluate
from bandwatch.training.report import write_report
from bandwatch.training.scoring import score
from benchmarks.architectures import toy_set


def parts_of(page):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(page.read_text())
    return tags, texts


def test_the_figures_are_those_worked_by_hand(toy, toy_model, monkeypatch):
    model = bandwatch.load_model(toy_model)
    answers = np.float32([[0.9, 0.1, 0], [0.9, 0.1, 0], [0, 0.3, 0.7], [0.7, 0.3, 0]])
    monkeypatch.setattr(model, "probabilities", lambda *_: answers)
    data = replace(toy, snr_db=np.float32([-0.5, 0, 1.9, np.nan]))
    figures = score(model, data, np.arange(4))  # the truths are 0, 1, 2, 0
    assert (figures["accuracy"], figures["accuracy_snr_ge_0"]) == (0.75, 0.5)
    assert figures["confusion"] == [[2, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert [(level["snr_db"], level["accuracy"]) for level in figures["by_snr"]] == [
        (-2, 1),
        (0, 0.5),
    ]
    assert figures["calibration_error"] == pytest.approx((0.4 + 0.3) / 2)


def test_classes_are_matched_by_name_not_position(toy, toy_model):
    model = bandwatch.load_model(toy_model)
    renamed = replace(
        toy,
        labels=("qpsk", "4ASK", "CARRIER"),
        families=toy.families[::-1],
        targets=2 - toy.targets,
    )
    figures = score(model, renamed, toy.test)
    assert figures["labels_not_in_model"] == ["4ASK"]
    assert figures["accuracy"] == pytest.approx(2 / 3, abs=0.05)
    assert figures["family_accuracy"] > 0.95
    with pytest.raises(DataSetError, match="none of the classes"):
        score(model, replace(toy, labels=(*"abc",), families=(*"abc",)), toy.test)
    with pytest.raises(DataSetError, match=r"frames of 128.*frames of 1024"):
        score(model, toy_set(1024, 3), np.arange(3))


def test_json_is_one_object_and_needs_no_pytorch(toy_model, toy_file):
    script = "import sys; sys.modules['torch'] = None; from bandwatch.cli.main import main; main()"
    arguments = ["evaluate", toy_model, "--data", toy_file, "--json", "--split", "all"]
    figures = json.loads(subprocess.check_output([sys.executable, "-c", script, *arguments]))
    assert figures["examples"] == 480
    assert min(figures["accuracy"], figures["accuracy_snr_ge_0"]) > 0.95
    assert figures["size_bytes"] == sum(path.stat().st_size for path in toy_model.iterdir())
    assert figures["parameters"] == pytest.approx(figures["size_bytes"] / 4, rel=0.1)
    assert figures["classifications_per_s"] > 0


def test_one_report_compares_models(run_bandwatch, toy_model, toy_file, tmp_path):
    other = shutil.copytree(toy_model, tmp_path / "other")
    manifest = other / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"name": "toy"', '"name": "[red]other"'))
    options = ["--data", toy_file, "--report", tmp_path / "report", "--snr", "-5"]
    done = run_bandwatch("evaluate", toy_model, other, *options)
    assert done.returncode == 0, done.stderr
    assert "[red]other-" in done.stdout
    tags, texts = parts_of(tmp_path / "report" / "evaluation.html")
    assert (tags.count("img"), texts.count("-6 dB"), texts.count("20 dB")) == (2, 2, 0)
    assert len(json.loads((tmp_path / "report" / "evaluation.json").read_text())) == 2


def test_names_stay_text_in_the_report(toy, toy_model, tmp_path):
    name = r"<i>$\nonsense$"
    data = replace(toy, name=name, labels=(name, "OOK", "QPSK"), snr_db=toy.snr_db * np.nan)
    figures = evaluate(replace(open_bundle(toy_model), id=name), data, "test")
    assert figures["accuracy_snr_ge_0"] is None
    tags, texts = parts_of(write_report([figures], tmp_path, [0]))
    assert "i" not in tags
    assert texts.count(name) == 2


def test_bad_input_gets_one_line(run_bandwatch, toy_model, tmp_path):
    (tmp_path / "set.npz").write_text("not an archive")
    done = run_bandwatch("evaluate", toy_model, "--data", tmp_path / "set.npz", "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "set.npz cannot be read as a data set" in done.stderr
