"""What a sweeping receiver does to the air: leakage, noise, hops, gain steps, sag and lost bins."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Array
from bandwatch.simulation.shaping import log_uniform
from bandwatch.sweeps.sweep import Sweep

OVERSAMPLING = 4  # points of air to a bin
START_S = 1.7e9


@dataclass(frozen=True)
class Receiver:
    first_hz: float
    bin_hz: float
    hop_bins: int
    hop_count: int
    sweep_count: int
    window: str  # "none", "hann", "blackman", or "summed" for many fine bins added into one
    averages: float  # spectra averaged into each sweep
    sag_db: float
    gain_steps_db: float
    gain_control: float  # 0 is a fixed gain; 1 brings every hop to the same total power
    shows_hops: bool  # some programs stitch the hops themselves, and their seams are lost
    interval_s: float = 2.0

    @property
    def bin_count(self) -> int:
        return self.hop_bins * self.hop_count

    def air_hz(self) -> Array:
        """The frequencies at which `observe` takes the air: (OVERSAMPLING * bin_count,)."""
        points = (np.arange(OVERSAMPLING * self.bin_count) + 0.5) / OVERSAMPLING - 0.5
        return self.first_hz + points * self.bin_hz

    def blur(self, air: Array) -> Array:
        """From power at `air_hz` (n, points) to power in bins (n, bin_count)."""
        if self.window == "summed":
            summed: Array = air.reshape(len(air), -1, OVERSAMPLING).mean(axis=2)
            return summed
        reach = OVERSAMPLING * min(max(self.hop_bins // 2, 4), 48)
        offsets = (np.arange(-reach, reach) + 0.5) / OVERSAMPLING
        cosines = {"none": [1.0], "hann": [0.5, 0.25], "blackman": [0.359, 0.244, 0.071, 0.006]}
        terms = cosines[self.window]
        response = sum(
            terms[abs(k)] * np.sinc(offsets - k) for k in range(1 - len(terms), len(terms))
        )
        kernel = np.square(response) / np.square(response).sum()
        padded = np.pad(air, ((0, 0), (reach - OVERSAMPLING // 2, reach)), "edge")
        spans = np.lib.stride_tricks.sliding_window_view(padded, kernel.size, axis=1)
        blurred: Array = np.einsum("nbk,k->nb", spans[:, ::OVERSAMPLING], kernel)
        return blurred[:, : self.bin_count]

    def observe(self, rng: Generator, signal: Array) -> list[Sweep]:
        """Sweep over `signal` (sweep_count, bin_count), which is in units of the noise's power."""
        hops = (1 + signal).reshape(self.sweep_count, self.hop_count, self.hop_bins)
        position = abs(np.linspace(-1, 1, self.hop_bins)) * (self.hop_bins > 3)
        if self.hop_bins > 3 and rng.random() < 0.3:  # the mirror image of an unbalanced mixer
            hops = hops + hops[..., ::-1] * log_uniform(rng, 1e-5, 1e-3)
        if self.hop_bins > 7 and rng.random() < 0.2:
            hops[..., self.hop_bins // 2] += log_uniform(rng, 1, 100)
        gains_db = self.gain_steps_db * (
            rng.normal(size=(self.hop_count, 1))
            * (rng.random((self.hop_count, 1)) < rng.uniform(0.2, 1.2))
            + rng.choice([0, 0.1, 0.5]) * rng.normal(size=(self.sweep_count, self.hop_count, 1))
        )
        loudness_db = 10 * np.log10(hops.mean(axis=2, keepdims=True))
        gains_db -= self.gain_control * (loudness_db - rng.uniform(0, 12)).clip(0)
        passband_db = -self.sag_db * position ** rng.uniform(2, 10)
        passband_db += self.sag_db * rng.uniform(0, 0.25) * np.sin(np.pi * position) ** 2
        levels_db = 10 * np.log10(hops * self._scatter(rng, hops.shape)) + gains_db + passband_db
        levels_db = levels_db.reshape(self.sweep_count, -1) + _floor_db(rng, self.bin_count)
        if rng.random() < 0.1:
            levels_db[rng.random(levels_db.shape) < 0.005] = np.nan
        if rng.random() < 0.05:  # rtl_power overflows at the strongest peaks
            levels_db[levels_db > np.nanmax(levels_db) - rng.uniform(0, 3)] = np.nan
        rows = self.hop_count if self.shows_hops else 1
        counts = np.full(rows, self.bin_count // rows)
        first_hz = self.first_hz + (np.cumsum(counts) - counts) * self.bin_hz
        return [
            Sweep(START_S + index * self.interval_s, True, self.bin_hz, first_hz, counts, levels)
            for index, levels in enumerate(levels_db.astype(np.float32))
        ]

    def _scatter(self, rng: Generator, shape: tuple[int, ...]) -> Array:
        """The mean of `averages` exponential powers; a window makes neighbouring bins alike."""
        if self.window in ("none", "summed") or self.averages < 2:
            return rng.gamma(self.averages, 1 / self.averages, shape) + 1e-9
        halves = rng.gamma(self.averages / 2, 1 / self.averages, shape) + 1e-9
        return halves + np.roll(halves, 1, axis=-1)


def _floor_db(rng: Generator, bins: int) -> Array:
    """The slow rise and fall of an antenna and its cable, about any absolute level."""
    cycles = rng.uniform(0.2, 1, (3, 1)) * np.array([[1], [3], [9]]) * np.linspace(0, 1, bins)
    waves_db = np.sin(2 * np.pi * (cycles + rng.random((3, 1)))) * np.array([[3], [1.5], [0.7]])
    floor_db: Array = rng.uniform(-100, 0) + rng.uniform(0, 1.2) * waves_db.sum(axis=0)
    return floor_db


def random_receiver(rng: Generator, bin_hz: float, bin_count: int) -> Receiver:
    """A dongle, a HackRF, or a wideband digitiser that needs no hops."""
    hop_hz = rng.choice([rng.uniform(1e6, 3.2e6), 5e6, bin_hz * bin_count], p=[0.7, 0.12, 0.18])
    hop_bins = min(max(round(hop_hz / bin_hz), 1), bin_count)
    hop_count = round(bin_count / hop_bins)
    is_coarse = hop_bins <= 3 or (bin_hz > 4e5 and rng.random() < 0.6)
    windows = ["none", "hann", "blackman", "summed"]
    sweep_count = int(rng.choice([1, 2, 4, 8, 16], p=[0.3, 0.05, 0.1, 0.45, 0.1]))
    shows_hops = rng.random() < 0.7
    return Receiver(
        first_hz=rng.uniform(30e6, 2e9),
        bin_hz=bin_hz,
        hop_bins=hop_bins,
        hop_count=hop_count,
        sweep_count=sweep_count,
        window="summed" if is_coarse else str(rng.choice(windows, p=[0.45, 0.3, 0.15, 0.1])),
        averages=log_uniform(rng, max(4 / sweep_count, 1), 60 if rng.random() < 0.5 else 3000),
        # A program that stitches hops crops their edges first.
        sag_db=rng.choice([0, 1.5, 4, 9 if shows_hops else 2])
        * rng.uniform(0.5, 1.2)
        * (hop_count > 1),
        gain_steps_db=rng.choice([0, 0.3, 0.7, 1.5, 3]) * (0.25 if is_coarse else 1),
        gain_control=rng.uniform(0.3, 1) * (rng.random() < 0.25 and hop_bins > 15),
        shows_hops=shows_hops,
    )
