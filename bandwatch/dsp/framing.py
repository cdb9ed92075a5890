"""How an emission is shown to a model: a fixed number of frames at a few time scales."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.dsp.spectra import power_of
from bandwatch.dsp.transforms import unit_power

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
    """
    samples = unit_power(samples)
    power = power_of(samples)
    steps = np.append(samples[1:] * samples[:-1].conj(), np.complex64(0))
    energy = np.cumsum(_sums(power, _PLACING_STEP))
    frames = []
    for stride, count in framing.scales:
        centres = _PLACING_STEP * np.searchsorted(
            energy, (np.arange(count) + 0.5) / count * energy[-1]
        )
        last_start = max(-(-len(samples) // stride) - framing.frame_length, 0)
        starts = np.minimum(
            np.maximum(centres // stride - framing.frame_length // 2, 0), last_start
        )
        if stride == 1:
            frames.append(_windows(samples, starts, framing.frame_length))
            continue
        amplitude = np.sqrt(_windows(_sums(power, stride), starts, framing.frame_length) / stride)
        turns = np.angle(_windows(_sums(steps, stride), starts, framing.frame_length))
        phase = np.cumsum(turns, axis=1)
        frames.append(amplitude * (np.cos(phase) + 1j * np.sin(phase)))
    return np.concatenate(frames, dtype=np.complex64)


def _sums(values: Array, group: int) -> Array:
    return np.asarray(np.add.reduceat(values, np.arange(0, len(values), group)))


def _windows(values: Array, starts: Array, length: int) -> Array:
    """(len(starts), length); what is too short for one window is padded with silence."""
    if len(values) < length:
        values = np.concatenate([values, np.zeros(length - len(values), values.dtype)])
    return np.asarray(values[starts[:, None] + np.arange(length)])
