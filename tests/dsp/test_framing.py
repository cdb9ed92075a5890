import numpy as np
import pytest

from bandwatch.dsp.framing import Framing, cut_frames
from tests.dsp.signals import bits, fsk, gate, noise, tone


def test_a_time_lapse_shows_keying_that_is_too_slow_for_a_frame():
    keying = bits(360, count=128 * 36)
    samples = (keying * tone(0.1, len(keying))).astype(np.complex64)
    (frame,) = cut_frames(samples, Framing(scales=((36, 1),)))
    assert np.abs(frame) / np.abs(frame).max() == pytest.approx(keying[::36], abs=1e-4)


def test_a_time_lapse_keeps_each_tones_frequency():
    samples = fsk(0, 0.2, 360, count=128 * 36).astype(np.complex64)
    (frame,) = cut_frames(samples, Framing(scales=((36, 1),)))
    turns = np.angle(frame[1:] * frame[:-1].conj()) / (2 * np.pi)
    assert turns == pytest.approx(0.4 * bits(360, count=128 * 36)[36::36] - 0.2, abs=0.015)


def test_frames_go_where_the_signal_is():
    samples = (tone(0.1) * gate(40000, 44000) + 0.01 * noise()).astype(np.complex64)
    frames = cut_frames(samples, Framing(scales=((1, 8),)))
    assert np.abs(frames).min() > 0.5 * np.abs(frames).max()


def test_a_short_emission_is_padded_to_the_same_shape():
    frames = cut_frames(tone(0.1, 50).astype(np.complex64), Framing())
    assert frames.shape == (Framing().frame_count, 128)
    assert np.count_nonzero(frames[0]) == 50
