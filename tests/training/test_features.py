import numpy as np
import pytest
import scipy.signal
import torch

from bandwatch.dsp.transforms import TRANSFORMS, stft
from bandwatch.training import augmentation
from bandwatch.training.features import FEATURES, as_channels
from bandwatch.training.images import ConvolutionalTransform


def noise(count, length):
    return (np.random.default_rng(0).normal(size=(count, length, 2)) @ [1, 1j]).astype(np.complex64)


@pytest.mark.parametrize("length", [128, 130, 1024])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_training_sees_what_the_pipeline_sees(name, length):
    frames = noise(4, length) * np.float32([[1e-20], [1], [1e20], [0]]) + 0
    frames = frames[1:2].real if name == "psd" else frames
    served = TRANSFORMS[name](frames)
    assert served.dtype == np.float32
    trained = FEATURES[name](as_channels(frames[:, None]).flatten(0, 1))
    np.testing.assert_allclose(trained, served, atol=2e-5)


@pytest.mark.parametrize(("length", "window"), [(128, 32), (1024, 128)])
def test_the_stft_is_scipys(length, window):
    frames, side = noise(1, length), length // 4
    frames /= np.sqrt(np.mean(np.abs(frames) ** 2))
    reference = scipy.signal.ShortTimeFFT.from_window(
        "hann",
        1,
        window,
        window - 4,
        fft_mode="centered",
        mfft=side,
        scale_to="psd",
        phase_shift=None,
    ).stft(frames[0], p0=0, p1=side)
    real, imaginary = stft(frames)[0]
    np.testing.assert_allclose(real + 1j * imaginary, reference, atol=1e-5)


@pytest.mark.parametrize("length", [128, 1024])
def test_the_ct_is_the_papers_convolution_swap_and_pooling(length):
    transform, iq = ConvolutionalTransform(length), torch.randn(2, 2, length)
    swapped = transform.filters(iq[:, None]).swapaxes(1, 2)
    assert transform(iq).shape == (2, 2, length // 4, length // 4)
    assert torch.equal(transform(iq), torch.nn.functional.max_pool2d(swapped, (1, 4)))


def augmented(change):
    """Two hundred draws from one frame, and that frame, as complex rows."""
    torch.manual_seed(0)
    batch = as_channels(noise(1, 16).repeat(200, axis=0)[:, None])
    changed = change(batch)
    return [torch.complex(*values[:, 0].unbind(1)).numpy() for values in (changed, batch)]


def test_rotation_turns_a_whole_frame_by_any_phase():
    turns = np.divide(*augmented(augmentation.rotate))
    np.testing.assert_allclose(turns * turns[:, :1].conj(), 1, atol=1e-5)
    assert abs(turns.mean()) < 0.2


@pytest.mark.parametrize(
    ("change", "outcomes"),
    [
        (augmentation.conjugate, lambda frame: [frame.conj()]),
        (augmentation.reverse, lambda frame: [frame[::-1]]),
        (augmentation.roll, lambda frame: [np.roll(frame, shift) for shift in range(1, 16)]),
    ],
)
def test_half_the_examples_are_changed_as_named(change, outcomes):
    changed, (frame, *_) = augmented(change)
    assert set(map(tuple, changed)) == set(map(tuple, [frame, *outcomes(frame)]))
    assert 0.4 < (changed == frame).all(axis=1).mean() < 0.65
