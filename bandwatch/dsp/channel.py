"""From a box in the spectrogram to that emission's own samples, centred and at a set rate."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.echo import Echo, find_echo
from bandwatch.dsp.fourier import even_fast_length, fft, ifft
from bandwatch.dsp.spectra import occupied_band, power_of
from bandwatch.dsp.spectrogram import HANN_POWER, Box, Spectrogram
from bandwatch.dsp.stft_kernel import FRAMES_PER_ROW

MAX_CHANNEL_SAMPLES = 2**15
_NARROW_CHANNEL_SAMPLES = 3584  # a block can hold many narrow ones, but few that are wide
_ECHO_SAMPLES = 2**17
_MIN_BANDWIDTH_BINS = 0.5
_CLEAR_OF_NOISE = 1.3
_LEAST_NOISE = 1e-30  # beside a synthetic signal there may be none at all


@dataclass(frozen=True)
class Channel:
    """One emission. Times are in samples of its block, frequencies in cycles a sample."""

    samples: Samples  # its strongest stretch, if all of it would be too many
    rate: float
    start: int
    stop: int
    offset: float
    bandwidth: float
    power: float
    snr: float
    fills_block: bool
    echo: Echo


def synthesise(view: Spectrogram, frames: slice, low: int, gains: Floats, size: int) -> Samples:
    """Filter with `gains` from column `low` up, and decimate to `size` samples a frame.

    The result runs from the centre of the first frame to that of the last. Column
    `low + len(gains) // 2` lands on half the new rate, so the result's FFT is in rising order.
    """
    columns = view.columns(frames, low, len(gains))
    margin = size // 2 - len(gains) // 2
    sign = (-1) ** (size // 2)  # that of half the rate at a frame's centre
    weights = gains * np.complex64(sign * size * math.sqrt(HANN_POWER))
    spectra = np.zeros((len(columns), size), np.complex64)
    np.multiply(columns, weights, out=spectra[:, margin : margin + len(gains)])
    pieces = ifft(spectra, out=spectra)
    if (view.first_bin + low - margin) % 2:  # an odd bin turns half a cycle every hop
        pieces[1::2] *= -1
    return np.asarray(pieces[:-1, size // 2 :] + pieces[1:, : size // 2]).ravel()


def pass_band(view: Spectrogram, box: Box) -> tuple[int, Floats]:
    """The first column, and the gains, of a filter that passes `box` and falls away beside it."""
    edge = min(max(box.width // 8, 3), (view.bins - box.width) // 2)
    return box.low - edge, _gains(box.width, edge)


@lru_cache(maxsize=256)
def _gains(width: int, edge: int) -> Floats:
    gains = np.ones(width + 2 * edge, np.float32)
    ramp = np.sin(np.pi / 2 * np.arange(1, edge + 1) / (edge + 1)) ** 2
    gains[:edge] = gains[::-1][:edge] = ramp
    gains.flags.writeable = False
    return gains


def loudest_frames(course: Floats, box: Box, size: int, samples: int) -> slice:
    """As many of the box's frames as make `samples` at `size` a frame, given its rows' power."""
    rows = min(max(2 * samples // (size * FRAMES_PER_ROW), 1), box.length)
    totals = np.correlate(course, np.ones(rows, np.float32))
    # Among stretches that are about as loud, take the last: transmitters open with plain tones.
    start = box.start + int((totals >= 0.9 * totals.max()).nonzero()[0][-1])
    return slice(start * FRAMES_PER_ROW, (start + rows) * FRAMES_PER_ROW + 1)


def channelise(view: Spectrogram, box: Box, noise: float, samples_per_bandwidth: float) -> Channel:
    """Measure the emission in `box` finely, and resample it. `noise` is the power in one cell."""
    noise = max(noise, _LEAST_NOISE)
    low, gains = pass_band(view, box)
    size = even_fast_length(len(gains))
    most = MAX_CHANNEL_SAMPLES if box.width > view.bins / 5 else _NARROW_CHANNEL_SAMPLES
    course = view.course(box)
    coarse = synthesise(view, loudest_frames(course, box, size, most), low, gains, size)
    length = even_fast_length(len(coarse))
    spectrum = fft(coarse, length)
    fine_per_bin = length / size
    periodogram = power_of(spectrum)
    response = np.zeros(size, np.float32)
    response[size // 2 - len(gains) // 2 :][: len(gains)] = gains**2
    response *= np.float32(noise * len(coarse) / length / fine_per_bin)
    nearest_bins = np.arange(0.5, size + 0.5, size / length, dtype=np.float32)[:length].astype(
        np.intp
    )
    first, last = _band_above(periodogram, response.take(nearest_bins, mode="clip"))
    middle = (first + last) // 2
    fine_width = max(last - first, _MIN_BANDWIDTH_BINS * fine_per_bin)
    samples = _resampled(
        spectrum, middle, even_fast_length(round(samples_per_bandwidth * fine_width))
    )
    rate = len(samples) / fine_per_bin / view.bins
    samples = samples[: max(len(samples) * len(coarse) // length, 2)]

    if (
        box.width > view.bins / 2
    ):  # a cell that is barely heard shows its prefix only in the long run
        frames = loudest_frames(course, box, size, _ECHO_SAMPLES)
        echo = find_echo(synthesise(view, frames, low, gains, size))
    else:
        echo = find_echo(coarse, periodogram)
    start, stop = _extent(view, box, noise)
    energy = float(course.sum())
    energy = max(energy - noise * box.area, 0.01 * energy)
    power = energy * FRAMES_PER_ROW * view.hop / (stop - start)
    width_bins = fine_width / fine_per_bin
    offset = view.frequency(low + (middle - length // 2) / fine_per_bin + len(gains) // 2)
    # The circle of frequencies has no middle for a signal that goes nearly all the way round.
    fills_band = width_bins > (0.95 if abs(offset) < 0.25 else 0.8) * view.bins
    return Channel(
        _trimmed(samples, noise * min(rate * view.bins, len(gains)))[-2 * most :],
        rate,
        start,
        stop,
        0.0 if fills_band else offset,
        width_bins / view.bins,
        power,
        power / (noise * width_bins),
        start == 0 and stop == view.sample_count,
        echo,
    )


def _band_above(power: Array, noise: Array) -> tuple[int, int]:
    """The occupied band of the stretch that most exceeds the noise; of everything, if none does."""
    gain = np.concatenate([[0], (power - _CLEAR_OF_NOISE * noise).cumsum(dtype=np.float64)])
    high = int((gain - np.minimum.accumulate(gain)).argmax())
    low = int(gain[: high + 1].argmin())
    if gain[high] - gain[low] < 0.3 * noise.sum():
        return occupied_band(power)
    first, last = occupied_band(power[low:high] - noise[low:high])
    return low + first, low + last


def _resampled(spectrum: Samples, middle: int, count: int) -> Samples:
    """`count` samples from the bins of a centred spectrum that lie around `middle`."""
    above, below = spectrum[middle:][: count // 2], spectrum[:middle][-count // 2 :]
    window = np.zeros(count, np.complex64)
    window[: len(above)], window[count - len(below) :] = above, below
    window *= count
    return ifft(window, out=window)


def _trimmed(samples: Samples, noise_power: float) -> Samples:
    """Drop the silence that the coarse box leaves before and after a burst."""
    power = power_of(samples)
    power -= min(noise_power, 0.5 * float(power.sum()) / len(power))
    first, last = occupied_band(power, 0.998)
    return samples[first : max(last, first + 2)] if len(samples) - first >= 2 else samples


def _extent(view: Spectrogram, box: Box, noise: float) -> tuple[int, int]:
    """The emission's first and last sample, to within a hop. Only the box's ends are searched."""
    reach = min(3, box.length) * FRAMES_PER_ROW

    def loud_frames(first: int) -> Array:
        parts = view.columns(slice(first, first + reach), box.low, box.width).view(np.float32)
        excess = np.vecdot(parts, parts) - noise * box.width
        most = float(excess.max())
        return first + np.flatnonzero(excess >= min(most / 4, most))

    first = int(loud_frames(box.start * FRAMES_PER_ROW)[0])
    last = int(loud_frames(box.stop * FRAMES_PER_ROW - reach)[-1])
    # The block's ends are faded, so what comes close to them reaches them.
    start = 0 if first <= 2 else int((first - 0.5) * view.hop)
    stop = int((max(last, first) + 0.5) * view.hop)
    stop = view.sample_count if stop >= view.sample_count - 3 * view.hop else stop
    return min(start, stop - 1), stop
