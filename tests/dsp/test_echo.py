import numpy as np
import pytest

from bandwatch.dsp.echo import SIGNIFICANT, find_echo
from tests.dsp.signals import COUNT, noise, tone


def echo_of(samples):
    return find_echo(samples.astype(np.complex64))


def test_a_cyclic_prefix_echoes_once_by_its_share_of_the_power_and_in_rhythm():
    bodies = noise(1).reshape(-1, 128)
    echo = echo_of(np.c_[bodies[:, -16:], bodies].ravel()[:COUNT] + noise(2))
    assert echo.strength == pytest.approx(16 / 144 / 2, abs=0.01)
    assert echo.significance > SIGNIFICANT
    assert echo.again < 0.3
    assert echo.rhythm > 8


def test_a_buzz_echoes_again():
    assert echo_of(np.resize(noise(1)[:200], COUNT) / 3 + noise(2)).again > 0.7


def test_noise_and_tones_have_no_echo():
    assert echo_of(noise() + tone(0.1)).significance < SIGNIFICANT
