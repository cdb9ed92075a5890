"""Place what the front end finds in a block in the stream that the block came from."""

import hashlib
import math

import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.blocks import FORMATS, FrameBlock, IqBlock, SampleRun
from bandwatch.dsp.channel import Channel
from bandwatch.dsp.detection import detect
from bandwatch.dsp.fourier import fft
from bandwatch.dsp.kernels import COMPILED, Kernels
from bandwatch.dsp.spectra import order_statistic, power_of
from bandwatch.dsp.transforms import unit_power
from bandwatch.evidence import as_cs8
from bandwatch.results import Cut, Emission

EXCERPT_SAMPLES = 4608  # the span of the longest default frame
_SAFE_PEAKS = (2.0**-6, 2.0**6)  # within these, fourth powers stay within float32


def emission_id(source: str, stream_id: str, *position: int) -> str:
    """The same for the same place in the same stream, however often it is replayed."""
    return hashlib.blake2b(repr((source, stream_id, *position)).encode(), digest_size=8).hexdigest()


def find_emissions(
    block: IqBlock, samples_per_bandwidth: float, kernels: Kernels = COMPILED
) -> list[tuple[Emission, Channel]]:
    """The emissions that reach into the block's core. Their channels include the margins."""
    components, scale = _at_safe_level(block)
    rate_hz, full_scale = block.stream.rate_hz, FORMATS[block.stream.format].full_scale
    core_start, core_stop = block.lead_samples, block.lead_samples + block.core_samples
    channels = detect(components, full_scale, rate_hz, samples_per_bandwidth, kernels)
    found = []
    for index, channel in enumerate(channels):
        start, stop = max(channel.start, core_start), min(channel.stop, core_stop)
        if start >= stop:
            continue
        emission = _emission(
            block,
            index,
            range(start - core_start, stop - core_start),
            offset=channel.offset,
            bandwidth=channel.bandwidth,
            snr=channel.snr,
            power=channel.power * scale**2,
            cut=Cut(Cut.START * (channel.start < start) | Cut.END * (channel.stop > stop)),
            excerpt=as_cs8(_loudest(channel.samples)).tobytes(),
            excerpt_rate=channel.rate,
        )
        found.append((emission, channel))
    return found


def frame_emissions(block: FrameBlock) -> list[Emission]:
    """One for each frame, as wide as the band; the quietest bins stand in for the noise."""
    frames = block.samples().reshape(-1, block.frame_length)
    window = np.hanning(block.frame_length + 2)[1:-1].astype(np.float32)
    spectra = power_of(fft(unit_power(frames) * window)) + 1e-20
    noise = order_statistic(spectra, 0.25) / -math.log(0.75)
    snrs = np.maximum(spectra.mean(axis=1) / noise - 1, 0.01)
    powers = 2 * np.square(frames.view(np.float32), dtype=np.float64).mean(axis=1)
    return [
        _emission(
            block,
            index,
            range(index * block.frame_length, (index + 1) * block.frame_length),
            offset=0.0,
            bandwidth=1.0,
            snr=snr,
            power=power,
            cut=Cut.NONE,
            excerpt=excerpt.tobytes(),
            excerpt_rate=1.0,
        )
        for index, (snr, power, excerpt) in enumerate(
            zip(snrs.tolist(), powers.tolist(), as_cs8(frames), strict=True)
        )
    ]


def _at_safe_level(block: IqBlock) -> tuple[Array, float]:
    """The block's components over a scale, and that scale. Floats come at any level."""
    components = block.components()
    if block.stream.format != "cf32":
        return components, 1.0
    peak = float(max(components.max(), -components.min()))
    if peak == 0 or _SAFE_PEAKS[0] <= peak <= _SAFE_PEAKS[1]:
        return components, 1.0
    exponent = math.frexp(peak)[1]
    return np.ldexp(components, -exponent), 2.0**exponent


def _loudest(samples: Samples) -> Samples:
    starts = range(0, max(len(samples) - EXCERPT_SAMPLES, 0) + 1, EXCERPT_SAMPLES // 2)
    stretches = (samples[start : start + EXCERPT_SAMPLES] for start in starts)
    return max(stretches, key=lambda stretch: np.vdot(stretch, stretch).real)


def _emission(
    block: SampleRun,
    index: int,
    span: range,
    *,
    offset: float,
    bandwidth: float,
    snr: float,
    power: float,
    cut: Cut,
    excerpt: bytes,
    excerpt_rate: float,
) -> Emission:
    """`span` counts samples from the block's first; frequencies are in cycles a sample."""
    stream = block.stream
    start_s = (block.first_sample + span.start) / stream.rate_hz
    offset_hz = offset * stream.rate_hz
    return Emission(
        id=emission_id(stream.source, stream.stream_id, block.first_sample, index),
        source=stream.source,
        stream_id=stream.stream_id,
        start_s=start_s,
        duration_s=len(span) / stream.rate_hz,
        time_unix_ns=(
            None if stream.start_unix_ns is None else stream.start_unix_ns + round(start_s * 1e9)
        ),
        center_hz=None if stream.center_hz is None else stream.center_hz + offset_hz,
        offset_hz=offset_hz,
        bandwidth_hz=bandwidth * stream.rate_hz,
        snr_db=10 * math.log10(snr),
        power_dbfs=10 * math.log10(power + 1e-100),
        cut=cut,
        excerpt=excerpt,
        excerpt_rate_hz=excerpt_rate * stream.rate_hz,
    )
