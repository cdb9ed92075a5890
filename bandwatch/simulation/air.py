"""The air of one scene: transmissions are made at their own low rates, and set into its band."""

import math
from dataclasses import dataclass, field

import numpy as np
import scipy.fft
from numpy.random import Generator

from bandwatch.arrays import Array, Samples
from bandwatch.dsp.spectra import group_sums, occupied_band, power_of
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.simulation.shaping import log_uniform, phasor, resampled
from bandwatch.simulation.transmitters import transmit

_MOMENTS = 32  # in a scene
_CARRIER_WIDTH = 1 / 32  # a line has no width of its own to state an SNR in
_MAX_STEP, _MIN_SAMPLES = 1024, 160


@dataclass(frozen=True)
class Truth:
    """What was sent. The band holds 98 % of the power; the SNR is within it."""

    label: str
    start_s: float
    duration_s: float
    offset_hz: float
    bandwidth_hz: float
    snr_db: float
    duty: float = 1.0  # the share of its time outside of long pauses
    skirts_hz: tuple[float, float] = (0, 0)  # how far 99.8 % reaches, below and above the offset

    @property
    def family(self) -> str:
        return FAMILY_OF[self.label]


@dataclass(frozen=True)
class Scene:
    samples: Samples
    rate_hz: float
    truths: list[Truth]
    is_overdriven: bool = False


@dataclass(frozen=True)
class Transmission:
    """Unit-power samples, one for each `step` of a scene's. Frequencies are shares of its rate."""

    label: str
    samples: Samples
    step: int
    middle: float  # of the band that it turns out to occupy
    width: float
    skirts: tuple[float, float]


def transmission(
    rng: Generator, label: str, count: int, width: float, gate: Array | None = None
) -> Transmission:
    """About `width` wide and `count` long in a scene. `gate` is an envelope to stretch over it."""
    # Hard keying splatters far, so it needs room.
    room = log_uniform(rng, 3, 60 if label in ("OOK", "PULSE", "2FSK") else 8)
    step = 1 << int(math.log2(max(min(1 / (room * width), count / _MIN_SAMPLES, _MAX_STEP), 1)))
    samples = transmit(rng, label, scipy.fft.prev_fast_len(count // step), width * step)
    if gate is not None:
        places = np.linspace(0, len(gate) - 1, len(samples))
        samples *= np.interp(places, np.arange(len(gate)), gate).astype(np.float32)
    return measured(label, samples, step, width)


def measured(label: str, samples: Samples, step: int, intended_width: float) -> Transmission:
    size = scipy.fft.next_fast_len(len(samples))
    spectrum = scipy.fft.fftshift(power_of(scipy.fft.fft(samples, size)))
    low, high, lowest, highest = (
        (edge / size - 0.5) / step
        for share in (0.98, 0.998)
        for edge in occupied_band(spectrum, share)
    )
    middle, width = (low + high) / 2, high - low
    if label in ("CARRIER", "AM", "ASK", "PM", "NBFM"):  # nearly all may be in one line
        width = max(width, min(intended_width, _CARRIER_WIDTH if label == "CARRIER" else 1))
    skirts = max(middle - lowest, width / 2), max(highest - middle, width / 2)
    return Transmission(label, samples, step, middle, width, skirts)


def amplitude_for(snr_db: float, width: float) -> np.float32:
    """The RMS level that gives an SNR within `width`, where all the noise has power 1."""
    return np.float32(np.sqrt(10 ** (snr_db / 10) * width))


@dataclass
class Air:
    rate_hz: float
    sample_count: int
    truths: list[Truth] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._size = _MAX_STEP * scipy.fft.next_fast_len(-(-self.sample_count // _MAX_STEP))
        self._spectrum, self._samples = np.zeros((2, self._size), np.complex64)

    def add(self, sent: Transmission, start: int, offset: float, snr_db: float) -> None:
        """From sample `start`, with the middle of its band at `offset` of the rate."""
        step, shift = sent.step, offset - sent.middle
        samples = sent.samples * amplitude_for(snr_db, sent.width)
        count = len(samples) * step
        if step == 1 or count < self._size / step / 2:
            padded = np.pad(samples, (0, scipy.fft.next_fast_len(len(samples) + 8) - len(samples)))
            fine = samples if step == 1 else resampled(padded, len(padded) * step)[:count]
            self._samples[start : start + count] += fine * phasor(shift * np.arange(count))
        else:
            start -= start % step
            self.place(np.pad(samples, (start // step, 0)), step, shift)
        energies = group_sums(power_of(samples), max(self.sample_count // _MOMENTS // step, 1))
        rate_hz, (below, above) = self.rate_hz, sent.skirts
        when, where = (start / rate_hz, count / rate_hz), (offset * rate_hz, sent.width * rate_hz)
        duty = float(np.mean(energies > energies.mean() / 10))
        skirts_hz = below * rate_hz, above * rate_hz
        self.truths.append(Truth(sent.label, *when, *where, snr_db, duty, skirts_hz))

    def place(self, samples: Samples, step: int, shift: float) -> None:
        """Interpolate by `step`, move by `shift` of the rate, and add."""
        size = self._size // step
        bins = round(shift * self._size) + np.arange(size) - size // 2
        spectrum = scipy.fft.fft(samples, size, norm="forward")
        self._spectrum[bins % self._size] += scipy.fft.fftshift(spectrum)

    def samples(self) -> Samples:
        placed = scipy.fft.ifft(self._spectrum, norm="forward") if self._spectrum.any() else 0
        return np.asarray(self._samples + placed, np.complex64)[: self.sample_count]
