"""How an emission is shown to a model: a fixed number of frames at a few time scales."""

import math
from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.dsp.spectra import group_sums, power_of

_PLACING_STEP = 16


@dataclass(frozen=True)
class Framing:
    """`scales` pairs a stride (1 is sample by sample) with the number of frames cut at it."""

    frame_length: int = 128
    samples_per_bandwidth: float = 2.5
    scales: tuple[tuple[int, int], ...] = ((1, 12), (6, 4), (36, 2))

    @property
    def frame_count(self) -> int:
        return sum(count for _, count in self.scales)


def cut_frames(samples: Samples, framing: Framing) -> Samples:
    """Cut (frame_count, frame_length), spread over the emission and drawn to where it is loud.

    A frame at a stride above 1 is a time lapse. Each of its samples has the RMS amplitude and the
    mean frequency of `stride` samples, so slow keying shows although nothing is filtered away.
    Amplitudes are relative to the RMS of the whole emission.
    """
    power = power_of(samples)
    steps = np.zeros_like(samples)
    np.multiply(samples[1:], samples[:-1].conj(), out=steps[:-1])
    energy = group_sums(power, _PLACING_STEP).cumsum()
    length, frames = framing.frame_length, []
    for stride, count in framing.scales:
        centres = energy.searchsorted(np.arange(0.5, count) * (float(energy[-1]) / count))
        last_start = max(-(-len(samples) // stride) - length, 0)
        starts = [
            min(max(_PLACING_STEP * centre // stride - length // 2, 0), last_start)
            for centre in centres.tolist()
        ]
        places = np.add.outer(starts, np.arange(length))
        if stride == 1:
            frames.append(_windows(samples, places))
        else:
            mean_power = _windows(group_sums(power, stride), places) / stride
            frames.append(_time_lapse(mean_power, _windows(group_sums(steps, stride), places)))
    rms = math.sqrt(energy[-1] / len(samples))
    return np.asarray(np.concatenate(frames) * np.float32(1 / (rms or 1)))


def _time_lapse(power: Array, steps: Samples) -> Samples:
    """Frames of that power, whose phase turns at each sample as far as its step does."""
    amplitude, phase = np.sqrt(power), np.arctan2(steps.imag, steps.real).cumsum(axis=1)
    frames = np.empty_like(steps)
    frames.real, frames.imag = amplitude * np.cos(phase), amplitude * np.sin(phase)
    return frames


def _windows(values: Array, places: Array) -> Array:
    """The values at `places` (frames, length). Too few for one frame are padded with silence."""
    if (missing := places.shape[1] - len(values)) > 0:
        values = np.concatenate([values, np.zeros(missing, values.dtype)])
    return values.take(places)
