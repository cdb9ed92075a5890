"""Passes on only the stretches of a block in which something is on the air.

Whatever rises above the quiet spectrum opens it. Learning that spectrum is the hard part, since a
signal that is wide or never stops looks like noise or a spur. So the detector's own tests look
at a block now and then, and a spectrum is learned only from blocks that hold nothing lasting.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bandwatch.arrays import Array, Floats
from bandwatch.blocks import FORMATS, IqBlock, core_samples_for
from bandwatch.detection.iq.lasting import holds_lasting_signal
from bandwatch.dsp.spectra import noise_quantile, order_statistic, runs
from bandwatch.errors import BandwatchError
from bandwatch.sensor.meter import periodograms, segments_of

_FRAMES_PER_CORE, _MIN_BINS = 1024, 64
_FRAMES_PER_ROW, _ROWS_PER_STRETCH, _BINS_PER_BAND = 4, 8, 16
_FRAMES_PER_STRETCH = _FRAMES_PER_ROW * _ROWS_PER_STRETCH
_LOOK_INTERVAL_S, _EAGER_INTERVAL_S = 5.0, 1.0
_MAX_PAUSE_S = 0.02  # the pulses of one burst are sent together
_FALSE_ALARM_RATE = 1e-9  # of one cell
_FLOOR_SLACK = 1.25
_HANN_BINS_PER_CELL = 2  # neighbouring bins share their noise
_MIN_PADDING_FRAMES, _PADDING_SHARE = 6, 0.4


@dataclass
class _Site:
    """What is known of one tuning."""

    quiet: Array | None = None  # the power in each bin when nothing is on the air
    last_look: Array | None = None  # the same, if the last look found nothing lasting
    look_in_s: float = 0.0


def squelched(blocks: Iterable[object]) -> Iterator[IqBlock]:
    sites: defaultdict[object, _Site] = defaultdict(_Site)
    for block in blocks:
        if not isinstance(block, IqBlock):
            raise BandwatchError("--squelch is for raw IQ, not for sweeps or ready-cut frames")
        stream = block.stream
        with np.errstate(all="ignore"):  # floats come at any level
            parts = _busy_parts(block, sites[stream.center_hz, stream.rate_hz, stream.gain_db])
        # Cut in other places, a file's samples must not get the result ids of its whole blocks.
        stream = replace(stream, stream_id=f"{stream.stream_id}.squelched")
        yield from (replace(part, stream=stream) for part in parts)


def _busy_parts(block: IqBlock, site: _Site) -> list[IqBlock]:
    bins = max(core_samples_for(block.stream.rate_hz) // _FRAMES_PER_CORE, _MIN_BINS)
    if block.sample_count < 4 * bins * _FRAMES_PER_STRETCH:
        return [block]
    frames = periodograms(segments_of(block, bins))
    rows = _means(frames, _FRAMES_PER_ROW)
    stretches = _means(rows, _ROWS_PER_STRETCH)
    # Bursts only add power, so a low quantile ignores them; noise puts it this far below its mean.
    steady = order_statistic(stretches.T, 0.25) / noise_quantile(_FRAMES_PER_STRETCH, 0.25)
    _learn(site, block, steady)
    if site.quiet is None or not 0 < site.quiet.min() <= site.quiet.max() < np.inf:
        return [block]
    # A fall in gain is followed at once. A rise could be a signal, and waits for the next look.
    floor = site.quiet * min(float(np.median(steady / site.quiet)), 1)
    is_busy = _busy_frames(frames, rows, stretches, (1 / floor).astype(np.float32))
    return list(_parts(block, is_busy, bins))


def _learn(site: _Site, block: IqBlock, steady: Array) -> None:
    site.look_in_s -= block.core_samples / block.stream.rate_hz
    if site.look_in_s > 0:
        return
    if holds_lasting_signal(block.at_safe_level()[0]):
        site.last_look = None
        site.look_in_s = _EAGER_INTERVAL_S if site.quiet is None else _LOOK_INTERVAL_S
    elif site.last_look is None:  # it takes two looks in a row, since one can miss
        site.last_look = steady
    else:
        lower = np.minimum(steady, site.last_look)
        smooth = ndimage.uniform_filter1d(lower, 9, mode="wrap")
        site.quiet = np.maximum(lower, smooth)  # no bin's luck may set its threshold too low
        site.last_look, site.look_in_s = None, _LOOK_INTERVAL_S


def _means(values: Floats, group: int) -> Floats:
    """Of each `group` rows in turn. Any left over are in the block's tail margin, or nearly."""
    count = len(values) // group
    means: Floats = values[: count * group].reshape(count, group, -1).mean(axis=1)
    return means


def _busy_frames(frames: Floats, rows: Floats, stretches: Floats, weights: Floats) -> Array:
    """Looks for the brief and wide, the long and narrow, and what lies between."""
    is_busy = np.zeros(len(frames), bool)
    bins = len(weights)
    for power, group, widths in (
        (frames, 1, (_BINS_PER_BAND, bins)),
        (rows, _FRAMES_PER_ROW, (1, 4, _BINS_PER_BAND)),
        (stretches, _FRAMES_PER_STRETCH, (1, 4)),
    ):
        power *= weights
        is_loud = np.zeros(len(power), bool)
        for width in widths:
            cells = group * max(width / _HANN_BINS_PER_CELL, 1)
            limit = width * _FLOOR_SLACK * noise_quantile(cells, 1 - _FALSE_ALARM_RATE)
            sums = power.reshape(-1, width) @ np.ones(width, np.float32) if width > 1 else power
            is_loud |= ~(sums.reshape(len(power), -1).max(axis=1) < limit)
        # Where a finer scale has seen something, it knows better when that was.
        grouped = is_busy[: len(power) * group].reshape(-1, group)
        grouped[is_loud & ~grouped.any(axis=1)] = True
    return is_busy


def _parts(block: IqBlock, is_busy: Array, bins: int) -> Iterator[IqBlock]:
    """Each busy stretch with enough quiet around it for the detector to find the floor."""
    core_start, core_stop = block.lead_samples, block.lead_samples + block.core_samples
    is_kept = np.zeros_like(is_busy)
    pause_frames = min(int(_MAX_PAUSE_S * block.stream.rate_hz / bins), len(is_busy) // 8)
    for start, stop in runs(is_busy, max(pause_frames, 2 * _FRAMES_PER_STRETCH)):
        if (stop + 1) * bins > core_start and (start - 1) * bins < core_stop:
            padding = max(_MIN_PADDING_FRAMES, round(_PADDING_SHARE * (stop - start)))
            is_kept[max(start - padding, 0) : stop + padding] = True
    width = FORMATS[block.stream.format].sample_bytes
    for start, stop in runs(is_kept):
        start, stop = start * bins, block.sample_count if stop == len(is_kept) else stop * bins
        first, last = max(start, core_start), min(stop, core_stop)
        if first < last:
            first_sample = block.first_sample + first - core_start
            data = block.data[start * width : stop * width]
            yield IqBlock(block.stream, first_sample, data, first - start, last - first)
