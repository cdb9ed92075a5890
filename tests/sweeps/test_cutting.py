from dataclasses import replace

import numpy as np
import pytest

from bandwatch.blocks import BlockError, Stream, cut_blocks
from bandwatch.sweeps.blocks import PsdStream
from bandwatch.sweeps.cutting import cut_psd_blocks
from bandwatch.sweeps.reduction import reduce_to_psd
from bandwatch.sweeps.sweep import Sweep, SweepError
from bandwatch.sweeps.waterfall import MOST_COLUMNS, MOST_ROWS, Waterfall

STREAM = PsdStream("log", "0")


def sweeps_of(levels_db, hops=1, bin_hz=1e4, interval_s=10):
    counts = np.full(hops, levels_db.shape[1] // hops)
    first_hz = 1e8 + (np.cumsum(counts) - counts) * bin_hz
    return [
        Sweep(index * interval_s, True, bin_hz, first_hz, counts, sweep.astype(np.float32))
        for index, sweep in enumerate(levels_db)
    ]


def test_cores_tile_the_log_and_a_short_last_window_borrows_a_lead():
    levels_db = np.random.default_rng(0).normal(size=(19, 70_000)).astype(np.float32)
    rebuilt = np.zeros_like(levels_db)
    for block in cut_psd_blocks(STREAM, sweeps_of(levels_db)):
        core = block.levels_db()[block.lead_sweeps :, block.lead_bins :][:, : block.core_bins]
        start = round((block.first_hz - 1e8) / 1e4) + block.lead_bins
        rebuilt[block.first_sweep :, start:][: len(core), : block.core_bins] += core
        assert block.sweep_count == 8
        assert block.times_s[0] == 10 * block.first_sweep
    np.testing.assert_array_equal(rebuilt, levels_db)


def test_the_sag_that_all_hops_share_is_taken_out_and_a_signal_is_not():
    sag_db = np.tile(-8 * np.linspace(-1, 1, 32) ** 6, 20)
    signal_db = np.where((np.arange(640) > 100) & (np.arange(640) < 190), 15.0, 0)
    noise_db = np.random.default_rng(0).normal(0, 0.1, (8, 640))
    (block,) = cut_psd_blocks(STREAM, sweeps_of(sag_db + signal_db + noise_db, hops=20))
    assert np.ptp(block.levels_db().mean(axis=0) - signal_db) < 0.6


def test_ranges_far_apart_make_no_empty_tiles():
    sweep = Sweep(0, True, 1e3, np.array([1e8, 6e9]), np.array([8, 8]), np.ones(16, np.float32))
    assert len(list(cut_psd_blocks(STREAM, [sweep]))) == 2


def test_a_clock_that_is_set_back_does_not_turn_time_back():
    sweeps = sweeps_of(np.zeros((4, 8)))
    sweeps[2:] = [replace(sweep, time_s=sweep.time_s - 3600) for sweep in sweeps[2:]]
    assert [block.times_s[:-1] for block in cut_psd_blocks(STREAM, sweeps)] == [(0, 10), (20, 30)]


@pytest.mark.parametrize(
    "change",
    [
        {"data": b"abc"},
        {"times_s": (0.0,)},
        {"times_s": (0.0, np.nan, 2.0)},
        {"times_s": (0.0, 3.0, 2.0)},
        {"bin_hz": np.nan},
        {"core_bins": 9},
        {"seams": (8,)},
    ],
)
def test_an_impossible_block_is_refused(change):
    (block,) = cut_psd_blocks(STREAM, sweeps_of(np.zeros((2, 8))))
    with pytest.raises(BlockError):
        replace(block, **change)


def test_reduced_iq_keeps_a_tone_at_its_frequency_and_power():
    rate_hz, offset_hz = 1_024_000, 200_000
    tone = 0.1 * np.exp(2j * np.pi * offset_hz / rate_hz * np.arange(2**19))
    stream = Stream("dongle", "0", "cf32", rate_hz, 100e6)
    data = tone.astype(np.complex64).tobytes()
    (block,) = reduce_to_psd(cut_blocks(stream, [data]))
    power = np.nan_to_num(10 ** (block.levels_db()[0] / 10))
    assert block.first_hz + power.argmax() * block.bin_hz == 100e6 + offset_hz
    assert power.sum() == pytest.approx(0.01, rel=1e-3)
    assert len(block.data) < len(data) / 1000
    with pytest.raises(SweepError, match="--center"):
        list(reduce_to_psd(cut_blocks(replace(stream, center_hz=None), [data])))


def test_a_waterfall_stays_small_and_keeps_a_single_loud_bin_in_its_place():
    levels_db = np.zeros((1100, 5000))
    levels_db[700, 4321] = 30
    waterfall = Waterfall()
    for block in cut_psd_blocks(STREAM, sweeps_of(levels_db, interval_s=1)):
        waterfall.add(block)
    assert len(waterfall.levels_db) <= MOST_ROWS and waterfall.levels_db.shape[1] <= MOST_COLUMNS
    ((row, column),) = np.argwhere(waterfall.levels_db != 0)
    assert waterfall.times_s.edges()[row] == pytest.approx(700, abs=2)
    assert waterfall.frequencies_hz.edges()[column] == pytest.approx(1e8 + 4321e4, abs=2e4)
