import numpy as np
import pytest
from scipy.signal import ShortTimeFFT, get_window

from bandwatch.dsp.baseband import basebands
from bandwatch.dsp.stft import Box, stft
from tests.dsp.signals import COUNT, flat_band, gate, noise, tone


def view_of(samples):
    return stft(samples.astype(np.complex64))


def column_of(view, frequency):
    return round(frequency * view.bins - view.first_bin) % view.bins


def test_the_long_frames_are_scipys():
    samples = noise()
    view = view_of(samples)
    window = get_window("hann", view.bins)
    theirs = ShortTimeFFT(window, view.bins // 2, 1, fft_mode="twosided", phase_shift=None)
    expected = theirs.stft(samples).T[: len(view.frames)] / np.linalg.norm(window)
    assert np.abs(view.frames - expected).max() < 1e-4


@pytest.mark.parametrize("count", [256, 5000, COUNT, 589_824])
def test_noise_reads_its_power_in_both_spectrograms(count):
    view = view_of(2 * noise(count=count))
    for cells in view.long, view.short:
        assert cells.power.mean() == pytest.approx(4, rel=4 / np.sqrt(count))


def test_a_burst_lies_in_the_same_box_of_both_spectrograms():
    view = view_of(tone(0.123) * gate(20_000, 24_000))
    column = column_of(view, 0.123)
    box = Box(20_000, 24_000, column - 16, column + 16)
    for cells in view.long, view.short:
        assert cells.power[cells.rows(box), cells.columns(box)].sum() > 0.98 * cells.power.sum()


def test_the_blocks_own_ends_do_not_click():
    power = view_of(1000 * tone(0.1) + noise()).long.power
    assert np.median(power, axis=1).max() < 1


def test_the_band_is_opened_away_from_a_signal_on_its_edge():
    spectrum = view_of(flat_band(0.5, 0.1, 30) + noise()).long.power.mean(axis=0)
    assert np.ptp(np.flatnonzero(spectrum > 100)) < 0.11 * len(spectrum)


@pytest.mark.parametrize(("centre", "width"), [(0.2, 0.003), (-0.31, 0.05), (0, 0.7)])
def test_a_baseband_is_the_signal_mixed_down_and_decimated(centre, width):
    signal = flat_band(centre, width, 0)
    view = view_of(signal + 10 * tone(0.45))
    low, high = (column_of(view, centre + side * width / 2) + 4 * side for side in (-1, 1))
    boxes = np.array([(0, COUNT, 10, 20), (10_000, 50_000, low, high)])
    found = basebands(view, boxes)
    times = np.arange(found.firsts[1], found.lasts[1]) * found.steps[1]
    expected = signal[times] * np.exp(-2j * np.pi * found.centres[1] * times)
    assert np.linalg.norm(found[1] - expected) < 0.02 * np.linalg.norm(expected)


def test_a_notch_takes_a_narrow_signal_out_of_a_wide_box():
    view = view_of(30 * tone(0.1) + noise())
    column = column_of(view, 0.1)
    notch = np.array([(0, 0, COUNT, column - 12, column + 12)])
    found = basebands(view, np.array([(2000, 60_000, 0, view.bins)]), notch)
    assert np.mean(np.abs(found[0]) ** 2) == pytest.approx(1, abs=0.06)
