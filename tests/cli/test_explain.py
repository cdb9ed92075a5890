"""What `classify` says of artefacts and overflow, with a stand-in for the detector."""

import json
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from typer.testing import CliRunner

from bandwatch import analysis
from bandwatch.cli.commands.classify import app
from bandwatch.errors import BandwatchError
from bandwatch.results import Cut
from tests.output.results import result

FILE = "air_64k.cu8"


def analyse(block, model, plan, tally, explain):
    """A signal and its image through both blocks, and five that are past the cap in each."""
    rate_hz, cut = block.stream.rate_hz, Cut.START if block.first_sample else Cut.END
    signal = result(block.first_sample / rate_hz, block.core_samples / rate_hz, 9e3, cut=cut)
    signal = replace(signal, emission=replace(signal.emission, occupancy=0.4))
    image = replace(signal.emission, id="image", offset_hz=-9e3, artefact="IQ image")
    tally.artefacts["IQ image"] += 1
    tally.overflow += 5
    return [signal] + [replace(signal, emission=image, label="unknown")] * explain


@pytest.fixture
def classify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(analysis, "analyse", analyse)
    np.random.default_rng(0).normal(128, 9, 4 * 2**14).astype(np.uint8).tofile(FILE)
    return lambda *options: CliRunner().invoke(app, [FILE, *options], catch_exceptions=False)


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line]


def test_artefacts_are_hidden_but_counted(classify):
    assert lines(classify().stdout)[3:] == [
        "0.000 s 512 ms +9 kHz 5 kHz 20 dB 40% OOK 90%",
        "1 emission: 1 OOK.",
        "Set aside as artefacts, counted in each block: 2 IQ image. "
        "`classify --explain` lists them.",
        "Left out, as more than a block can carry: 10 of the weakest signals.",
    ]


def test_explain_lists_them_with_the_reason(classify):
    assert lines(classify("--explain").stdout)[3:7] == [
        "0.000 s 512 ms -9 kHz 5 kHz 20 dB 40% IQ image artefact",
        "0.000 s 512 ms +9 kHz 5 kHz 20 dB 40% OOK 90%",
        "1 emission: 1 OOK.",
        "Set aside as artefacts, counted in each block: 2 IQ image.",
    ]


@pytest.mark.parametrize(
    ("options", "reasons"), [([], ["absent"]), (["--explain"], ["absent", "IQ image"])]
)
def test_json_names_artefacts_on_request_and_overflow_always(classify, options, reasons):
    run = classify("--json", *options)
    found = [json.loads(line) for line in run.stdout.splitlines()]
    assert [line.get("artefact", "absent") for line in found] == 2 * reasons
    assert all(line["occupancy"] == 0.4 and "out_of_band" not in line for line in found)
    assert run.stderr.startswith(f"bandwatch: {FILE}: Left out, as more than a block can carry: 10")


def test_an_artefact_is_drawn_but_never_an_annotation(classify):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        classify("--explain", "--sigmf", "copy", "--plot", "plot.svg")
    (annotation,) = json.loads(Path("copy.sigmf-meta").read_text())["annotations"]
    assert annotation["core:label"] == "OOK"
    assert annotation["core:comment"].endswith("occupancy 40%")
    assert "IQ image" in Path("plot.svg").read_text()


def test_a_server_is_not_asked_to_explain(classify):
    with pytest.raises(BandwatchError, match="--explain cannot go with --config"):
        classify("--explain", "--config", "client.toml")
