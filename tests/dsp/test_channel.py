import numpy as np
import pytest

from bandwatch.dsp.baseband import basebands
from bandwatch.dsp.channel import channelise
from bandwatch.dsp.framing import most_modulated
from tests.dsp.signals import COUNT, bits, flat_band, fsk, gate, noise, tone
from tests.dsp.test_stft import column_of, view_of


def channel_of(air, low, high):
    view = view_of(air + noise())
    box = np.array([(0, COUNT, column_of(view, low), column_of(view, high))])
    return channelise(basebands(view, box), 0, np.ones(view.bins, "f4"), COUNT, 0, 2.5)


@pytest.mark.parametrize("snr_db", [8, 20, 50])
def test_each_slot_is_timed_though_the_box_is_loose(snr_db):
    slots = gate(5000, 15_000) | gate(25_000, 35_000) | gate(45_000, 55_000)
    channel = channel_of(flat_band(0.2, 0.1, snr_db) * slots, 0.13, 0.27)
    assert (channel.start, channel.stop) == pytest.approx((5000, 55_000), abs=250)
    assert np.diff(channel.on).sum() == pytest.approx(30_000, rel=0.05)


def test_the_band_is_that_of_the_whole_emission():
    sweep = np.exp(2j * np.pi * np.cumsum(np.linspace(0.05, 0.2, COUNT)))
    channel = channel_of(10 * sweep, 0.02, 0.22)
    assert (channel.offset, channel.bandwidth) == pytest.approx((0.125, 0.147), abs=0.002)


def test_shallow_am_is_sampled_widely_enough_to_show_its_sidebands():
    channel = channel_of(100 * (1 + flat_band(0, 0.02, 0).real) * tone(0.2), 0.18, 0.22)
    assert channel.bandwidth < 0.005 < 0.03 < channel.rate


@pytest.mark.parametrize("data", [fsk(0, 0.1, 8), bits(8) + 0j], ids=["FSK", "OOK"])
def test_the_most_modulated_stretch_is_the_data_and_not_the_louder_tone_around_it(data):
    samples = np.where(gate(30_000, 35_000), data, 1.5 * tone(-0.1)).astype(np.complex64)
    assert np.mean(np.abs(most_modulated(samples, 4096)) < 1.1) > 0.95
