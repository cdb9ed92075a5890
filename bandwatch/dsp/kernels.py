"""The front end's two busiest loops: compiled, or as plain NumPy for those who seldom run them.

Compiling loads LLVM, which is 65 MB. Their results differ only by rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.contrast import contrast
from bandwatch.dsp.floor import Floor
from bandwatch.dsp.fourier import fft
from bandwatch.dsp.spectra import power_of
from bandwatch.dsp.stft_kernel import FRAMES_PER_ROW, Transform, transform


class Kernels(NamedTuple):
    transform: Transform
    contrast: Callable[[Floats, Floor], Floats]


def _plain_transform(
    components: Array, offset: np.complex64, windows: Floats, frames: Samples, power: Floats
) -> None:
    bins = power.shape[1]
    places = np.add.outer(bins * np.arange(FRAMES_PER_ROW), np.arange(2 * bins))
    for row, spectra in enumerate(frames):
        values = components[row * FRAMES_PER_ROW * bins :][places].astype(np.float32)
        fft((values.view(np.complex64) - offset) * (bins * windows[:, ::2]), out=spectra)
        power[row] = power_of(spectra).mean(axis=0)


def _plain_contrast(power: Floats, floor: Floor) -> Floats:
    ratios = np.pad(power / np.outer(9 * floor.rise, floor.spectrum + floor.lines), 1)
    across = ratios[:, :-2] + ratios[:, 1:-1] + ratios[:, 2:]
    return np.asarray(across[:-2] + across[1:-1] + across[2:], np.float32)


COMPILED = Kernels(transform, contrast)
PLAIN = Kernels(_plain_transform, _plain_contrast)
