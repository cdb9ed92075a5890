"""`dsp.transforms` again, in PyTorch, so that they can follow augmentation on the GPU.

Every export checks the two against each other.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bandwatch.arrays import Array
from bandwatch.dsp.transforms import stft_geometry, unit_power


def as_channels(frames: Array) -> Tensor:
    """Frames (n, k, length) as float32 (n, k, channels, length): unit-power I and Q, or a PSD."""
    if not np.iscomplexobj(frames):
        return torch.tensor(frames, dtype=torch.float32).unsqueeze(2)
    return torch.view_as_real(torch.from_numpy(unit_power(frames))).transpose(2, 3).contiguous()


def amplitude_phase(iq: Tensor) -> Tensor:
    i, q = iq.unbind(1)
    amplitude = ((i * i + q * q) / iq.shape[2]).sqrt()
    return torch.stack([amplitude, torch.atan2(q, i) / math.pi], dim=1)


def stft(iq: Tensor) -> Tensor:
    window, hop, side = stft_geometry(iq.shape[2])
    padded = torch.nn.functional.pad(iq, (window // 2, window // 2))
    pieces = padded.unfold(2, window, hop)[:, :, :side]
    taper = torch.hann_window(window, device=iq.device) / math.sqrt(3 * window / 8)
    spectra = torch.fft.fft(torch.complex(*(pieces * taper).unbind(1)), side)
    return torch.view_as_real(spectra).roll(side // 2, 2).permute(0, 3, 2, 1)


FEATURES: dict[str, Callable[[Tensor], Tensor]] = {
    "iq": lambda iq: iq,
    "amplitude-phase": amplitude_phase,
    "stft": stft,
    "psd": lambda spectra: spectra,
}
