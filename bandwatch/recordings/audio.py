"""Tell two channels of sound from I and Q."""

import numpy as np

from bandwatch.arrays import Array

_MIN_SEGMENTS = 16
_SEGMENT_SAMPLES = 4096


def sounds_like_audio(pairs: Array, is_in_sound_file: bool) -> bool:
    """Whether `pairs` (n, 2) is sound, whose spectrum at -f is tied to that at +f.

    So is that of BPSK, AM or FSK tuned exactly to zero. But sound has nothing at 0 Hz, where
    the first two are strongest, and its envelope varies, which that of FSK does not.
    """
    length = min(_SEGMENT_SAMPLES, len(pairs) // _MIN_SEGMENTS)
    values = pairs[: len(pairs) // length * length].astype(np.float64)
    if pairs.dtype.kind == "u":
        values -= np.iinfo(pairs.dtype).max / 2
    if not np.isfinite(values).all():
        return False
    segments = values.reshape(-1, 2 * length).view(np.complex128)
    spectra = np.fft.fft(segments * np.hanning(length))
    power = (np.abs(spectra) ** 2).mean(axis=0)
    tied = np.abs((spectra * spectra[:, -np.arange(length)]).mean(axis=0))
    envelope = np.abs(segments[np.abs(segments) > np.abs(segments).max() / 10])
    # A receiver would add noise of its own to each channel. So this is one sound, panned, or else
    # a synthetic signal, which is seldom saved as sound.
    if is_in_sound_file and tied.sum() > 0.99999 * power.sum() and power[0] < 0.1 * power.sum():
        return True
    return bool(
        tied.sum() > 0.6 * power.sum()
        and power[0] < 0.05 * power.max()
        and envelope.std() > 0.2 * envelope.mean()
    )
