"""An endless simulated dongle, cheap enough to run beside the pipeline that it feeds."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.fft

from bandwatch.simulation.air import Truth, amplitude_for
from bandwatch.simulation.receiver import receive, to_cu8
from bandwatch.simulation.scenes import centred_signal

_LABELS = ("OOK", "2FSK", "QPSK", "WBFM", "OFDM", "AM", "16QAM", "CHIRP", "GMSK", "NBFM", "BPSK")
_TURN_S = 1.0
_TURNS = 3
_MAX_TURN_SAMPLES = 2_400_000
_SNR_RANGE_DB = (15, 28)
_PEAK = 48.0  # times the noise; the loudest signals together stay below it
_CHUNK_BYTES = 2**18


class LiveScene:
    """A few seconds, made once and looped. Each second, every channel has a new signal."""

    def __init__(self, seed: int, rate_hz: float = 2.4e6, signal_count: int = 5) -> None:
        self.rate_hz = rate_hz
        self._truths: list[Truth] = []
        rng = np.random.default_rng(seed)
        labels = itertools.cycle(rng.permutation(_LABELS).tolist())
        turn_samples = scipy.fft.next_fast_len(min(int(_TURN_S * rate_hz), _MAX_TURN_SAMPLES))
        self._loop_s = _TURNS * turn_samples / rate_hz
        # Each channel is made at its own low rate, and set into the spectrum of the whole.
        slot = scipy.fft.next_fast_len(int(0.78 * turn_samples / max(signal_count, 1)))
        slot_share = slot / turn_samples
        self._turns: list[bytes] = []
        for turn in range(_TURNS):
            spectrum = np.zeros(turn_samples, np.complex64)
            for channel in range(signal_count):
                label, snr_db = next(labels), rng.uniform(*_SNR_RANGE_DB)
                start, count = (int(slot * rng.uniform(*at)) for at in ((0.02, 0.06), (0.75, 0.88)))
                samples, middle, width = centred_signal(rng, label, count, rng.uniform(0.08, 0.3))
                timed = np.pad(samples, (start, slot - start - count))
                timed *= amplitude_for(snr_db, width * slot_share)
                lowest = channel * slot - int(0.37 * turn_samples)
                placed = scipy.fft.fftshift(scipy.fft.fft(timed, norm="forward"))
                spectrum[lowest + np.arange(slot)] += placed
                self._truths.append(
                    Truth(
                        label,
                        start_s=(turn + start / slot) * turn_samples / rate_hz,
                        duration_s=count / slot * turn_samples / rate_hz,
                        offset_hz=(lowest + slot // 2 + middle * slot) / turn_samples * rate_hz,
                        bandwidth_hz=width * slot_share * rate_hz,
                        snr_db=snr_db,
                    )
                )
            air = scipy.fft.ifft(spectrum, norm="forward", overwrite_x=True)
            # The same receiver, at the same gain, hears every turn.
            self._turns.append(to_cu8(receive(np.random.default_rng(seed), air, 1, _PEAK)))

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
