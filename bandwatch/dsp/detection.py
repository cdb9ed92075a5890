"""The front end: from a block of samples to a channel for each transmission in it."""

from dataclasses import replace

import numpy as np

from bandwatch.arrays import Array
from bandwatch.dsp.backdrop import find_backdrops, swallows
from bandwatch.dsp.channel import Channel, channelise
from bandwatch.dsp.contrast import contrast
from bandwatch.dsp.floor import Floor, estimate_floor
from bandwatch.dsp.grouping import group_pieces
from bandwatch.dsp.merging import merge_boxes
from bandwatch.dsp.pieces import SKIRT_DEPTH, find_pieces
from bandwatch.dsp.sliding import sliding_means
from bandwatch.dsp.spectrogram import Box, Spectrogram, spectrogram
from bandwatch.dsp.spurs import is_spur, spur_limit
from bandwatch.dsp.stft_kernel import FRAMES_PER_ROW

MIN_SAMPLES = 256
MAX_EMISSIONS = 64  # in one block; the strongest are kept
MAX_PAUSE_S = 0.02
_CLEAR_OF_CLIPPING = 16.0  # over the floor
_SPECK = 0.005  # of the energy of a signal, on whose slopes it lies


def detect(
    components: Array, full_scale: float, rate_hz: float, samples_per_bandwidth: float
) -> list[Channel]:
    """Find the transmissions in a block's I, Q, I, Q ..., by start and then by frequency."""
    if len(components) < 2 * MIN_SAMPLES:
        return []
    view = spectrogram(components, full_scale)
    if not view.power.max():
        return []
    floor = estimate_floor(view)
    rows = len(view.power)
    pause_rows = int(MAX_PAUSE_S * rate_hz / (view.hop * FRAMES_PER_ROW))
    pause_rows = min(max(pause_rows, 10), 40)
    levels = contrast(view.power, floor)
    pieces = [box for box in find_pieces(levels, pause_rows) if not _is_remnant(view, floor, box)]
    boxes = merge_boxes(view, floor.spectrum, group_pieces(view, floor.spectrum, levels, pieces))
    if view.is_clipped:  # the floor then comes and goes, and faint products lie all over the band
        boxes = [box for box in boxes if levels[box.rows, box.columns].max() > _CLEAR_OF_CLIPPING]
    backdrops = find_backdrops(view, floor, boxes, pause_rows)
    channels = [channelise(view, *backdrop, samples_per_bandwidth) for backdrop in backdrops]
    apart = [
        box
        for box in boxes[:MAX_EMISSIONS]
        if not any(swallows(view, backdrop, box) for backdrop, _ in backdrops)
    ]
    for box, noise in _widened(view, floor, apart).items():
        channel = channelise(view, box, noise, samples_per_bandwidth)
        if not channel.power:  # beside a step out of digital silence, a box can hold nothing
            continue
        is_lasting = box.length > 0.97 * rows or floor.is_steady[box.columns].any()
        if not (is_lasting and is_spur(view, channel, noise)):
            channels.append(channel)
    return sorted(channels, key=lambda channel: (channel.start, channel.offset))[:MAX_EMISSIONS]


def _is_remnant(view: Spectrogram, floor: Floor, box: Box) -> bool:
    """A stretch of a faint line that is always there, which another signal has interrupted."""
    if box.width > 6 or box.length > 0.8 * len(view.power):
        return False
    noise = float(floor.spectrum[box.columns].sum())
    excess = view.energy(box) / box.length - noise
    always = float(floor.least[box.columns].sum()) - noise
    return excess < min(2.5 * always, 2 * spur_limit(view) * noise / box.width)


def _widened(view: Spectrogram, floor: Floor, boxes: list[Box]) -> dict[Box, float]:
    """Each box at its full width, with the noise in one of its cells. Some then prove to be one."""
    noises: dict[Box, float] = {}
    for box in boxes:
        noise = float(floor.spectrum[box.columns].sum()) / box.width
        if box.width > view.bins / 7:
            box, noise = _down_its_slopes(view, box, noise)
        around = (stronger for stronger in noises if box.share_within(stronger) > 0.6)
        if any(view.energy(box) < _SPECK * view.energy(stronger) for stronger in around):
            continue
        if half := next((other for other in noises if _fill_the_band(view, box, other)), None):
            box, noise = box | half, min(noise, noises.pop(half))
        noises[box] = noise
    return noises


def _fill_the_band(view: Spectrogram, a: Box, b: Box) -> bool:
    """Side by side and at once, as the halves of a cell do around its unused middle."""
    are_wide = min(a.width, b.width) > 0.28 * view.bins and (a | b).width > 0.7 * view.bins
    is_during = a.shared_rows(b) >= 0.3 * min(a.length, b.length)
    return are_wide and is_during and -a.shared_columns(b) <= view.bins / 32


def _down_its_slopes(view: Spectrogram, box: Box, noise: float) -> tuple[Box, float]:
    """A broad hump lifts the floor under itself. Widen it to where it stops falling."""
    step = view.bins // 32
    padded = np.pad(view.power[box.rows].mean(axis=0), (step // 2, step // 2 - 1), "symmetric")
    spectrum = sliding_means(padded, step)
    least = spectrum[box.columns].max() / SKIRT_DEPTH

    def foot(column: int, step: int) -> int:
        while (
            0 <= column + step < view.bins
            and spectrum[column] > least
            and spectrum[column + step] < 0.8 * spectrum[column]
        ):
            column += step
        return column

    low, high = foot(box.low, -step), foot(box.high - 1, step)
    return replace(box, low=low, high=high + 1), min(noise, float(spectrum[[low, high]].mean()))
