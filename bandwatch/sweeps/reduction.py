"""IQ reduced to power spectra, which need about a thousandth of the uplink."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from bandwatch.blocks import FrameBlock, IqBlock
from bandwatch.sweeps.blocks import PsdBlock, PsdStream
from bandwatch.sweeps.cutting import cut_psd_blocks
from bandwatch.sweeps.sweep import Sweep, SweepError

USUAL_BIN_HZ = 4e3
MIN_BINS, MAX_BINS = 128, 2**13


def reduce_to_psd(blocks: Iterable[IqBlock | FrameBlock | PsdBlock]) -> Iterator[PsdBlock]:
    """One sweep for each IQ block, in dBFS a bin."""
    # By id alone: a live stream corrects its start time as it goes.
    for names, run in groupby(blocks, lambda block: (block.stream.source, block.stream.stream_id)):
        sweeps = (sweep for block in run if (sweep := _sweep_of(block)))
        yield from cut_psd_blocks(PsdStream(*names), sweeps)


def _sweep_of(block: IqBlock | FrameBlock | PsdBlock) -> Sweep | None:
    if not isinstance(block, IqBlock):
        raise SweepError("--psd is for raw IQ, not for sweeps or ready-cut frames")
    stream = block.stream
    if stream.center_hz is None:
        raise SweepError("--psd needs the tuned frequency; give --center")
    bins = min(max(2 ** round(math.log2(stream.rate_hz / USUAL_BIN_HZ)), MIN_BINS), MAX_BINS)
    count = block.core_samples // bins
    if not count:
        return None
    segments = block.samples()[block.lead_samples :][: count * bins].reshape(count, bins)
    window = np.hanning(bins + 1)[:-1].astype(np.float32)
    segments -= segments.mean()  # the receiver's DC spike
    segments *= window
    magnitudes = abs(np.fft.fft(segments, norm="forward"))
    power = np.fft.fftshift(np.einsum("ij,ij->j", magnitudes, magnitudes, dtype=np.float64))
    power /= count * (window**2).mean()
    levels_db = 10 * np.log10(power, out=np.full(bins, np.nan), where=power > 0)
    return Sweep(
        (stream.start_unix_ns or 0) / 1e9 + block.start_s,
        stream.start_unix_ns is not None,
        stream.rate_hz / bins,
        np.array([stream.center_hz - stream.rate_hz / 2]),
        np.array([bins]),
        levels_db.astype(np.float32),
    )
