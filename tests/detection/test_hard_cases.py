"""Kinds of air that trip detectors, from samples to named and joined emissions."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from bandwatch import load_model
from bandwatch.evidence import from_cs8
from bandwatch.joining import join_results
from bandwatch.results import UNKNOWN
from bandwatch.simulation.linear import pulse_shaped
from benchmarks.accuracy import results_for
from tests.dsp.signals import (
    COUNT,
    RATE_HZ,
    bits,
    clipped,
    emissions,
    flat_band,
    fsk,
    gate,
    noise,
    ofdm,
    tone,
)

LONG = 2**19


@pytest.fixture(scope="module")
def heard():
    """The named emissions in some samples, from the lowest frequency up."""
    model = load_model()

    def hear(samples, rate_hz=RATE_HZ):
        wholes = join_results(results_for(model, samples, rate_hz))
        named = [whole for whole in wholes if whole.label != UNKNOWN]
        return sorted(named, key=lambda whole: whole.emission.offset_hz)

    return hear


def families(results):
    return [result.family for result in results]


def at_snr(signal, snr_db, width):
    return signal / signal.std() * np.sqrt(10 ** (snr_db / 10) * width)


def four_level(seed, count, baud, deviation, frame=None):
    """Shaped 4FSK; `baud` and `deviation` are shares of the rate. A `frame` of symbols repeats."""
    rng = np.random.default_rng(seed)
    symbols = np.resize(rng.choice([-3, -1, 1, 3], frame or count), round(count * baud))
    return np.exp(2j * np.pi * np.cumsum(pulse_shaped(rng, symbols, count).real * deviation / 3))


def voice(seed, count, top):
    sound = flat_band(0.55 * top, 0.9 * top, 0, seed, count).real
    return sound / sound.std() * (1 + 0.5 * np.sin(np.arange(count) * top / 100))


@pytest.mark.parametrize("weaker_db", [8, 18])
def test_a_wide_carrier_is_no_artefact_of_a_stronger_one(heard, weaker_db):
    air = noise(count=LONG)
    for seed, (centre, snr_db) in enumerate([(-0.2, 36), (0.2, 36 - weaker_db)]):
        rng = np.random.default_rng(seed)
        symbols = np.exp(0.5j * np.pi * rng.integers(4, size=LONG // 20))
        air += at_snr(pulse_shaped(rng, symbols, LONG), snr_db, 0.05) * tone(centre, LONG)
    assert families(heard(air, 2.4e6)) == ["PSK", "PSK"]


@pytest.mark.parametrize("kept", [0.3, 0.5])
def test_signals_behind_a_narrow_receive_filter(heard, kept):
    air = flat_band(0, kept, 0, 0, LONG) + 0.003 * noise(1, LONG)
    air += at_snr(fsk(0.1, 0.002, 250, LONG, smoothing=0.2), 20, 0.006)
    frequency = 0.0008 * voice(3, LONG, 0.0012) - 0.06
    air += at_snr(np.exp(2j * np.pi * np.cumsum(frequency)), 20, 0.004)
    found = heard(air, 2.4e6)
    assert families(found) == ["FM", "FSK"]
    assert [result.emission.snr_db for result in found] == pytest.approx([20, 20], abs=3)


@pytest.mark.parametrize(("seed", "frame"), [(0, 144), (1, 192), (2, 384)])
def test_an_idle_radio_that_repeats_one_frame_is_fsk(heard, seed, frame):
    air = at_snr(four_level(seed, 2 * COUNT, 0.1, 0.04, frame), 55, 0.15) * tone(0.002, 2 * COUNT)
    assert families(heard(air + noise(count=2 * COUNT), 48e3)) == ["FSK"]


@pytest.mark.parametrize("start", [500, 100_000])
def test_an_ofdm_burst_in_digital_silence(heard, start):
    burst = resample_poly(ofdm(14 * 512, 512, 64), 5, 3)
    samples = np.zeros(300_000, complex)
    samples[start : start + len(burst)] = burst
    (result,) = heard(samples, 15.36e6)
    assert result.family == "OFDM"
    assert result.emission.duration_s * 15.36e6 == pytest.approx(len(burst), rel=0.03)


@pytest.mark.parametrize("keyed", [False, True], ids=["steady", "keyed together"])
def test_4fsk_on_adjacent_channels(heard, keyed):
    offsets_hz = -400e3 + 12.5e3 * np.r_[0:5, 64]
    air = sum(
        at_snr(four_level(seed, LONG, 0.002, 0.0008), 22 + seed, 0.0033) * tone(hz / 2.4e6, LONG)
        for seed, hz in enumerate(offsets_hz)
    )
    found = heard(air * (gate(100_000, 400_000, LONG) | (not keyed)) + noise(count=LONG), 2.4e6)
    assert families(found) == ["FSK"] * 6
    assert [result.emission.offset_hz for result in found] == pytest.approx(offsets_hz, abs=600)


@pytest.mark.parametrize("centre", [0.06, -0.12])
def test_the_image_of_a_sound_card_whose_q_lags(heard, centre):
    air = at_snr(fsk(centre, 0.012, 80, smoothing=0.2), 30, 0.04) * gate(9000, 50_000) + noise()
    (result,) = heard(air.real + 1j * np.roll(air.imag, 1), 96e3)
    assert (result.family, result.emission.offset_hz) == (
        "FSK",
        pytest.approx(centre * 96e3, abs=500),
    )


@pytest.mark.parametrize("drift_hz", [-60, 180])
def test_a_carrier_under_doppler_shift_is_one_carrier(heard, drift_hz):
    seconds = np.arange(200_000) / 48e3
    air = 4 * np.exp(2j * np.pi * (-5e3 + drift_hz * seconds / 2) * seconds)
    assert families(heard(air + noise(count=len(air)), 48e3)) == ["CARRIER"]


@pytest.mark.parametrize("centre", [0.001, 0.11])
def test_a_slow_chirp_keeps_its_band_through_heavy_clipping(heard, centre):
    symbols, progress = np.divmod(np.arange(2 * LONG) / 65_536, 1)
    shifts = np.random.default_rng(0).random(16)[symbols.astype(int)]
    sweep = np.exp(2j * np.pi * np.cumsum(centre + ((progress + shifts) % 1 - 0.5) / 16))
    (result,) = heard(clipped(7 * sweep + 0.05 * noise(count=2 * LONG), 1), 2e6)
    assert (result.family, result.emission.bandwidth_hz) == (
        "CHIRP",
        pytest.approx(125e3, rel=0.15),
    )


@pytest.mark.parametrize("factor", [2, 3, 5])
@pytest.mark.parametrize(
    ("signal", "family"),
    [(fsk(0.16, 0.04, 25), "FSK"), (bits(100) * tone(-0.2), "OOK")],
    ids=["FSK", "OOK"],
)
def test_a_burst_keeps_its_family_when_it_is_resampled(heard, signal, family, factor):
    samples = resample_poly(6 * signal * gate(20_000, 45_000) + noise(), factor, 1)
    assert families(heard(samples, factor * RATE_HZ)) == [family]


def test_speech_with_pauses_is_no_carrier(heard):
    count = 8 * COUNT
    sound = voice(0, count, 0.012) * gate(2 * COUNT, 5 * COUNT, count)
    am, fm = (
        (1 + 0.3 * sound) * tone(0.2, count),
        np.exp(2j * np.pi * np.cumsum(0.006 * sound - 0.1)),
    )
    assert families(heard(8 * (am + fm) + noise(count=count))) == ["FM", "AM"]


def test_the_excerpt_of_a_burst_shows_its_data_and_not_its_opening_tone(heard):
    air = tone(-0.05) * gate(3000, 45_000) + fsk(0.05, 0.1, 30) * gate(45_000, 60_000)
    (result,) = heard(10 * air + noise())
    excerpt = from_cs8(result.emission.excerpt)
    turns = np.angle(excerpt[1:] * excerpt[:-1].conj())
    assert result.family == "FSK" and 0.35 < np.mean(turns > 0) < 0.65


def test_scattered_bursts_are_never_gathered_into_wide_boxes():
    rng, air = np.random.default_rng(0), noise(count=LONG)
    for seed in range(200):
        burst = fsk(rng.uniform(-0.42, 0.42), 0.001, 250, 12_000, seed, smoothing=0.2)
        air[rng.integers(LONG - 12_000) :][:12_000] += rng.uniform(0.5, 2) * burst
    widths_hz = np.array([emission.bandwidth_hz for emission in emissions(air, 2.4e6)])
    assert np.count_nonzero(widths_hz < 25e3) > 150 and widths_hz.max() < 100e3
