"""The IQ detector: from a block of samples to a channel for each transmission in it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bandwatch.arrays import Floats, Samples
from bandwatch.detection.iq.association import Scorer, associate, learned_scorer
from bandwatch.detection.iq.components import find_components
from bandwatch.detection.iq.floor import estimate_floor
from bandwatch.detection.iq.pairs import pair_table
from bandwatch.detection.iq.receiver import clipped_shares, dc_offset, own_line
from bandwatch.dsp.baseband import basebands
from bandwatch.dsp.channel import Channel, channelise
from bandwatch.dsp.stft import Box, Stft, stft
from bandwatch.results import Tally

MIN_SAMPLES = 256
MAX_EMISSIONS = 512  # in one block; the weakest beyond that are counted as overflow
MAX_COMPONENTS = 2048  # association takes time with their square; the rest are overflow too
RAISED_FLOOR, GAIN_STEP = "raised noise floor", "gain step"


class Detection(NamedTuple):
    channel: Channel
    artefact: str | None = None


class _Signal(NamedTuple):
    box: Box
    artefact: str | None
    channel: Callable[[float], Channel]  # from the samples for each unit of bandwidth


def detect(
    samples: Samples,
    rate_hz: float,
    samples_per_bandwidth: float,
    core: range,
    tally: Tally,
    explain: bool = False,
    scorer: Scorer = learned_scorer,
) -> list[Detection]:
    """The transmissions that reach into `core`, by start and then by frequency.

    Full scale is 1. Artefacts are counted in `tally`; with `explain` they also follow the rest.
    """
    found: list[Detection] = []
    artefacts: list[Detection] = []
    for box, artefact, channel in _signals(samples, rate_hz, scorer, tally):
        if box.stop <= core.start or box.start >= core.stop:
            continue
        if artefact:
            tally.artefacts[artefact] += 1
            artefacts += [Detection(channel(samples_per_bandwidth), artefact)] if explain else []
        elif len(found) < MAX_EMISSIONS:
            found.append(Detection(channel(samples_per_bandwidth)))
        else:
            tally.overflow += 1
    return sorted(found, key=lambda one: (one.channel.start, one.channel.offset)) + artefacts


def _signals(samples: Samples, rate_hz: float, scorer: Scorer, tally: Tally) -> Iterator[_Signal]:
    """All that the block holds, the strongest first."""
    if len(samples) < MIN_SAMPLES or not (centred := samples - dc_offset(samples)).any():
        return
    view = stft(centred)
    clipped = clipped_shares(samples, view.long.hop)
    floor = estimate_floor(view, clipped)
    boxes = find_components(view, floor)
    if len(boxes) > MAX_COMPONENTS:
        tally.overflow += len(boxes) - MAX_COMPONENTS
        energies = [view.long.cells(box).sum() for box in map(Box._make, boxes.tolist())]
        boxes = boxes[np.argsort(energies)[-MAX_COMPONENTS:]]
    if len(boxes):
        table = partial(pair_table, view, floor, clipped=clipped, rate_hz=rate_hz)
        pairs, reasons = associate(boxes, table, scorer)
        found, wholes = pairs.basebands, map(Box._make, pairs.boxes.tolist())
        for box, place, share, reason in zip(
            wholes, pairs.order, pairs.clipped, reasons, strict=True
        ):
            channel = partial(channelise, found, place, floor.under(box), len(samples), share)
            yield _Signal(box, own_line(view, floor, box, found[place]) or reason, channel)
    lowest = np.full_like(floor.noise, floor.noise.min())
    for reason, own, noise in (
        (RAISED_FLOOR, floor.raised, lowest),
        (GAIN_STEP, floor.stepped, floor.noise),
    ):
        for box in own:
            yield _Signal(box, reason, partial(_lone_channel, view, box, noise))


def _lone_channel(view: Stft, box: Box, noise: Floats, samples_per_bandwidth: float) -> Channel:
    found = basebands(view, np.array([box]))
    return channelise(found, 0, noise, view.sample_count, 0, samples_per_bandwidth)


def warm_up() -> None:
    """Load the compiled loops now, not while blocks wait. A machine's first run compiles them."""
    noise = np.random.default_rng(0).standard_normal(2**15, np.float32).view(np.complex64)
    times = np.arange(len(noise))
    burst = 3 * (np.exp(1j * times) + np.exp(2j * times)) * (times > len(times) // 2)
    detect((noise + burst).astype(np.complex64), 1e6, 2.5, range(len(noise)), Tally())
