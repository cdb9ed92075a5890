import math

import numpy as np

from bandwatch.dsp.channel import channelise
from bandwatch.dsp.spectrogram import Box, spectrogram
from bandwatch.dsp.stft_kernel import transform


def test_a_signal_with_no_noise_beside_it_has_a_finite_snr():
    tone = np.exp(0.2j * np.pi * np.arange(4096)).astype(np.complex64)
    view = spectrogram(tone.view(np.float32), 1, transform)
    channel = channelise(view, Box(0, len(view.power), 0, view.bins), 0.0, 2.5)
    assert 1 < channel.snr < math.inf
