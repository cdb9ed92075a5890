"""The front end: from a block of samples to a channel for each transmission in it."""

from dataclasses import replace

import numpy as np

from bandwatch.arrays import Array
from bandwatch.dsp.backdrop import find_backdrops, swallows
from bandwatch.dsp.channel import Channel, channelise
from bandwatch.dsp.floor import SPUR_LIMIT, estimate_floor
from bandwatch.dsp.grouping import group_pieces
from bandwatch.dsp.pieces import SKIRT_DEPTH, contrast, find_pieces
from bandwatch.dsp.sliding import sliding_means
from bandwatch.dsp.spectra import power_of
from bandwatch.dsp.spectrogram import FRAMES_PER_ROW, Box, Spectrogram, spectrogram

MIN_SAMPLES = 256
MAX_EMISSIONS = 64  # in one block; the strongest are kept
MAX_PAUSE_S = 0.02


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
    boxes = group_pieces(view, floor.spectrum, levels, find_pieces(levels, pause_rows))
    backdrops = list(find_backdrops(view, floor, boxes, pause_rows))
    channels = [channelise(view, *backdrop, samples_per_bandwidth) for backdrop in backdrops]
    for box in boxes[:MAX_EMISSIONS]:
        if any(swallows(view, backdrop, box) for backdrop, _ in backdrops):
            continue
        noise = float(floor.spectrum[box.columns].sum()) / box.width
        if box.width > view.bins / 7:
            box, noise = _down_its_slopes(view, box, noise)
        channel = channelise(view, box, noise, samples_per_bandwidth)
        if not channel.power:  # beside a step out of digital silence, a box can hold nothing
            continue
        is_lasting = box.length > 0.97 * rows or floor.is_steady[box.columns].any()
        if not (is_lasting and _is_spur(channel, view.bins, noise)):
            channels.append(channel)
    return sorted(channels, key=lambda channel: (channel.start, channel.offset))[:MAX_EMISSIONS]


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


def _is_spur(channel: Channel, bins: int, noise: float) -> bool:
    """A weak steady line that carries nothing, or the flicker of a receiver around 0 Hz."""
    if channel.power > SPUR_LIMIT * noise:
        return False
    if abs(channel.offset) < 1.5 / bins and channel.bandwidth < 3 / bins:
        return True
    power = power_of(channel.samples)
    noise_share = min(noise * channel.rate * bins / power.mean(), 0.9)
    # Noise alone makes a tone's power vary by this much; modulation adds to it, or widens it.
    variance_by_noise = noise_share * (2 - noise_share)
    is_plain = power.var() / power.mean() ** 2 < 1.3 * variance_by_noise + 0.03
    return bool(is_plain and channel.bandwidth < 1.5 / bins)
