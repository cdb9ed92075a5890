"""What a sweep result says besides its label, and when a label is not supported."""

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.analysis import analyse, classify, preprocess
from bandwatch.messaging.features_codec import decode_features, encode_features
from bandwatch.results import Tally
from bandwatch.sweeps import features
from bandwatch.sweeps.blocks import PsdStream
from bandwatch.sweeps.cutting import cut_psd_blocks
from bandwatch.sweeps.lasting import _fit
from bandwatch.sweeps.simulation.scenes import random_scene
from bandwatch.sweeps.sweep import Sweep
from bandwatch.v1 import records_pb2 as pb
from benchmarks.sweeps import results_of


@pytest.fixture(scope="module")
def models():
    return load_model("bandnet"), load_model("dae-psd")


def block_of(levels_db, first_hz, bin_hz):
    hop = np.array([first_hz]), np.array([levels_db.shape[1]])
    sweeps = [
        Sweep(10 * index, True, bin_hz, *hop, sweep.astype(np.float32))
        for index, sweep in enumerate(levels_db)
    ]
    (block,) = cut_psd_blocks(PsdStream("log", "0"), sweeps)
    return block


def labels_of_plateau(model, band_mhz, bin_hz, seed, unevenness_db):
    rng = np.random.default_rng(seed)
    hz = np.arange(band_mhz[0] - 30, band_mhz[1] + 60, bin_hz / 1e6) * 1e6
    is_in = (band_mhz[0] * 1e6 <= hz) & (hz < band_mhz[1] * 1e6)
    levels_db = is_in * rng.normal(rng.uniform(10, 30), unevenness_db, hz.size)
    sweeps_db = rng.normal(levels_db - 24, 0.05 + 0.25 * is_in, (8, hz.size))
    return {result.label for result in analyse(block_of(sweeps_db, hz[0], bin_hz), model)}


@pytest.mark.parametrize("bin_hz", [1e5, 2.5e5, 5e5, 1e6, 2e6])
@pytest.mark.parametrize(("band_mhz", "own"), [((87, 108), "WFM"), ((390, 395), "TETRA")])
def test_a_blurred_crowd_of_channels_is_not_a_wide_signal(models, band_mhz, own, bin_hz):
    for model in models:
        found = [labels_of_plateau(model, band_mhz, bin_hz, s, 1 + s % 4) for s in range(20)]
        assert sum(map(bool, found)) > 10
        assert set().union(*found) <= {own, "unknown"}


@pytest.mark.parametrize("band_mhz", [(930, 939), (300, 309)])
def test_lte_is_still_named_in_the_gsm_band_and_where_no_crowd_is(models, band_mhz):
    assert labels_of_plateau(models[0], band_mhz, 1e5, 0, 0.3) == {"LTE"}


def intermittent_block(on_count):
    power = np.random.default_rng(0).gamma(200, 1 / 200, (8, 1000))
    power[:on_count, 400:420] += 100
    return block_of(10 * np.log10(power), 140e6, 1e4)


@pytest.mark.parametrize("on_count", [1, 3, 8])
def test_power_and_snr_are_those_while_on(models, on_count):
    (result,) = analyse(intermittent_block(on_count), models[0])
    assert result.emission.power_dbfs == pytest.approx(10 * np.log10(20 * 101), abs=0.3)
    assert result.emission.snr_db == pytest.approx(20, abs=0.5)


def test_a_record_carries_the_level_while_on_and_one_of_the_first_release_still_reads(models):
    (found,) = preprocess(intermittent_block(1), models[0])
    message = pb.Features.FromString(encode_features(found))
    (result,) = classify(decode_features(message.SerializeToString()), models[0])
    assert [result] == classify(found, models[0])
    message.candidates.ClearField("on_gains_db")
    (mean,) = classify(decode_features(message.SerializeToString()), models[0])
    assert result.emission.power_dbfs - mean.emission.power_dbfs == pytest.approx(8.7, abs=0.2)


def test_models_that_draw_other_edges_give_the_same_id(models):
    rng, are_same = np.random.default_rng(5), []
    for label in ["WFM", "GSM", "DVB", "LTE", "DAB", "TETRA"] * 8:
        sweeps = random_scene(rng, label).sweeps
        ours, theirs = ([r.emission for r in results_of(sweeps, model, True)] for model in models)
        assert len({emission.id for emission in ours}) == len(ours)
        are_same += [
            one.id == other.id
            for one in ours
            for other in theirs
            if one.start_s == other.start_s and 0.5 < _fit(one, other) < 1
        ]
    assert len(are_same) > 40
    assert np.mean(are_same) > 0.9


@pytest.mark.parametrize("room", [30, 3000])
def test_signals_past_the_cap_are_counted(models, monkeypatch, room):
    monkeypatch.setattr(features, "MAX_INPUT_VALUES", room * models[0].frame_length)
    power = np.random.default_rng(0).gamma(200, 1 / 200, (8, 5000))
    power[:, 25::50] += 100
    tally = Tally()
    (found,) = features.preprocess_sweeps(
        block_of(10 * np.log10(power), 140e6, 1e4), models[0], tally
    )
    assert len(classify(found, models[0])) + tally.overflow == 100
    assert bool(tally.overflow) == (room < 100)
