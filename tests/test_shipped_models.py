"""The shipped IQ models, from samples to names. `benchmarks/accuracy.py` has the full figures."""

import csv

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.models.bundle import open_bundle
from bandwatch.results import UNKNOWN
from bandwatch.simulation.matching import audit, match
from bandwatch.simulation.receiver import receive
from bandwatch.simulation.scenes import random_scene
from benchmarks.accuracy import answer, read_capture, results_for
from tests.dsp.signals import COUNT, RATE_HZ, bits, flat_band, fsk, gate, noise, tone


@pytest.fixture(scope="module", params=["compact", "dae"])
def model(request):
    return load_model(request.param)


def test_fresh_scenes_are_found_and_named(model):
    sent, lost, right = 0, 0, []
    for seed in range(60):
        scene = random_scene(np.random.default_rng([404, seed]), RATE_HZ, COUNT)
        results = results_for(model, scene.samples, RATE_HZ)
        missed, false = audit([result.emission for result in results], scene.truths)
        sent, lost = sent + len(scene.truths), lost + len(missed) + len(false)
        truths = [(result, match(result.emission, scene.truths)) for result in results]
        right += [result.family == truth.family for result, truth in truths if truth]
    assert lost / sent < 0.1
    assert np.mean(right) > 0.8


@pytest.mark.parametrize(
    ("signal", "family"),
    [
        (bits(100) * tone(0.1), "OOK"),
        (fsk(-0.2, 0.05, 50), "FSK"),
        (flat_band(0.2, 0.1, 0), UNKNOWN),
    ],
    ids=["OOK", "FSK", "noise"],
)
def test_signals_that_the_simulator_did_not_make(model, signal, family):
    results = results_for(model, 5 * signal * gate(9000, 56000) + noise(), RATE_HZ)
    assert [result.family for result in results] == [family]


def test_receiver_noise_gets_no_name(model):
    rng = np.random.default_rng(404)
    for _ in range(40):
        results = results_for(model, receive(rng, np.zeros(COUNT, np.complex64)), RATE_HZ)
        assert {result.label for result in results} <= {UNKNOWN}


@pytest.mark.parametrize("family", ["OOK", "FSK"])
def test_real_devices(model, shared_data, family):
    folder = shared_data / "captures"
    with (folder / "labels.csv").open(newline="", encoding="utf-8") as table:
        devices = {row["device"]: row for row in csv.DictReader(table) if row["family"] == family}
    answers = [
        answer(results_for(model, *read_capture(folder, row)), "family") for row in devices.values()
    ]
    assert answers.count(family) / len(answers) > 0.8


def test_conv5_is_small_and_names_plain_signals():
    assert sum(map(len, open_bundle("conv5").graphs.values())) < 6e6
    air = 5 * (bits(100) * tone(0.1) + fsk(-0.2, 0.05, 50)) * gate(9000, 56000) + noise()
    results = results_for(load_model("conv5", "float32"), air, RATE_HZ)
    assert sorted(result.family for result in results) == ["FSK", "OOK"]
