"""Signals so wide that they pass for the floor. They are told from noise by their statistics."""

from dataclasses import replace

import numpy as np

from bandwatch.arrays import Samples
from bandwatch.dsp.channel import loudest_frames, pass_band, synthesise
from bandwatch.dsp.echo import SIGNIFICANT, find_echo
from bandwatch.dsp.floor import Floor
from bandwatch.dsp.fourier import even_fast_length
from bandwatch.dsp.spectra import kurtosis, order_statistic, power_of, runs
from bandwatch.dsp.spectrogram import Box, Spectrogram

Backdrop = tuple[Box, float]  # a wide signal's box, and the noise power in one of its cells

_BURST_RISE = 2.5
_PEDESTAL = 2.5
_STANDS_OUT = 20.0
_WIDE_PART, _PART_LEVEL = 0.1, 40.0
_MIN_SHARE = 0.12
_RIVAL = 0.4  # of the energy of the signals on top of it, that a backdrop needs to count
_TEST_SAMPLES = 2**14
_MOMENT_SAMPLES = 48
_SKIRT, _CLEAN = 0.01, 0.8
_COMB_TEETH, _CALM_ROWS = 6, 12
_PREFIX_SHARE = 1 / 8  # of a typical OFDM symbol


def signal_share(samples: Samples, filled: float, clipped_share: float = 0) -> float:
    """Roughly the share of the power that is not thermal noise, whose band is `filled` this far.

    Noise is as loud at one moment as the next, has a kurtosis of 2 and never repeats itself.
    Pulses fail the first test, single carriers the second, and OFDM's cyclic prefix the third.
    """
    moment = round(_MOMENT_SAMPLES / filled)
    if len(samples) < 8 * moment:
        return 0
    power = power_of(samples)
    levels = power[: len(power) // moment * moment].reshape(-1, moment).mean(axis=1)
    if not levels.mean():
        return 0
    quiet = order_statistic(levels, 0.25) / (1 - 0.7 / np.sqrt(_MOMENT_SAMPLES))
    pulsed = 1 - quiet / levels.mean() - 0.6 / np.sqrt(len(levels))
    steadiness = 2 - kurtosis(power) - 12 / np.sqrt(len(samples))
    by_clipping = min(1.3 * np.sqrt(clipped_share), 0.65)  # which steadies noise too
    steady = np.sqrt(steadiness) if steadiness > 0.2 + by_clipping else 0
    echo = find_echo(samples)
    repeated = min(echo.strength / _PREFIX_SHARE, 0.8) if echo.significance > SIGNIFICANT else 0
    return float(max(pulsed, steady, repeated))


def find_backdrops(
    view: Spectrogram, floor: Floor, found: list[Box], max_gap_rows: int
) -> list[Backdrop]:
    """One wide signal that lasts through the block, or else those that come in bursts."""
    search, rows = _Search(view, floor, found), len(view.power)
    spans = runs(floor.rise > _BURST_RISE, max_gap_rows)
    extra = sum(float((floor.rise[start:stop] - 1).sum()) for start, stop in spans)
    if extra < (1 if search.is_pedestal else 2) * rows and (steady := search.steady()):
        return [steady]
    return [burst for span in spans if (burst := search.burst(*span))]


class _Search:
    def __init__(self, view: Spectrogram, floor: Floor, found: list[Box]) -> None:
        self._view, self._floor, self._found = view, floor, found
        self._rows = len(view.power)
        self._top = top = float(floor.spectrum.max())
        self._bottom = bottom = float(order_statistic(floor.spectrum, 0.2))
        self.is_pedestal = _PEDESTAL * bottom < top and not floor.has_stop_band
        edge = max(top / 100, np.sqrt(_PEDESTAL) * bottom) if self.is_pedestal else top / 10
        passed = np.flatnonzero(floor.spectrum > edge)
        self._whole = Box(0, self._rows, int(passed[0]), int(passed[-1]) + 1)
        # The faint things on a pedestal, or in a comb of them, may be the wide signal's own.
        is_comb = sum(box.length > 0.9 * self._rows for box in found) >= _COMB_TEETH
        self._on_top = [
            box for box in found if not (self.is_pedestal or is_comb) or _stands_out(view, box, top)
        ]

    def steady(self) -> Backdrop | None:
        box, view = self._whole, self._view
        if not self._leaves_enough(box):
            return None
        share, energy = _beside(view, box, self._over(box))
        if share >= _MIN_SHARE and 0 < (calm := self._calm_stretch()).length < self._rows:
            # It must also be there while nothing else happens.
            share *= _beside(view, calm, self._over(calm))[0] >= _MIN_SHARE
        if self.is_pedestal and len(self._wide_over(box)) > 2:
            share = 0.9  # noise has no louder parts
        if not self._holds_its_own(box, share, energy):
            return None
        if self.is_pedestal and share > 0.5:
            return box, max(self._bottom, self._top / 1000)
        is_level = view.energy(box) < 1.3 * self._floor.spectrum[box.columns].sum() * box.length
        if self._floor.has_stop_band and is_level and share >= _CLEAN:
            return box, self._bottom  # that was no stop band, but the floor under a loud signal
        return box, (1 - min(share, 0.9)) * view.energy(box) / box.area

    def burst(self, start: int, stop: int) -> Backdrop | None:
        box = replace(self._whole, start=start, stop=stop)
        if not self._leaves_enough(box) or any(_spans(other, box) for other in self._found):
            return None
        course = self._view.course(self._whole)
        if self._view.is_clipped and course[box.rows].mean() < order_statistic(course, 0.6):
            return None  # the true floor, which shows while no loud signal squashes it
        share, energy = _beside(self._view, box, self._over(box))
        if self._wide_over(box) or 1 < start < stop < self._rows - 1:
            share = 1 - 1 / float(self._floor.rise[box.rows].mean())  # noise does not come and go
        if not self._holds_its_own(box, share, energy):
            return None
        return box, float(np.median(self._floor.spectrum[box.columns]))

    def _over(self, box: Box) -> list[Box]:
        return [
            other
            for other in self._on_top
            if box.shared_rows(other) > min(2, box.length // 4, other.length // 4)
            and box.shared_columns(other) > 0
        ]

    def _wide_over(self, box: Box) -> list[Box]:
        return [other for other in self._over(box) if other.width > _WIDE_PART * box.width]

    def _calm_stretch(self) -> Box:
        """Of the long stretches with no burst in them, the liveliest."""
        is_calm = self._floor.rise <= _BURST_RISE
        for brief in (box for box in self._found if box.length < self._rows / 2):
            is_calm[brief.rows] = False
        spans = [(start, stop) for start, stop in runs(is_calm) if stop - start >= _CALM_ROWS]
        course = self._view.course(self._whole)
        start, stop = max(spans, key=lambda span: course[slice(*span)].max(), default=(0, 0))
        return replace(self._whole, start=start, stop=stop)

    def _leaves_enough(self, box: Box) -> bool:
        """Whether enough is left beside the narrow signals to be worth testing."""
        narrow = set(self._over(box)) - set(self._wide_over(box))
        return sum(map(self._view.energy, narrow)) <= self._view.energy(box) / (1 + _RIVAL)

    def _holds_its_own(self, box: Box, share: float, energy: float) -> bool:
        # Within a wide signal, what is also wide and not much louder is a part of it.
        level = _PART_LEVEL * energy / box.area if share > 0.5 else 0
        parts = [o for o in self._wide_over(box) if self._view.energy(o) <= level * o.area]
        theirs = sum(self._view.energy(other) for other in self._over(box) if other not in parts)
        return share >= _MIN_SHARE and share * energy >= _RIVAL * theirs


def swallows(view: Spectrogram, backdrop: Box, box: Box) -> bool:
    """Whether `box` is only a louder part of a wide signal, rather than a signal on top of it."""
    energy_share = view.energy(box) / view.energy(backdrop)
    reach = view.bins / (8 if energy_share < _SKIRT else 50)
    if box.shared_columns(backdrop) < -reach:
        return False
    if box.width > view.bins / 5 and box.shared_rows(backdrop) > 0 and energy_share < 1:
        return True
    if box.shared_rows(backdrop) < box.length / 2:
        return False
    area_share = box.area / backdrop.area
    return energy_share < max(0.25, _STANDS_OUT * area_share)


def _spans(box: Box, burst: Box) -> bool:
    """Whether `burst` is only a loud moment of the signal in `box`."""
    is_wide = box.shared_columns(burst) > 0 and box.width > _WIDE_PART * burst.width
    return is_wide and box.shared_rows(burst) > 0 and box.length > 1.5 * burst.length


def _stands_out(view: Spectrogram, box: Box, level: float) -> bool:
    is_brief = box.length < 0.9 * len(view.power)
    return is_brief or view.power[box.rows, box.columns].mean(axis=0).max() > _STANDS_OUT * level


def _beside(view: Spectrogram, box: Box, others: list[Box]) -> tuple[float, float]:
    """The signal share and the energy of `box`, with the bands of `others` filtered out."""
    low, gains = pass_band(view, box)
    gains = gains.copy()
    for other in others:
        gains[max(other.low - 2 - low, 0) : max(other.high + 2 - low, 0)] = 0
    kept = gains[box.low - low :][: box.width]
    if kept.sum() < box.width / 8:
        return 0, view.energy(box) - sum(map(view.energy, others))
    spectrum = view.power[box.rows, box.columns].sum(axis=0, dtype=np.float64) * kept
    size = even_fast_length(len(gains))
    frames = loudest_frames(view.course(box), box, size, _TEST_SAMPLES)
    # The block's faded ends would make even noise look pulsed.
    frames = slice(max(frames.start, 2), min(frames.stop, view.sample_count // view.hop - 1))
    if frames.stop - frames.start < 2 or not spectrum.any():
        return 0, float(spectrum.sum())
    filled = spectrum.sum() ** 2 / (spectrum @ spectrum + 1e-300) / size
    samples = synthesise(view, frames, low, gains, size)
    return signal_share(samples, filled, view.clipped_share), float(spectrum.sum())
