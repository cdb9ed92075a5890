import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import resample_poly

from bandwatch.blocks import core_samples_for
from bandwatch.dsp.framing import Framing, cut_frames
from bandwatch.dsp.measures import MEASURE_COUNT, measure
from tests.dsp.signals import (
    COUNT,
    RATE_HZ,
    bits,
    clipped,
    emissions,
    flat_band,
    found,
    fsk,
    gate,
    noise,
    tone,
)


@pytest.mark.parametrize("rate_hz", [12e3, 250e3, 2.4e6, 20e6])
@pytest.mark.parametrize("snr_db", [10, 30])
def test_a_burst_is_measured_in_time_frequency_and_power(rate_hz, snr_db):
    count = core_samples_for(rate_hz)
    burst = flat_band(0.2, 0.1, snr_db, count=count) * gate(count // 4, count // 2, count)
    (emission,) = emissions(1e-3 * (burst + noise(count=count)), rate_hz)
    assert emission.start_s * rate_hz / count == pytest.approx(0.25, abs=0.01)
    assert emission.duration_s * rate_hz / count == pytest.approx(0.25, abs=0.01)
    assert emission.offset_hz / rate_hz == pytest.approx(0.2, abs=0.004)
    assert emission.bandwidth_hz / rate_hz == pytest.approx(0.098, rel=0.08)
    assert emission.snr_db == pytest.approx(snr_db, abs=1)
    assert emission.power_dbfs == pytest.approx(snr_db - 10 - 60, abs=0.7)


def test_neighbours_stay_apart_whatever_their_strength():
    centres = [-0.33, -0.1, 0.02, 0.2, 0.28]
    air = sum(
        flat_band(centre, 0.04, snr_db, seed)
        for seed, (centre, snr_db) in enumerate(zip(centres, [12, 35, 12, 25, 25], strict=True), 1)
    )
    offsets = sorted(emission.offset_hz / RATE_HZ for emission in emissions(air + noise()))
    assert offsets == pytest.approx(centres, abs=0.004)


def test_the_pulses_of_a_keyed_burst_are_one_emission():
    (emission,) = emissions(30 * bits(400) * tone(0.1) * gate(8000, 50000) + noise())
    assert emission.duration_s * RATE_HZ == pytest.approx(42000, abs=1500)


@pytest.mark.parametrize("samples_per_bit", [20, 100, 1000])
@pytest.mark.parametrize("span", [(10000, 50000), (0, COUNT)])
def test_the_tones_of_wide_fsk_are_one_emission(samples_per_bit, span):
    (emission,) = emissions(3 * fsk(0.05, 0.15, samples_per_bit) * gate(*span) + noise())
    assert emission.offset_hz / RATE_HZ == pytest.approx(0.05, abs=0.015)
    assert 0.3 <= emission.bandwidth_hz / RATE_HZ < 0.42


def test_a_signal_across_the_band_edge_is_one_emission():
    (emission,) = emissions(flat_band(0.49, 0.08, 20) + noise())
    assert emission.offset_hz / RATE_HZ == pytest.approx(0.49, abs=0.004)


def test_an_image_and_the_harmonics_of_clipping_are_no_transmissions():
    air = 40 * bits(200) * tone(0.11) * gate(8000, 50000) + noise()
    air += 0.03 * air.conj()
    (emission,) = emissions(air.real.clip(-15, 15) + 1j * air.imag.clip(-15, 15))
    assert emission.offset_hz / RATE_HZ == pytest.approx(0.11, abs=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_a_receivers_own_faults_are_no_transmissions(seed):
    spurs = 0.25 * (tone(0.123) + tone(-0.31))
    roll_off = np.interp(np.abs(np.fft.fftfreq(COUNT)), [0.38, 0.5], [1, 0.2])
    samples = np.fft.ifft(np.fft.fft(noise(seed) + spurs) * roll_off) + (3 - 2j)
    assert emissions(samples) == []
    assert emissions(resample_poly(samples, 3, 2)) == []


def test_ofdm_that_fills_the_band_and_the_block_is_found():
    bodies = np.fft.ifft(np.sign(noise(5).real).reshape(-1, 128), norm="ortho")
    ofdm = np.c_[bodies[:, -16:], bodies].ravel()[:COUNT]
    (emission,) = emissions(3 * ofdm + noise())
    assert emission.bandwidth_hz > 0.9 * RATE_HZ
    assert emission.duration_s == COUNT / RATE_HZ


def test_a_channel_is_the_signal_moved_to_zero_at_the_set_rate():
    ((emission, channel),) = found(30 * fsk(0.2, 0.02, 200) + noise())
    assert channel.rate == pytest.approx(2.5 * channel.bandwidth, rel=0.03)
    turns = np.angle(channel.samples[1:] * channel.samples[:-1].conj()) / (2 * np.pi)
    frequencies = turns * channel.rate + emission.offset_hz / RATE_HZ
    assert np.quantile(frequencies, [0.25, 0.75]) == pytest.approx([0.18, 0.22], abs=0.001)
    assert np.median(np.abs(channel.samples)) == pytest.approx(30, rel=0.02)


@pytest.mark.parametrize("scale", [1e-30, 1e-3, 1e3, 1e30])
def test_the_level_of_a_recording_changes_only_its_power(scale):
    air = 5 * fsk(0.2, 0.02, 50) * gate(9000, 30000) + noise()
    ((plain, plain_channel),), ((scaled, channel),) = found(air), found(air * scale)
    assert scaled.power_dbfs - plain.power_dbfs == pytest.approx(20 * np.log10(scale), abs=0.01)
    assert measure(channel, RATE_HZ) == pytest.approx(measure(plain_channel, RATE_HZ), abs=0.02)


@given(
    arrays(np.float32, st.integers(1, 12), elements=st.floats(-1e6, 1e6, width=32)),
    st.integers(1, 9000),
    st.integers(1, 700),
    st.sampled_from([0, 1e-3, 1]),
)
@pytest.mark.filterwarnings("error")
def test_any_finite_samples_give_finite_features(levels, count, run, noise_level):
    samples = np.resize(levels.repeat(run), count) * tone(0.2, count)
    for emission, channel in found(samples + noise_level * noise(count=count)):
        assert 0 <= emission.start_s < emission.end_s <= count / RATE_HZ + 1e-12
        assert np.isfinite([emission.snr_db, emission.power_dbfs, emission.offset_hz]).all()
        measures = measure(channel, RATE_HZ)
        assert measures.shape == (MEASURE_COUNT,)
        assert np.isfinite(measures).all()
        assert np.isfinite(cut_frames(channel.samples, Framing())).all()


@pytest.mark.filterwarnings("error")
def test_a_burst_at_the_very_end_of_digital_silence_is_measurable():
    for length in range(20, 200, 10):
        for emission in emissions(noise(count=1729) * gate(1729 - length, 1729, 1729)):
            assert np.isfinite(emission.snr_db)


@pytest.mark.filterwarnings("error")
def test_steps_out_of_digital_silence_give_no_empty_emission():
    staircase = np.rint(12.8 * np.arange(18432) / 18432) / 128
    assert all(emission.power_dbfs > -200 for emission in emissions(staircase, 48e3))


def test_a_carrier_and_its_sidebands_are_one_emission():
    sound = flat_band(0.03, 0.03, 12).real * (1 + np.sin(np.arange(COUNT) / 3000)) / 2
    (emission,) = emissions((6 + 2 * sound) * tone(0.2) + noise())
    assert emission.offset_hz / RATE_HZ == pytest.approx(0.2, abs=0.005)


def test_an_opening_tone_belongs_to_the_data_after_it():
    air = tone(0.1) * gate(5000, 25000) + fsk(0.1, 0.02, 10) * gate(25000, 60000)
    (emission,) = emissions(4 * air + noise())
    assert emission.duration_s * RATE_HZ == pytest.approx(55000, abs=1000)


def test_a_burst_that_crosses_a_spur_keeps_its_own_time():
    burst = flat_band(0.2, 0.06, 25) * gate(20000, 30000)
    (emission,) = emissions(burst + 0.4 * tone(0.21) + noise())
    assert emission.duration_s * RATE_HZ == pytest.approx(10000, abs=600)


def test_faint_keying_is_no_spur():
    (emission,) = emissions(0.5 * bits(150) * tone(0.2) + noise())
    assert emission.offset_hz / RATE_HZ == pytest.approx(0.2, abs=0.003)


def test_a_weak_signal_beside_a_strong_one_at_the_lowest_rate():
    count = core_samples_for(12e3)
    air = flat_band(0.1, 0.05, 33, 1, count) + flat_band(0.2, 0.05, 12, 2, count)
    offsets = sorted(e.offset_hz / 12e3 for e in emissions(air + noise(count=count), 12e3))
    assert offsets == pytest.approx([0.1, 0.2], abs=0.006)


def test_a_wide_burst_lends_no_signal_to_the_noise_around_it():
    pulses = bits(6) * tone(0.1) * gate(52000, 56000)
    (emission,) = emissions(6 * pulses + noise())
    assert emission.duration_s * RATE_HZ == pytest.approx(4000, abs=600)


def test_the_harmonic_of_clipped_fsk_is_no_third_tone():
    air = 40 * fsk(0.06, 0.01, 300) + noise()
    (emission,) = emissions(air.real.clip(-12, 12) + 1j * air.imag.clip(-12, 12))
    assert emission.bandwidth_hz / RATE_HZ < 0.04


def test_two_signals_that_happen_to_start_and_stop_together_stay_apart():
    air = (flat_band(-0.2, 0.04, 22) + flat_band(0.1, 0.04, 22, seed=3)) * gate(10000, 40000)
    assert len(emissions(air + noise())) == 2


def test_the_stop_band_of_a_resampled_recording_is_not_its_noise_floor():
    pulses = bits(3) * (np.arange(COUNT) % 2000 < 300)
    (before,) = emissions(6 * pulses * np.exp(2j * noise(7).real) + noise())
    (after,) = emissions(resample_poly(6 * pulses * np.exp(2j * noise(7).real) + noise(), 3, 2))
    assert after.snr_db == pytest.approx(before.snr_db, abs=3)


def test_a_loud_wide_signal_keeps_its_snr():
    emission = max(emissions(300 * fsk(0, 0.1, 3) + noise()), key=lambda found: found.power_dbfs)
    assert emission.snr_db > 25


def test_products_on_both_sides_of_a_signal_do_not_widen_it():
    keying = bits(200) * gate(8000, 50000)
    products = 1.5 * keying * (tone(-0.1) + tone(0.3)) + 0.5 * (tone(-0.1) + tone(0.3))
    strongest = max(emissions(30 * keying * tone(0.1) + products + noise()), key=lambda e: e.snr_db)
    assert strongest.bandwidth_hz / RATE_HZ < 0.08


def test_fsk_tones_of_unlike_width_that_start_and_stop_together_are_one_emission():
    smeared = np.exp(1j * np.cumsum(flat_band(0, 0.01, 32).real) / 12)
    air = np.where(bits(100), tone(-0.2), tone(0.1) * smeared) * gate(20000, 40000)
    (emission,) = emissions(10 * air + noise())
    assert emission.bandwidth_hz / RATE_HZ > 0.28


def test_a_burst_that_clips_and_so_squashes_the_offset_keeps_its_own_time():
    air = 60 * fsk(-0.06, 0.03, 20) * gate(40000, 52000) + (3 + 2j) + noise()
    starts = [emission.start_s * RATE_HZ for emission in emissions(clipped(air / 8, 1))]
    assert (min(starts), max(starts)) == pytest.approx((40000, 40000), abs=1000)


def test_a_carrier_that_is_keyed_at_exactly_0_hz_is_no_offset():
    (emission,) = emissions(20 * gate(6000, 60000) + noise())
    assert emission.duration_s * RATE_HZ == pytest.approx(54000, abs=1000)


def test_clipped_noise_is_no_wide_signal():
    assert not emissions(clipped(1.1 * noise(), 1))


def test_clipped_fm_that_fills_the_band_is_found():
    air = 10 * np.exp(1j * np.cumsum(1.6 * noise(seed=3).real)) + noise()
    (emission,) = emissions(air.real.clip(-9, 9) + 1j * air.imag.clip(-9, 9))
    assert emission.bandwidth_hz > RATE_HZ / 4


@pytest.mark.parametrize("seed", range(4))
def test_a_sparse_train_of_pulses_is_found(seed):
    pulses = np.arange(COUNT) % 4500 < 40
    trains = emissions(40 * pulses * tone(0.1) + noise(seed))
    assert len(trains) <= 2 and sum(train.duration_s for train in trains) * RATE_HZ > 0.85 * COUNT


def test_a_weak_burst_beside_a_wide_steady_signal_is_no_part_of_it():
    air = flat_band(0.1, 0.16, 25) + flat_band(0.225, 0.02, 18, seed=2) * gate(20000, 45000)
    assert len(emissions(air + noise())) == 2


def test_a_burst_in_the_last_rows_of_digital_silence_is_measurable():
    (emission,) = emissions(tone(0.1) * gate(COUNT - 2000, COUNT))
    assert emission.duration_s * RATE_HZ == pytest.approx(2000, abs=300)


@pytest.mark.parametrize("level", [2, 10])
def test_the_wide_tones_of_fast_fsk_in_a_long_block_are_one_emission(level):
    count = core_samples_for(2.4e6)
    turns = 0.12 * np.repeat(np.random.default_rng(0).choice([-1, 1], count // 32), 32)
    air = level * np.exp(2j * np.pi * np.cumsum(turns + 0.05)) + noise(count=count)
    (emission,) = emissions(air, 2.4e6)
    assert emission.bandwidth_hz > 0.24 * 2.4e6


def test_keyed_carriers_on_an_exact_raster_are_no_products_of_a_strong_station():
    count, places = 73_728, np.arange(-40, -8, 2)
    air = 40 * (1 + flat_band(0, 0.04, 3, 1, count).real) * tone(3 / 8, count)
    for seed, place in enumerate(places):
        air += np.roll(bits(8000 + 300 * seed, seed, count), 7919 * seed) * tone(place / 128, count)
    found = emissions(air + noise(count=count), 192e3, explain=True)
    assert len(found) > len(places) / 2
    assert not {emission.artefact for emission in found} & {"IQ image", "clipping product"}
