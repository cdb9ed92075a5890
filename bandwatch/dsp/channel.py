"""From a box's baseband to one emission: when it is on, its band and power, and its own samples."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy import ndimage

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.baseband import Basebands
from bandwatch.dsp.echo import Echo, find_echo
from bandwatch.dsp.framing import most_modulated
from bandwatch.dsp.spectra import OCCUPIED_SHARE, column_sums, group_sums, occupied_band, power_of
from bandwatch.dsp.stft import LONG_FRAMES_PER_BLOCK

EXCERPT_SAMPLES = 4608  # the span of the longest default frame
MIN_BANDWIDTH_CYCLES = 144  # in a block, so that even a carrier fills a few frames
_NARROW_CYCLES, _WIDE_CYCLES = 5000, 25_000  # shown to a model; a block holds few wide signals
_PAUSE_SAMPLES = 256  # kept on either side of a long pause
_WIDE, _FULL = 0.2, 0.95  # of the band; a signal that fills it has no centre of its own
_MAX_SAMPLES = 2**16
_SPECTRUM_BINS = 1024  # a thousandth of the box
_CLEAR_OF_NOISE, _MIN_EXCESS = 1.3, 0.2  # over the floor, a bin counts; in all, the band shows
_MIN_SNR = 0.01  # where nothing stands out
_SNR_CELLS = 40, 200  # over the SNR and its square: the samples that tell on from off
_GROUP = 32  # samples, in which the power of a signal that is on is steady
_ON, _OFF = 6.0, 0.01  # a signal is on from 8 dB over the noise, unless it is 20 dB under its usual
_FRAGMENT = 0.003  # of the energy of the strongest burst: one with less is a spike of noise
_PRODUCTS = 0.15  # of a clipped signal's power lies outside its band
_LINE_TO_REST = 5.0  # a carrier counts for no more than this, beside its sidebands


@dataclass(frozen=True)
class Channel:
    """One emission. Times are in samples of its block, frequencies in cycles a sample."""

    samples: Samples  # for a model: long pauses are shortened, and the most modulated part is kept
    excerpt: Samples  # for people and decoders: an unbroken stretch, at about the same rate
    excerpt_rate: float
    rate: float
    on: Array  # (spans, 2): the [start, stop) of each time that it is on
    offset: float
    bandwidth: float
    power: float
    snr: float
    fills_block: bool
    echo: Echo

    @property
    def start(self) -> int:
        return int(self.on[0, 0])

    @property
    def stop(self) -> int:
        return int(self.on[-1, 1])


def channelise(
    found: Basebands,
    box: int,
    noise_floor: Floats,
    block_samples: int,
    clipped: float,
    samples_per_bandwidth: float,
) -> Channel:
    """`noise_floor` is (bins,), and `clipped` the share of the box's samples on the rails."""
    step, noise = int(found.steps[box]), found.passed(box, noise_floor)
    spans = _on_spans(power_of(found[box]), float(noise.mean()) / step)
    samples = found[box][spans[0, 0] : spans[-1, 1]]
    on = np.minimum((found.firsts[box] + spans) * step, block_samples)
    # The block's cut ends ring, so what comes close to them reaches them.
    reach = min(4 * step, block_samples // LONG_FRAMES_PER_BLOCK)
    on[0, 0] *= on[0, 0] > reach
    on[-1, 1] = block_samples if on[-1, 1] >= block_samples - reach else on[-1, 1]

    bursts = _without_long_pauses(samples, spans - spans[0, 0])
    spectrum = _spectrum(bursts)
    places = np.arange(len(spectrum)) * len(noise) // len(spectrum)
    floor = noise[places] / (step * len(spectrum))
    excess = _excess(spectrum, floor)
    # Near 0 Hz a signal's clipping products lie around it, and are no part of its bandwidth.
    holds_products = clipped > 0.5 and 4 * abs(found.centres[box]) < found.noise_widths[box]
    low, high = occupied_band(excess, OCCUPIED_SHARE - _PRODUCTS * clipped * holds_products)
    least = min(MIN_BANDWIDTH_CYCLES * step / block_samples, 2 * _WIDE)
    middle = (low + high - 1) / 2 / len(spectrum) - 0.5
    width = max((high - low) / len(spectrum), least)
    power = max(
        float((spectrum - floor)[excess > 0].sum()), _MIN_SNR * float(floor[low:high].sum())
    )
    density = max(float(floor[low:high].mean()), _MIN_SNR * float(floor.max())) * len(spectrum)

    most = min(
        round((_WIDE_CYCLES if width / step > _WIDE else _NARROW_CYCLES) / width), _MAX_SAMPLES
    )
    wanted = samples_per_bandwidth * max(width, _width_beside_carrier(excess, floor))
    stretch = most_modulated(bursts, most)
    resampled, rate = excerpt, excerpt_rate = _resampled(stretch, middle, wanted)
    if len(bursts) < len(samples):
        unbroken = most_modulated(samples, math.ceil(EXCERPT_SAMPLES / wanted))
        excerpt, excerpt_rate = _resampled(unbroken, middle, wanted)
    offset = (float(found.centres[box]) + middle / step + 0.5) % 1 - 0.5
    return Channel(
        resampled,
        most_modulated(excerpt, EXCERPT_SAMPLES),
        excerpt_rate / step,
        rate / step,
        on,
        0.0 if width / step > _FULL else offset,
        width / step,
        power,
        power / (density * width),
        bool(on[0, 0] == 0 and on[-1, 1] == block_samples),
        find_echo(stretch),
    )


def _on_spans(power: Array, noise: float) -> Array:
    """The runs (spans, 2) in which the power, smoothed as its SNR needs, is nearer on than off."""
    mean = float(power.mean()) + 1e-30
    slow = group_sums(power, _GROUP) / np.float32(_GROUP * mean)
    snr = max(mean * float(slow @ slow) / float(slow.sum() + 1e-30) / noise - 1, _MIN_SNR)
    window = min(round(3 + _SNR_CELLS[0] / snr + _SNR_CELLS[1] / snr**2), max(len(power) // 4, 1))
    smooth = ndimage.uniform_filter1d(power, window | 1)
    level = noise * (1 + snr)
    is_on = smooth > max(noise * min(math.sqrt(1 + snr), _ON), _OFF * level)
    edges = np.flatnonzero(np.diff(is_on, prepend=False, append=False)).reshape(-1, 2)
    if len(edges) > 1:
        burst = np.r_[0, edges[1:, 0] - edges[:-1, 1] > 4 * window].cumsum()
        energies = np.bincount(burst, np.add.reduceat(np.append(power, 0), edges.ravel())[::2])
        edges = edges[energies[burst] >= _FRAGMENT * energies.max()]
    return edges if len(edges) and edges[-1, 1] - edges[0, 0] > 3 else np.array([[0, len(power)]])


def _without_long_pauses(samples: Samples, spans: Array) -> Samples:
    is_long = spans[1:, 0] - spans[:-1, 1] > 2 * _PAUSE_SAMPLES
    if not is_long.any():
        return samples
    starts = [0, *(spans[1:, 0][is_long] - _PAUSE_SAMPLES)]
    stops = [*(spans[:-1, 1][is_long] + _PAUSE_SAMPLES), len(samples)]
    return np.concatenate([samples[start:stop] for start, stop in zip(starts, stops, strict=True)])


def _spectrum(samples: Samples) -> Array:
    """The mean periodogram of all the samples, from -1/2 to 1/2 of their rate. It sums to their
    mean power."""
    count = -(-len(samples) // _SPECTRUM_BINS)
    size = min(2 * scipy.fft.next_fast_len(-(-len(samples) // (2 * count))), _SPECTRUM_BINS)
    segments = np.zeros(count * size, np.complex64)
    segments[: len(samples)] = samples
    spectrum = column_sums(power_of(scipy.fft.fft(segments.reshape(count, size), overwrite_x=True)))
    return np.asarray(np.fft.fftshift(spectrum) / (size * len(samples)))


def _excess(spectrum: Array, floor: Array) -> Array:
    """The spectrum over the noise, in the stretch that most exceeds it; all of it, if none does."""
    gain = np.concatenate([[0], (spectrum - _CLEAR_OF_NOISE * floor).cumsum(dtype=np.float64)])
    high = int((gain - np.minimum.accumulate(gain)).argmax())
    low = int(gain[: high + 1].argmin())
    if gain[high] - gain[low] < _MIN_EXCESS * floor.sum():
        return spectrum
    excess = np.zeros(len(spectrum))
    excess[low:high] = (spectrum - floor)[low:high] + 1e-30
    return excess


def _width_beside_carrier(excess: Array, floor: Array) -> float:
    """Shallow AM has nearly all its power in its carrier, but a model must see its sidebands."""
    line = slice(max(int(excess.argmax()) - 2, 0), int(excess.argmax()) + 3)
    carrier = float(excess[line].sum())
    rest = float(excess.sum()) - carrier
    if not floor[excess != 0].sum() < rest < carrier / _LINE_TO_REST:
        return 0
    levelled = excess.copy()
    levelled[line] *= _LINE_TO_REST * rest / carrier
    low, high = occupied_band(levelled)
    return (high - low) / len(excess)


def _resampled(samples: Samples, middle: float, rate: float) -> tuple[Samples, float]:
    """Move `middle` to 0 and resample to about `rate`, both as shares of the present rate."""
    length = scipy.fft.next_fast_len(len(samples))
    count = scipy.fft.next_fast_len(max(round(rate * length), 4))
    spectrum = scipy.fft.fft(samples, length, norm="forward")
    half, centre = min(count, length) // 2, round(middle * length)
    window = np.zeros(count, np.complex64)
    kept = spectrum.take(np.arange(centre - half, centre + half), mode="wrap")
    window[:half], window[count - half :] = kept[half:], kept[:half]
    resampled = scipy.fft.ifft(window, norm="forward", overwrite_x=True)
    return resampled[: max(count * len(samples) // length, 2)], count / length
