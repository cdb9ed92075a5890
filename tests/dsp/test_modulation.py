import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.dsp.modulation import FEATURE_COUNT, modulation_features
from tests.dsp.signals import flat_band, fsk, noise


def features(samples):
    return modulation_features(samples.astype(np.complex64))


@given(st.integers(2, 6000), st.sampled_from([0, 1]), st.sampled_from([0, 1]))
@pytest.mark.filterwarnings("error")
def test_any_samples_give_finite_features(count, level, noise_level):
    found = features(level + noise_level * noise(count=count))
    assert found.shape == (FEATURE_COUNT,) and np.isfinite(found).all()


@pytest.mark.parametrize("change", [np.conj, lambda x: x * np.exp(2j)], ids=["mirror", "phase"])
def test_they_are_the_same_in_a_mirror_and_at_any_phase(change):
    samples = fsk(0.01, 0.1, 7, 4096) + 0.1 * noise(count=4096)
    assert np.mean(np.abs(features(change(samples)) - features(samples))) < 0.02


def test_the_sidebands_of_am_and_of_narrow_fm_have_opposite_signs():
    sound = flat_band(0, 0.2, 0, count=4096).real
    assert features(1 + sound)[-2] > 0.95
    assert features(np.exp(1j * sound))[-2] < -0.9
