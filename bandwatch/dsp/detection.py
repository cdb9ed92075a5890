"""The front end: from a block of samples to a channel for each transmission in it."""

from bandwatch.arrays import Array
from bandwatch.dsp.backdrop import find_backdrops, swallows
from bandwatch.dsp.channel import Channel, channelise
from bandwatch.dsp.floor import estimate_floor
from bandwatch.dsp.grouping import group_pieces
from bandwatch.dsp.kernels import COMPILED, Kernels
from bandwatch.dsp.merging import merge_boxes
from bandwatch.dsp.pieces import find_pieces
from bandwatch.dsp.spectrogram import spectrogram
from bandwatch.dsp.spurs import is_remnant, is_spur
from bandwatch.dsp.stft_kernel import FRAMES_PER_ROW
from bandwatch.dsp.widening import widened

MIN_SAMPLES = 256
MAX_EMISSIONS = 64  # in one block; the strongest are kept
MAX_PAUSE_S = 0.02
_CLEAR_OF_CLIPPING = 16.0  # over the floor


def detect(
    components: Array,
    full_scale: float,
    rate_hz: float,
    samples_per_bandwidth: float,
    kernels: Kernels = COMPILED,
) -> list[Channel]:
    """Find the transmissions in a block's I, Q, I, Q ..., by start and then by frequency."""
    if len(components) < 2 * MIN_SAMPLES:
        return []
    view = spectrogram(components, full_scale, kernels.transform)
    if not view.power.max():
        return []
    floor = estimate_floor(view)
    rows = len(view.power)
    pause_rows = int(MAX_PAUSE_S * rate_hz / (view.hop * FRAMES_PER_ROW))
    pause_rows = min(max(pause_rows, 10), 40)
    levels = kernels.contrast(view.power, floor)
    found = find_pieces(levels, pause_rows)
    pieces = [box for box in found if not is_remnant(view, floor.spectrum, floor.least, box)]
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
    for box, noise in widened(view, floor.spectrum, apart).items():
        channel = channelise(view, box, noise, samples_per_bandwidth)
        if not channel.power:  # beside a step out of digital silence, a box can hold nothing
            continue
        is_lasting = box.length > 0.97 * rows or floor.is_steady[box.columns].any()
        if not (is_lasting and is_spur(view, channel, noise)):
            channels.append(channel)
    return sorted(channels, key=lambda channel: (channel.start, channel.offset))[:MAX_EMISSIONS]
