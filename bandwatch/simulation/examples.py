"""Training examples: what the front end makes of simulated scenes, its errors included."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import numpy as np
from numpy.random import Generator

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.blocks import MARGINS_PER_CORE, IqBlock, Stream, core_samples_for
from bandwatch.dsp.framing import Framing, cut_frames
from bandwatch.dsp.measures import measure
from bandwatch.emissions import find_emissions
from bandwatch.results import UNKNOWN
from bandwatch.simulation.air import Scene
from bandwatch.simulation.crowds import hopper_scene, mosaic_scene, raster_scene, scatter_scene
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.simulation.matching import sender_of
from bandwatch.simulation.receiver import channel_filtered, upsampled
from bandwatch.simulation.scenes import random_scene
from bandwatch.simulation.shaping import chance, log_uniform

_BATCH_EXAMPLES = 250
_CROWDS = {
    raster_scene: 0.05,
    hopper_scene: 0.012,
    scatter_scene: 0.006,
    mosaic_scene: 0.02,
}  # each has many examples
_SHORT_SAMPLES = 73_728  # most scenes of a few signals are cut to this, to save time


@dataclass(frozen=True)
class Examples:
    frames: Samples  # (n, frame_count, frame_length)
    measures: Floats  # (n, measures)
    labels: Array  # (n,) of str
    snr_db: Floats  # (n,)
    scene: Array  # (n,); examples from one scene share its number


def as_block(scene: Scene) -> IqBlock:
    """A whole scene as one block."""
    stream = Stream("scene", "", "cf32", scene.rate_hz)
    return IqBlock(stream, 0, scene.samples.tobytes(), 0, len(scene.samples))


def training_scene(rng: Generator, crowding: float = 1) -> Scene:
    """As long as a block at its rate, or shorter. `crowding` multiplies the share of crowds."""
    for crowd, share in _CROWDS.items():
        if chance(rng, crowding * share):
            rate_hz = (
                log_uniform(rng, 4e3, 6e6) if crowd is raster_scene else log_uniform(rng, 2e6, 40e6)
            )
            count = _block_samples(rate_hz)
            return crowd(
                rng, rate_hz, count if crowd is raster_scene or chance(rng, 0.4) else count // 2
            )
    # Most recordings are of a dongle's whole band, or of one channel at a sound card's rate.
    rates_hz = [(3e3, 50e6), (200e3, 2.5e6), (3e3, 60e3)][rng.choice(3, p=[0.5, 0.2, 0.3])]
    rate_hz = log_uniform(rng, *rates_hz)
    count = _block_samples(rate_hz)
    count = (
        count if chance(rng, 0.1) else min(count, _SHORT_SAMPLES // int(rng.choice([1, 1, 2, 4])))
    )
    return _sparse_scene(rng, rate_hz, count)


def _block_samples(rate_hz: float) -> int:
    return core_samples_for(rate_hz) // MARGINS_PER_CORE * (MARGINS_PER_CORE + 2)


def _sparse_scene(rng: Generator, rate_hz: float, sample_count: int) -> Scene:
    labels = list(FAMILY_OF)
    snr_range_db = [(2, 25), (15, 45), (40, 75)][rng.choice(3, p=[0.52, 0.4, 0.08])]
    at_bad_site, signal_count = chance(rng, 0.3), None
    if rate_hz > 1e6 and chance(rng, 0.2):  # a cell that is barely heard, or a noisy site
        labels = ["OFDM", UNKNOWN]
        snr_range_db, at_bad_site, signal_count = (-4, 15), chance(rng, 0.6), 1
        sample_count = int(rng.choice([73_728, 147_456, 294_912], p=[0.5, 0.35, 0.15]))
    stretch = rng.choice([1, 4 / 3, 3 / 2, 2, 3], p=[0.85, 0.02, 0.05, 0.03, 0.05])
    count = round(sample_count / stretch)
    scene = random_scene(rng, rate_hz, count, labels, snr_range_db, at_bad_site, signal_count, 100)
    if stretch > 1:
        samples = upsampled(rng, scene.samples, sample_count)
        return replace(scene, samples=samples, rate_hz=rate_hz * sample_count / count)
    low = min(t.offset_hz - 0.55 * t.bandwidth_hz for t in scene.truths) / rate_hz
    high = max(t.offset_hz + 0.55 * t.bandwidth_hz for t in scene.truths) / rate_hz
    samples = scene.samples
    if high - low < 0.8 and chance(rng, 0.4 if rate_hz < 60e3 else 0.1):
        below, above = (log_uniform(rng, 0.01, 0.25) for _ in range(2))
        samples = channel_filtered(rng, samples, max(low - below, -0.46), min(high + above, 0.46))
    elif chance(rng, 0.03):  # a sound card whose Q lags
        samples = (samples.real + 1j * np.roll(samples.imag, 1)).astype(np.complex64)
    # Floats often come at a scale that hides the converter's rails.
    return replace(scene, samples=samples * np.float32(0.3 if chance(rng, 0.25) else 1))


def _batch(framing: Framing, seed: int, count: int, first: int) -> list[Array]:
    """The columns of examples `first` to `first + _BATCH_EXAMPLES` of `count`."""
    rng = np.random.default_rng([seed, first])
    wanted = min(_BATCH_EXAMPLES, count - first)
    rows: list[tuple[Samples, Floats, str, np.float32, int]] = []
    while len(rows) < wanted:
        scene, number = training_scene(rng), first + len(rows)
        for emission, channel in find_emissions(as_block(scene), framing.samples_per_bandwidth):
            if label := sender_of(emission, scene.truths):
                frames = cut_frames(channel.samples, framing)
                measures = measure(channel, scene.rate_hz)
                rows.append((frames, measures, label, np.float32(emission.snr_db), number))
    return [np.array(column) for column in zip(*rows[:wanted], strict=True)]


def simulate_examples(count: int, framing: Framing, seed: int, workers: int = 1) -> Examples:
    """The same seed gives the same examples, whatever the number of workers."""
    make = partial(_batch, framing, seed, count)
    firsts = range(0, count, _BATCH_EXAMPLES)
    if workers == 1:
        batches = list(map(make, firsts))
    else:
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            batches = list(pool.map(make, firsts))
    return Examples(*map(np.concatenate, zip(*batches, strict=True)))
