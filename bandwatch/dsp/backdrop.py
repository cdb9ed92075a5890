"""Signals so wide that they pass for the floor. They are told from noise by their statistics."""

from collections.abc import Iterator

import numpy as np

from bandwatch.arrays import Samples
from bandwatch.dsp.channel import even_fast_length, loudest_frames, pass_band, synthesise
from bandwatch.dsp.floor import Floor
from bandwatch.dsp.measures import echo, kurtosis
from bandwatch.dsp.spectra import order_statistic, runs
from bandwatch.dsp.spectrogram import Box, Spectrogram

_BURST_RISE = 2.5
_PEDESTAL = 2.5
_STANDS_OUT = 20.0
_MIN_SHARE = 0.3


def signal_share(samples: Samples) -> float:
    """Roughly the share of the power that is not thermal noise; 0 if chance could explain it.

    Noise has a kurtosis of 2 and never repeats itself. Single carriers have less, anything
    pulsed has more, and OFDM repeats a part of each symbol.
    """
    excess = abs(kurtosis(samples) - 2) - 12 / np.sqrt(len(samples))
    strength, significance = echo(samples)
    return min(max(float(np.sqrt(max(excess, 0))), 20 * strength * (significance > 5.5)), 1)


def find_backdrops(
    view: Spectrogram, floor: Floor, found: list[Box], max_gap_rows: int
) -> Iterator[tuple[Box, float]]:
    """Yield the box of each wide signal, and the noise power in one of its cells."""
    rows = len(view.power)
    top, bottom = floor.spectrum.max(), float(order_statistic(floor.spectrum, 0.2))
    is_pedestal = top > _PEDESTAL * bottom
    edge = max(top / 100, np.sqrt(_PEDESTAL) * bottom) if is_pedestal else top / 10
    passed = np.flatnonzero(floor.spectrum > edge)
    low, high = int(passed[0]), int(passed[-1]) + 1
    for start, stop in runs(floor.rise > _BURST_RISE, max_gap_rows) or [(0, rows)]:
        box = Box(start, stop, low, high)
        if is_pedestal and box.length < rows and box.length > rows / 2:
            box = Box(0, rows, low, high)
        others = [
            other
            for other in found
            if box.shared_rows(other) > 0
            and box.shared_columns(other) > 0
            and (not is_pedestal or _stands_out(view, other, top))
        ]
        share, energy = _beside(view, box, others)
        theirs = sum(view.power[other.rows, other.columns].sum() for other in others)
        if share > _MIN_SHARE and share * energy > _MIN_SHARE * theirs:
            steady = box.length == rows and not is_pedestal
            yield box, bottom * (max(1 - share, 0.1) if steady else 1)


def _stands_out(view: Spectrogram, box: Box, level: float) -> bool:
    is_brief = box.length < 0.9 * len(view.power)
    return is_brief or view.power[box.rows, box.columns].mean(axis=0).max() > _STANDS_OUT * level


def _beside(view: Spectrogram, box: Box, others: list[Box]) -> tuple[float, float]:
    """The signal share and the energy of `box`, with the bands of `others` filtered out."""
    low, gains = pass_band(view, box)
    for other in others:
        gains[max(other.low - 2 - low, 0) : max(other.high + 2 - low, 0)] = 0
    kept = gains[box.low - low :][: box.width]
    if kept.sum() < box.width / 8:
        return 0, 0
    size = even_fast_length(len(gains))
    frames = loudest_frames(view, box, size)
    # A burst's ends, and the block's, would make even noise look pulsed.
    margin = min(4, (frames.stop - frames.start - 2) // 3)
    frames = slice(frames.start + margin, min(frames.stop, len(view.frames) - 1) - margin)
    samples = synthesise(view, frames, low, gains, size)
    energy = view.power[box.rows, box.columns].sum(axis=0) @ kept
    return signal_share(samples) if len(samples) else 0, float(energy)
