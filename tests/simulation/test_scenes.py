import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

from bandwatch.dsp.framing import Framing
from bandwatch.simulation import analogue, keyed, linear
from bandwatch.simulation.examples import simulate_examples
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.simulation.scenes import random_scene
from bandwatch.simulation.transmitters import transmit


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("label", FAMILY_OF)
@given(st.integers(0, 999), st.floats(0.03, 0.7), st.integers(1000, 3000))
def test_every_transmitter_sends_unit_power(label, seed, width, count):
    samples = transmit(rng(seed), label, count, width)
    assert samples.shape == (count,)
    assert np.mean(np.abs(samples) ** 2) == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(("label", "order"), [("BPSK", 2), ("QPSK", 4)])
def test_psk_raised_to_its_order_has_a_line_at_zero(label, order):
    samples = linear.single_carrier(label, rng(), 32768, 0.2)
    line = [abs(np.mean(samples**n)) / np.mean(np.abs(samples) ** n) for n in (order // 2, order)]
    assert line[0] < 0.06 < 0.3 < line[1]


@pytest.mark.parametrize("make", [analogue.wide_fm, analogue.narrow_fm, keyed.carrier])
def test_angle_modulation_has_a_steady_envelope(make):
    assert np.abs(make(rng(), 8192, 0.2)) == pytest.approx(1, abs=1e-4)


def test_ssb_has_one_sideband():
    frequency, power = welch(analogue.ssb(rng(), 32768, 0.1), return_onesided=False)
    assert power[frequency < -0.01].sum() < 1e-3 * power.sum()


def test_a_scenes_truth_gives_the_band_and_snr_that_welch_measures():
    errors_db = []
    for seed in range(40):
        scene = random_scene(rng(seed), 1.0, 32768, ["QPSK"], (15, 15))
        truth, *others = scene.truths
        if others or truth.duration_s < 32768 or truth.bandwidth_hz > 0.4:
            continue
        frequency, power = welch(scene.samples, nperseg=1024, return_onesided=False)
        inside = np.abs(frequency - truth.offset_hz) < truth.bandwidth_hz / 2
        floor = np.median(power[~inside & (np.abs(frequency) < 0.36)])
        errors_db.append(10 * np.log10(power[inside].mean() / floor - 1) - 15)
    assert len(errors_db) >= 3
    assert np.abs(errors_db).max() < 1.5


def test_examples_are_seeded():
    first, again, other = (simulate_examples(6, Framing(), seed) for seed in (1, 1, 2))
    assert first.frames.shape == (6, Framing().frame_count, 128)
    assert np.array_equal(first.frames, again.frames)
    assert not np.array_equal(first.frames, other.frames)


def bandwatch(*arguments):
    command = [sys.executable, "-m", "bandwatch", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_simulate_writes_sigmf_that_classify_agrees_with(tmp_path):
    options = ["--label", "chirp", "--center", "868M", "--min-snr", "20"]
    assert bandwatch("simulate", tmp_path, *options).returncode == 0
    (meta,) = tmp_path.glob("*.sigmf-meta")
    notes = json.loads(meta.read_text())["annotations"]
    results = list(map(json.loads, bandwatch("classify", "--json", meta).stdout.splitlines()))
    assert len(results) == len(notes) > 0
    for note in notes:
        low, high = note["core:freq_lower_edge"], note["core:freq_upper_edge"]
        assert [r["label"] for r in results if low < r["center_hz"] < high] == [note["core:label"]]
    assert "never overwritten" in bandwatch("simulate", tmp_path, *options).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--label", "morse"], "cannot simulate"), (["--seconds", "1e6"], "--seconds must be")],
)
def test_simulate_names_a_bad_option(tmp_path, options, cause):
    run = bandwatch("simulate", tmp_path, *options)
    assert run.returncode == 1
    assert cause in run.stderr
