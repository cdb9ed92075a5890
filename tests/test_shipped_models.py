"""The shipped IQ models, from samples to names. `benchmarks/accuracy.py` has the full figures."""

from argparse import Namespace
from collections import defaultdict

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.models.bundle import open_bundle
from bandwatch.results import UNKNOWN
from bandwatch.simulation.receiver import receive
from benchmarks.accuracy import answer, labelled_rows, read_capture, results_for, scenes
from tests.dsp.signals import COUNT, RATE_HZ, bits, flat_band, fsk, gate, noise, tone

MARGIN = 0.03  # under the figures in docs/accuracy.md
DOCUMENTED = {"compact": {"OOK": 0.957, "FSK": 0.952}, "dae": {"OOK": 0.952, "FSK": 0.960}}


@pytest.fixture(scope="module", params=["compact", "dae"])
def model(request):
    return load_model(request.param)


def test_fresh_scenes_are_found_and_named():
    options = Namespace(seed=2034, count=300)
    figures = scenes(load_model(), options)
    assert figures["found"] > 0.943 - MARGIN and figures["false"] < 0.065 + MARGIN
    assert figures["family_right"] > 0.940 - MARGIN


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
    folder, by_device = shared_data / "captures", defaultdict(list)
    for row in labelled_rows(folder):
        if row["family"] == family:
            results = results_for(model, *read_capture(folder, row))
            by_device[row["device"]].append(answer(results, "family") == family)
    right = np.mean([np.mean(own) for own in by_device.values()])
    assert right > DOCUMENTED[model.manifest.name][family] - MARGIN


def test_conv5_is_small_and_names_plain_signals():
    assert sum(map(len, open_bundle("conv5").graphs.values())) < 6e6
    air = 5 * (bits(100) * tone(0.1) + fsk(-0.2, 0.05, 50)) * gate(9000, 56000) + noise()
    results = results_for(load_model("conv5", "float32"), air, RATE_HZ)
    assert sorted(result.family for result in results) == ["FSK", "OOK"]
