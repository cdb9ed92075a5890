"""What a network is fed: each transform maps frames (n, length) to float32 (n, channels, ...)."""

from collections.abc import Callable

import numpy as np

from bandwatch.arrays import Array, Floats, Samples

SAMPLES_PER_PIXEL = 4  # along the side of an STFT or CT image
MAX_STFT_WINDOW = 128
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_LEAST_ENERGY = 1e-25  # above it, squares too small for float32 count for nothing


@np.errstate(over="ignore")
def _rms(parts: Floats) -> Floats:
    """From I and Q, in any order, (..., 2 * length) to (..., 1). That of silence is taken as 1."""
    energy = np.vecdot(parts, parts)[..., None]
    rms: Floats = np.sqrt(energy / (parts.shape[-1] // 2))
    if not (is_ordinary := (energy > _LEAST_ENERGY) & (energy < np.inf)).all():
        # Slower, but the squares of unscaled recordings can leave float32's range.
        wide = np.sqrt(2 * np.square(parts, dtype=np.float64).mean(axis=-1, keepdims=True))
        wide = np.where(wide > 1e-37, np.minimum(wide, _LARGEST_FLOAT32), 1)
        np.copyto(rms, wide, where=~is_ordinary)
    return rms


def unit_power(frames: Samples) -> Samples:
    """Scale each frame to a mean power of 1. A silent frame stays silent."""
    parts = np.ascontiguousarray(frames).view(np.float32)
    scaled: Floats = parts / _rms(parts)
    return scaled.view(np.complex64)


def iq(frames: Samples) -> Floats:
    """I and Q at unit power: (n, 2, length)."""
    parts = np.ascontiguousarray(frames, np.complex64).view(np.float32)
    apart = parts.reshape(*frames.shape, 2).transpose(0, 2, 1)
    features: Floats = np.multiply(apart, (1 / _rms(parts))[:, None], order="C")
    return features


def amplitude_phase(frames: Samples) -> Floats:
    """Amplitude of unit L2 norm, and phase in units of pi: (n, 2, length)."""
    from bandwatch.dsp.polar import polar  # only the models that need it wait for Numba to load

    count, length = frames.shape
    features = np.empty((count, 2, length), np.float32)
    # A writeable copy, or Numba would compile for both kinds of array.
    polar(np.array(frames, np.complex64, order="C").view(np.float32), features)
    return features


def stft_geometry(length: int) -> tuple[int, int, int]:
    """The window, the hop and the side of the square image, which is the size of the CT's."""
    side = length // SAMPLES_PER_PIXEL
    return min(side, MAX_STFT_WINDOW), SAMPLES_PER_PIXEL, side


def stft(frames: Samples) -> Floats:
    """Real and imaginary parts at unit mean power: (n, 2, rising frequency, time).

    Hann windows are centred on each hop, over zeros at the ends, and padded to the image's side.
    """
    window, hop, side = stft_geometry(frames.shape[-1])
    padded = np.pad(unit_power(frames), ((0, 0), (window // 2, window // 2)))
    pieces = np.lib.stride_tricks.sliding_window_view(padded, window, axis=1)[:, ::hop][:, :side]
    taper = (np.hanning(window + 1)[:-1] / np.sqrt(3 * window / 8)).astype(np.float32)
    spectra = np.fft.fftshift(np.fft.fft(pieces * taper, side), axes=2).transpose(0, 2, 1)
    return np.stack([spectra.real, spectra.imag], axis=1)


def psd(spectra: Floats) -> Floats:
    """Real spectra (n, length), already scaled, as one channel: (n, 1, length)."""
    return np.ascontiguousarray(spectra[:, None], np.float32)


TRANSFORMS: dict[str, Callable[[Array], Floats]] = {
    "iq": iq,
    "amplitude-phase": amplitude_phase,
    "stft": stft,
    "psd": psd,
}
