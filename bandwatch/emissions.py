"""Place what the front end finds in a block in the stream that the block came from."""

import hashlib
import math
from dataclasses import replace

import numpy as np
import scipy.fft

from bandwatch.blocks import FrameBlock, IqBlock, SampleRun
from bandwatch.dsp.channel import Channel
from bandwatch.dsp.measures import FRONT_END
from bandwatch.dsp.spectra import order_statistic, power_of
from bandwatch.dsp.transforms import unit_power
from bandwatch.evidence import as_cs8
from bandwatch.results import Cut, Emission, Tally


def emission_id(source: str, stream_id: str, *position: int) -> str:
    """The same for the same place in the same stream, however often it is replayed."""
    return hashlib.blake2b(repr((source, stream_id, *position)).encode(), digest_size=8).hexdigest()


def find_emissions(
    block: IqBlock, samples_per_bandwidth: float, tally: Tally | None = None, explain: bool = False
) -> list[tuple[Emission, Channel]]:
    """The emissions that reach into the block's core. Their channels include the margins.

    What is left out is added to `tally`. With `explain`, the artefacts follow, marked.
    """
    from bandwatch.detection.iq.detector import detect  # loads Numba, which few services need

    samples, scale = block.at_safe_level()
    core = range(block.lead_samples, block.lead_samples + block.core_samples)
    rate_hz, found = block.stream.rate_hz, []
    detections = detect(samples, rate_hz, samples_per_bandwidth, core, tally or Tally(), explain)
    for index, (channel, artefact) in enumerate(detections):
        start, stop = max(channel.start, core.start), min(channel.stop, core.stop)
        if not (on_samples := int(np.diff(channel.on.clip(core.start, core.stop)).sum())):
            continue
        emission = _emission(
            block,
            (index, FRONT_END),  # another front end finds other signals at the same places
            range(start - core.start, stop - core.start),
            offset=channel.offset,
            bandwidth=channel.bandwidth,
            snr=channel.snr,
            power=channel.power * scale**2,
            cut=Cut(Cut.START * (channel.start < start) | Cut.END * (channel.stop > stop)),
            excerpt=as_cs8(channel.excerpt).tobytes(),
            excerpt_rate=channel.excerpt_rate,
        )
        marked = replace(emission, occupancy=on_samples / (stop - start), artefact=artefact)
        found.append((marked, channel))
    return found


def frame_emissions(block: FrameBlock) -> list[Emission]:
    """One for each frame, as wide as the band; the quietest bins stand in for the noise."""
    frames = block.samples().reshape(-1, block.frame_length)
    window = np.hanning(block.frame_length + 2)[1:-1].astype(np.float32)
    spectra = power_of(scipy.fft.fft(unit_power(frames) * window)) + 1e-20
    noise = order_statistic(spectra, 0.25) / -math.log(0.75)
    snrs = np.maximum(spectra.mean(axis=1) / noise - 1, 0.01)
    powers = 2 * np.square(frames.view(np.float32), dtype=np.float64).mean(axis=1)
    return [
        _emission(
            block,
            (index,),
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


def _emission(
    block: SampleRun,
    place: tuple[int, ...],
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
        id=emission_id(stream.source, stream.stream_id, block.first_sample, *place),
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
