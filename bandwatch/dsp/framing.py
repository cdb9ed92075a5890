"""How an emission is shown to a model: a fixed number of frames at a few time scales."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.dsp.spectra import power_of
from bandwatch.dsp.transforms import unit_power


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
    energy = _running_total(power_of(samples), np.float64)
    turning = _running_total(np.append(samples[1:] * samples[:-1].conj(), 0), np.complex128)
    frames = []
    for stride, count in framing.scales:
        span = stride * framing.frame_length
        centres = np.searchsorted(energy, (np.arange(count) + 0.5) / count * energy[-1])
        starts = np.clip(centres - span // 2, 0, max(len(samples) - span, 0))
        edges = np.minimum(starts[:, None] + np.arange(0, span + 1, stride), len(samples))
        if stride == 1:
            frames.append(np.append(samples, np.complex64(0))[edges[:, :-1]])
        else:
            amplitude = np.sqrt(np.diff(energy[edges]) / stride)
            phase = np.cumsum(np.angle(np.diff(turning[edges])), axis=1)
            frames.append(amplitude * np.exp(1j * phase))
    return np.concatenate(frames, dtype=np.complex64)


def _running_total(values: Array, dtype: type) -> Array:
    """Element i is the sum of the first i values."""
    return np.concatenate([[0], np.cumsum(values, dtype=dtype)])
