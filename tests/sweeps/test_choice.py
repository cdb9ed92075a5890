"""Which of the proposed bands are kept: not the receiver's own, and the surest of the rest."""

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.sweeps import DEFAULT_SWEEP_MODEL
from bandwatch.sweeps.choice import _best_reading
from bandwatch.sweeps.features import BAND
from bandwatch.sweeps.sweep import Sweep
from benchmarks.sweeps import results_of


@pytest.fixture(scope="module")
def model():
    return load_model(DEFAULT_SWEEP_MODEL)


def names(model, levels_db, hop_bins, bin_hz):
    """What is named in eight noisy sweeps of `levels_db`, from 700 MHz."""
    counts = np.full(levels_db.size // hop_bins, hop_bins)
    first_hz = 700e6 + (np.cumsum(counts) - counts) * bin_hz
    noisy_db = np.random.default_rng(1).normal(levels_db, 0.5, (8, levels_db.size))
    sweeps = [
        Sweep(10 * index, True, bin_hz, first_hz, counts, sweep.astype(np.float32))
        for index, sweep in enumerate(noisy_db)
    ]
    return [r.label for r in results_of(sweeps, model, False) if r.label != "unknown"]


@pytest.mark.parametrize(("hop_bins", "bin_hz"), [(1, 1e6), (3, 1e6), (9, 250e3), (30, 1e5)])
def test_loud_hops_in_a_row_are_a_signal_only_where_the_gain_is_otherwise_even(
    model, hop_bins, bin_hz
):
    loud = slice(20, 20 + round(9e6 / (hop_bins * bin_hz)))
    for steps_db, count in [(0.1, 1), (3, 0)]:
        gains_db = np.random.default_rng(0).normal(0, steps_db, 100)
        gains_db[loud] = 9
        assert len(names(model, np.repeat(gains_db, hop_bins), hop_bins, bin_hz)) == count


def test_a_weak_signal_with_edges_inside_hops_is_named_among_large_gain_steps(model):
    gains_db = np.random.default_rng(0).normal(0, 3, 40)
    gains_db[17:22] = 0
    levels_db = np.repeat(gains_db, 250)
    levels_db[4800:4954] += 7
    assert names(model, levels_db, 250, 1e4) == ["DAB"]


def test_a_sure_reading_beats_a_wider_one_that_takes_in_its_skirt():
    bands = np.zeros(2, BAND)
    bands["low"], bands["high"], bands["snr_db"] = [100, 85], [130, 130], 20
    assert _best_reading(bands, 1e5, np.array([0.99999, 0.999])).tolist() == [0]
