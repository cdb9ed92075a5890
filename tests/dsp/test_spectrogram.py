import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.blocks import FORMATS
from bandwatch.dsp.floor import estimate_floor
from bandwatch.dsp.kernels import COMPILED, PLAIN
from bandwatch.dsp.spectrogram import HANN_POWER, _dc_offset, spectrogram
from bandwatch.dsp.stft_kernel import FRAMES_PER_ROW, transform

COUNT_FOR_BINS = {128: 36_864, 256: 70_001, 512: 131_072, 1024: 300_000, 2048: 589_824}
either_way = pytest.mark.parametrize("kernels", [COMPILED, PLAIN], ids=["compiled", "plain"])


def stored_noise(count, form):
    values = np.random.default_rng(count).uniform(-0.6, 0.9, 2 * count)
    return (values * form.full_scale + form.zero).astype(form.dtype)


def assert_matches_scipy(count, form, kernels):
    components = stored_noise(count, form)
    view = spectrogram(components, form.full_scale, kernels.transform)
    samples = components.astype(float).view(complex) - _dc_offset(components, view.bins)
    window = scipy.signal.get_window("hann", view.bins)
    samples[: view.hop] *= window[: view.hop]
    samples[::-1][: view.hop] *= window[: view.hop]
    stft = scipy.signal.ShortTimeFFT(window, view.hop, 1, fft_mode="centered", phase_shift=None)
    padded = np.pad(samples, (0, FRAMES_PER_ROW * view.bins))
    expected = stft.stft(padded, p0=0, p1=len(view.frames)).T
    expected /= view.bins * form.full_scale * np.sqrt(HANN_POWER)
    np.testing.assert_allclose(view.frames, expected, rtol=0, atol=1e-6 * abs(expected).max())
    power = (abs(expected) ** 2).reshape(-1, FRAMES_PER_ROW, view.bins).mean(axis=1)
    np.testing.assert_allclose(view.power, power[:, view.place(np.arange(view.bins))], atol=1e-7)
    return view


@either_way
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("bins", COUNT_FOR_BINS)
def test_each_size_and_format_matches_scipy(bins, form, kernels):
    assert assert_matches_scipy(COUNT_FOR_BINS[bins], FORMATS[form], kernels).bins == bins


@either_way
@given(count=st.integers(256, 1500))
def test_a_block_may_end_anywhere_in_a_row(kernels, count):
    assert_matches_scipy(count, FORMATS["cu8"], kernels)


def test_samples_need_not_be_aligned_or_adjacent():
    components = stored_noise(5000, FORMATS["cf32"])
    expected = spectrogram(components, 1, transform).frames
    unaligned = np.frombuffer(b"\0" + components.tobytes(), np.float32, offset=1)
    for same in unaligned, components.repeat(2)[::2]:
        np.testing.assert_array_equal(spectrogram(same, 1, transform).frames, expected)


def test_a_type_that_no_block_has_is_refused():
    with pytest.raises(TypeError, match="float64"):
        spectrogram(np.ones(1000), 1, transform)


@either_way
@pytest.mark.parametrize("count", [256, 600, *COUNT_FOR_BINS.values()])
def test_contrast_is_the_mean_of_nine_cells(count, kernels):
    components = stored_noise(count, FORMATS["cf32"]) * np.linspace(1, 4, 2 * count, dtype="f4")
    view = spectrogram(components, 1, transform)
    floor = estimate_floor(view)
    ratio = view.power / np.outer(floor.rise, floor.spectrum + floor.lines)
    expected = scipy.ndimage.uniform_filter(ratio.astype(float), 3, mode="constant")
    np.testing.assert_allclose(kernels.contrast(view.power, floor), expected, rtol=1e-5)
