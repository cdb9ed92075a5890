"""An endless simulated dongle, cheap enough to run beside the pipeline that it feeds."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bandwatch.simulation.receiver import receive, to_cu8
from bandwatch.simulation.scenes import Truth, amplitude_for, centred_signal
from bandwatch.simulation.shaping import phasor

_LABELS = ("OOK", "2FSK", "QPSK", "WBFM", "OFDM", "AM", "16QAM", "CHIRP", "GMSK", "NBFM", "BPSK")
_TURN_S = 1.0
_TURNS = 3
_CHUNK_BYTES = 2**18


class LiveScene:
    """A few seconds, made once and looped. Each second, every channel has a new signal."""

    def __init__(self, seed: int, rate_hz: float = 2.4e6, signal_count: int = 5) -> None:
        self.rate_hz = rate_hz
        rng = np.random.default_rng(seed)
        turn_samples = min(int(_TURN_S * rate_hz), 2_400_000)
        self._loop_s = _TURNS * turn_samples / rate_hz
        self._truths: list[Truth] = []
        self._turns: list[bytes] = []
        labels = itertools.cycle(rng.permutation(_LABELS).tolist())
        spacing = 0.8 / max(signal_count, 1)
        for turn in range(_TURNS):
            air = np.zeros(turn_samples, np.complex64)
            for channel in range(signal_count):
                label, snr_db = next(labels), rng.uniform(15, 28)
                count = int(turn_samples * rng.uniform(0.75, 0.88))
                start = int(turn_samples * rng.uniform(0.02, 0.06))
                width = spacing * rng.uniform(0.08, 0.3)
                samples, middle, width = centred_signal(rng, label, count, width)
                offset = (channel + rng.uniform(0.4, 0.6)) * spacing - 0.38
                samples *= phasor((offset - middle) * np.arange(count))
                air[start : start + count] += samples * amplitude_for(snr_db, width)
                start_s = (turn * turn_samples + start) / rate_hz
                self._truths.append(
                    Truth(
                        label, start_s, count / rate_hz, offset * rate_hz, width * rate_hz, snr_db
                    )
                )
            # The same receiver hears every turn.
            self._turns.append(to_cu8(receive(np.random.default_rng(seed), air)))

    def chunks(self) -> Iterator[bytes]:
        """cu8 samples, without end."""
        for turn in itertools.cycle(self._turns):
            for start in range(0, len(turn), _CHUNK_BYTES):
                yield turn[start : start + _CHUNK_BYTES]

    def truths_between(self, start_s: float, end_s: float) -> list[Truth]:
        """The signals on the air at any time in the interval."""
        loops = range(int(start_s // self._loop_s), math.ceil(end_s / self._loop_s))
        repeated = (
            replace(truth, start_s=truth.start_s + loop * self._loop_s)
            for loop in loops
            for truth in self._truths
        )
        return [t for t in repeated if t.start_s < end_s and t.start_s + t.duration_s > start_s]
