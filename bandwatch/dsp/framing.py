"""How an emission is shown to a model: a fixed number of frames at a few time scales."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.dsp.spectra import power_of, row_sums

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


def most_modulated(samples: Samples, count: int) -> Samples:
    """The `count` samples in a row that are least like a plain tone or silence.

    Transmitters open with tones, and speech pauses. Neither adds to the power that is left when
    the strongest tone of each short stretch is taken out.
    """
    if len(samples) <= count:
        return samples
    group = count // 16
    groups = samples[: len(samples) // group * group].reshape(-1, group)
    rest = np.vecdot(groups, groups).real - np.abs(np.vecdot(groups[:, :-2], groups[:, 2:]))
    first = int(np.convolve(rest, np.ones(16), "valid").argmax()) * group
    return samples[first : first + count]


def cut_frames(samples: Samples, framing: Framing) -> Samples:
    """Cut (frame_count, frame_length), spread over the emission and drawn to where it is loud.

    A frame at a stride above 1 is a time lapse. Each of its samples has the RMS amplitude and the
    mean frequency of `stride` samples, so slow keying shows although nothing is filtered away.
    Amplitudes are relative to the RMS of the whole emission.
    """
    count, length = len(samples), framing.frame_length
    widest = max(_PLACING_STEP, *(stride for stride, _ in framing.scales))
    padded = np.zeros(max(count + widest, length * widest) + 1, np.complex64)
    padded[:count] = samples
    power, steps = power_of(padded), padded[1:] * padded[:-1].conj()
    groups = -(-count // _PLACING_STEP)
    energy = row_sums(power[: groups * _PLACING_STEP].reshape(groups, -1)).cumsum()
    centres = iter(energy.searchsorted(_energy_shares(framing) * float(energy[-1])).tolist())
    frames = []
    for stride, frame_count in framing.scales:
        last_start = max(-(-count // stride) - length, 0)
        starts = (
            min(max(_PLACING_STEP * centre // stride - length // 2, 0), last_start)
            for centre in islice(centres, frame_count)
        )
        spans = [slice(start * stride, (start + length) * stride) for start in starts]
        if stride == 1:
            frames += [padded[span] for span in spans]
        else:
            mean_power = _sums(power, spans, stride) / stride
            frames.append(_time_lapse(mean_power, _sums(steps, spans, stride)))
    rms = math.sqrt(energy[-1] / count)
    joined: Samples = np.concatenate(frames, axis=None) * np.float32(1 / (rms or 1))
    return joined.reshape(-1, length)


@cache
def _energy_shares(framing: Framing) -> Array:
    """How much of the emission comes before each frame's centre."""
    return np.concatenate([np.arange(0.5, count) / count for _, count in framing.scales])


def _sums(values: Array, spans: list[slice], stride: int) -> Array:
    """Of each `stride` values in turn: (spans, length)."""
    sums = row_sums(np.concatenate([values[span] for span in spans]).reshape(-1, stride))
    return sums.reshape(len(spans), -1)


def _time_lapse(power: Array, steps: Samples) -> Samples:
    """Frames of that power, whose phase turns at each sample as far as its step does."""
    turns = np.sign(steps)
    turns[turns == 0] = 1
    frames: Samples = turns.cumprod(axis=1) * np.sqrt(power)
    return frames
