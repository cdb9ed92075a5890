import numpy as np
import pytest
from scipy import signal

from bandwatch.sweeps.simulation import transmitters
from bandwatch.sweeps.simulation.examples import LABELS, label_bands, simulate_sweep_examples
from bandwatch.sweeps.simulation.receiver import OVERSAMPLING, Receiver
from bandwatch.sweeps.simulation.scenes import Truth


def test_the_gsm_shape_is_that_of_modulated_gmsk():
    rng, samples_per_symbol = np.random.default_rng(0), 8
    pulse = signal.windows.gaussian(33, np.sqrt(np.log(2)) / (2 * np.pi * 0.3) * samples_per_symbol)
    bits = np.repeat(rng.choice([-1, 1], 40_000), samples_per_symbol)
    phase = np.cumsum(np.convolve(bits, pulse / pulse.sum())) * np.pi / 2 / samples_per_symbol
    rate_hz = transmitters.GSM_SYMBOL_HZ * samples_per_symbol
    offsets_hz, power = signal.welch(
        np.exp(1j * phase), rate_hz, nperseg=256, detrend=False, return_onesided=False
    )
    near = (offsets_hz > -160e3) & (offsets_hz < 0)
    shape = np.mean([transmitters.gsm(rng).shape(offsets_hz[near]) for _ in range(20)], axis=0)
    np.testing.assert_allclose(
        10 * np.log10(shape), 10 * np.log10(power[near] / power[0]), atol=2.5
    )


@pytest.mark.parametrize(("window", "taper"), [("none", "boxcar"), ("hann", "hann")])
def test_a_tone_leaks_as_it_does_through_an_fft(window, taper):
    receiver = Receiver(0, 1, 256, 1, 1, window, 1, 0, 0, 0, True)
    air = np.zeros((1, OVERSAMPLING * 256))
    air[0, 403] = 1
    tone = np.exp(2j * np.pi * receiver.air_hz()[403] * np.arange(256) / 256)
    expected = abs(np.fft.fft(tone * signal.get_window(taper, 256)))[95:107] ** 2
    leaked = receiver.blur(air)[0, 95:107]
    np.testing.assert_allclose(leaked / leaked.max(), expected / expected.max(), rtol=0.02)


def test_only_a_whole_emission_has_its_label():
    truths = [Truth("DVB", mhz * 1e6, 7.61e6, 20, True) for mhz in (474, 482)]
    low_hz, high_hz = np.array([[470.2, 470.2, 470.2], [477.8, 474, 485.8]]) * 1e6
    labels = label_bands(low_hz, high_hz, 1e5, truths)
    assert [LABELS[index] for index in labels] == ["DVB", "unknown", "unknown"]


def test_examples_are_finite_repeatable_and_of_every_class():
    examples = simulate_sweep_examples(2000, seed=3)
    assert np.isfinite(examples.cells).all() and np.isfinite(examples.measures).all()
    assert set(examples.labels) == set(range(len(LABELS)))
    np.testing.assert_array_equal(simulate_sweep_examples(100, seed=3).cells, examples.cells[:100])
