"""Nothing vanishes: what is not reported is marked or counted."""

from collections import Counter

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.analysis import analyse
from bandwatch.blocks import IqBlock, Stream
from bandwatch.detection.iq import detector
from bandwatch.emissions import emission_id
from bandwatch.results import UNKNOWN, Tally
from tests.dsp.signals import COUNT, RATE_HZ, clipped, emissions, flat_band, fsk, gate, noise, tone

SOURCE = 30 * fsk(0.0713, 0.002, 100, smoothing=0.3)


@pytest.mark.parametrize(
    ("air", "reason", "offset"),
    [
        (SOURCE + 0.03 * SOURCE.conj() + noise(), "IQ image", -0.0713),
        (clipped(SOURCE + noise(), 20), "clipping product", -3 * 0.0713),
        (SOURCE + 0.25 * tone(0.3) + noise(), "spur", 0.3),
        (SOURCE + flat_band(0.07, 0.15, 10) + noise(), "raised noise floor", 0.07),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_artefact_is_hidden_counted_and_shown_on_request(air, reason, offset):
    tally = Tally()
    shown, explained = emissions(air, tally=tally), emissions(air, explain=True)
    artefacts = explained[len(shown) :]
    assert explained[: len(shown)] == shown and not any(one.artefact for one in shown)
    strong = [one.offset_hz / RATE_HZ for one in shown if one.snr_db > 15]
    assert strong == [pytest.approx(0.0713, abs=0.002)]
    assert Counter(artefact.artefact for artefact in artefacts) == tally.artefacts
    offsets = [one.offset_hz / RATE_HZ for one in artefacts if one.artefact == reason]
    assert pytest.approx(offset, abs=0.01) in offsets


def test_an_artefact_gets_no_name():
    data = (SOURCE + 0.03 * SOURCE.conj() + noise()).astype(np.complex64).tobytes()
    block = IqBlock(Stream("t", "", "cf32", RATE_HZ), 0, data, 0, len(data) // 8)
    signal, *artefacts = analyse(block, load_model(), explain=True)
    assert signal.family == "FSK" and {artefact.label for artefact in artefacts} == {UNKNOWN}


def test_a_block_carries_512_emissions_and_counts_the_weakest_beyond():
    count, channels, rng = 2**19, 560, np.random.default_rng(0)
    spectrum, width = np.fft.fft(noise(count=count)), 300
    levels_db = np.where(np.arange(channels) % 14 == 0, 15, 25)
    for place, level_db in enumerate(levels_db):
        symbols = np.exp(0.5j * np.pi * rng.integers(4, size=width))
        own = slice(20_000 + 850 * place, 20_000 + 850 * place + width)
        spectrum[own] += np.fft.fft(symbols) * np.sqrt(10 ** (level_db / 10) * count / width)
    tally = Tally()
    found = emissions(np.fft.ifft(spectrum), 2.4e6, tally=tally)
    assert len(found) == 512
    assert tally.overflow == pytest.approx(channels - 512, abs=3)
    assert min(emission.snr_db for emission in found) > 20


def test_a_train_of_slots_is_on_for_its_share_of_the_time():
    slots = sum(gate(start, start + 3000) for start in range(5000, 60_000, 6000))
    found = emissions(10 * fsk(0.1, 0.01, 25) * slots + noise())
    on_s = sum(emission.duration_s * emission.occupancy for emission in found)
    assert on_s * RATE_HZ == pytest.approx(30_000, rel=0.05)


def test_a_step_in_gain_is_counted_and_a_burst_that_fills_the_band_is_reported():
    tally = Tally()
    assert not emissions(noise() * (1 + 3 * gate(40_000, COUNT)), tally=tally)
    assert tally.artefacts == {"gain step": 1}
    (burst,) = emissions(noise() + 10 * noise(1) * gate(20_000, 30_000))
    assert burst.duration_s * RATE_HZ == pytest.approx(10_000, abs=200)


def test_components_beyond_their_cap_are_overflow(monkeypatch):
    monkeypatch.setattr(detector, "MAX_COMPONENTS", 3)
    tally, levels = Tally(), {0.05: 3, 0.11: 9, 0.18: 2, 0.26: 7, 0.37: 5}
    found = emissions(sum(a * tone(at) for at, a in levels.items()) + noise(), tally=tally)
    assert sorted(one.offset_hz / RATE_HZ for one in found) == pytest.approx(
        [0.11, 0.26, 0.37], 0.01
    )
    assert tally.overflow == 2


def test_an_id_of_the_first_front_end_is_never_given_to_another_signal():
    assert emissions(SOURCE + noise())[0].id != emission_id("t", "", 0, 0)
