"""What the receiver itself adds to a block: a DC offset, clipping at its rails, and spurs."""

import numpy as np
import scipy.fft

from bandwatch.arrays import Array, Samples
from bandwatch.detection.iq.floor import Floor
from bandwatch.dsp.spectra import order_statistic, power_of
from bandwatch.dsp.stft import HANN_NOISE_BINS, HANN_POWER, Box, Stft

SPUR, FLICKER = "spur", "DC flicker"
SPUR_LIMIT = 15_000.0  # a tone's energy in a block over the noise density: 17 dB in 1 kHz
_LINE_BINS = 12  # of the long spectrogram; what is wider is no line
_BARE = 0.7  # of a line's power, in the main lobe of its strongest tone
_RAIL = 0.98  # of full scale; the lowest code of 8 bits reads 0.992 or more
_POINTS = 64  # of a row or a block: enough for a share or a median, at little cost
_NEAR = 0.4  # of the offset: a short average this close to it is on, and this close to 0 is off
_TURNING = 5.0  # its size over its change between averages; that of noise is 0.7
_KEYED_OFF, _KEYED = 0.04, 0.85  # a keyed carrier is off this often, and on or off this often


def clipped_shares(samples: Samples, hop: int) -> Array:
    """The share of I and Q that lies on the converter's rails, around each `hop` samples."""
    rows = -(-len(samples) // hop) + 1
    stride = max(hop // _POINTS, 1) | 1
    levels = np.abs(samples.view(np.float32)[::stride])
    if levels.max() > 1 / _RAIL:  # floats at another scale, whose rails are not known
        return np.zeros(rows)
    places = (np.flatnonzero(levels >= _RAIL) * stride // 2 + hop // 2) // hop
    return np.bincount(places, minlength=rows) * (stride / 2 / hop)


def dc_offset(samples: Samples) -> np.complex64:
    """The median of short averages: unlike the mean, it ignores a burst that is tuned to 0 Hz."""
    length = max(len(samples) // (4 * _POINTS), _POINTS)
    stretches = samples[: len(samples) // length * length].reshape(-1, length)
    some = stretches[:: max(len(stretches) // _POINTS, 1)]
    window = np.hanning(length).astype(np.float32)
    means = some @ (window / window.sum()).astype(np.complex64)
    median = complex(*order_statistic(np.stack([means.real, means.imag]), 0.5))
    # An offset never switches off. What does is a keyed carrier, tuned exactly.
    is_off, is_on = (np.abs(means - level) < _NEAR * abs(median) for level in (0, median))
    if is_off.mean() > _KEYED_OFF and (is_off | is_on).mean() > _KEYED:
        # A burst that clips squashes the offset too, but it does not leave the stretch quieter.
        loudness = np.vecdot(some, some).real
        if loudness[is_off].mean() < order_statistic(loudness, 0.5):
            return np.complex64(0)
    # An offset stands still, where a carrier turns. And without it the power is steadier, where
    # without its own carrier that of FM is not.
    turns = is_on.mean() < 0.5 and np.median(np.abs(means)) > _TURNING * np.median(
        np.abs(np.diff(means))
    )
    if turns or power_of(some - np.complex64(median)).var() > 2 * power_of(some).var():
        return np.complex64(0)
    return np.complex64(median)


def own_line(stft: Stft, floor: Floor, box: Box, samples: Samples) -> str | None:
    """Why the box, with this baseband, is the receiver's own: a faint line that is always there,
    and either carries nothing or lies at 0 Hz."""
    _, _, low, high = box
    if high - low > _LINE_BINS:
        return None
    noise = float(floor.plateau[low:high].mean())
    is_steady = floor.steady[low:high].max() > 2 * noise
    power = float(power_of(samples).mean()) - noise * (high - low + HANN_NOISE_BINS) / stft.bins
    if not is_steady or power * stft.sample_count > SPUR_LIMIT * noise:
        return None
    peak = low + int(floor.steady[low:high].argmax())
    if abs(stft.frequency(peak)) * stft.bins < HANN_NOISE_BINS:
        return FLICKER
    spectrum = power_of(scipy.fft.fft(samples * np.hanning(len(samples)), norm="forward"))
    tone = spectrum.take(spectrum.argmax() + np.arange(-2, 3), mode="wrap").sum() / HANN_POWER
    return SPUR if tone > _BARE * power else None
