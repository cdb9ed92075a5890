"""What a network is fed: each transform maps complex frames (n, length) to float32 (n, 2, ...)."""

from collections.abc import Callable

import numpy as np

from bandwatch.arrays import Floats, Samples


def unit_power(frames: Samples) -> Samples:
    """Scale each frame to a mean power of 1. A silent frame stays silent."""
    parts = np.ascontiguousarray(frames).view(np.float32)
    # Summed in double precision: the squares of unscaled recordings can leave float32's range.
    rms = np.sqrt(np.einsum("...i,...i", parts, parts, dtype=np.float64) / frames.shape[-1])
    scaled: Floats = parts / np.where(rms > 1e-37, rms, 1).astype(np.float32)[..., None]
    return scaled.view(np.complex64)


def iq(frames: Samples) -> Floats:
    """I and Q at unit power: (n, 2, length)."""
    scaled = unit_power(frames)
    return np.stack([scaled.real, scaled.imag], axis=1)


def amplitude_phase(frames: Samples) -> Floats:
    """Amplitude of unit L2 norm, and phase in units of pi: (n, 2, length)."""
    scaled = unit_power(frames)
    amplitude = np.abs(scaled) / np.float32(np.sqrt(frames.shape[-1]))
    return np.stack([amplitude, np.angle(scaled) / np.float32(np.pi)], axis=1)


TRANSFORMS: dict[str, Callable[[Samples], Floats]] = {"iq": iq, "amplitude-phase": amplitude_phase}
