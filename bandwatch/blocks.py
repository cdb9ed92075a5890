"""Blocks: the pieces, each able to stand alone, into which a stream of samples is cut."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array, Samples
from bandwatch.errors import BandwatchError

MIN_RATE_HZ, MAX_RATE_HZ = 100.0, 10e9
MAX_CENTER_HZ = 1e12
MAX_UNIX_NS = 9 * 10**18  # in the year 2255; records hold times in 64 bits
MIN_CORE_SAMPLES, MAX_CORE_SAMPLES = 2**14, 2**19
MARGINS_PER_CORE = 16
MAX_BLOCK_SAMPLES = MAX_CORE_SAMPLES + 2 * MAX_CORE_SAMPLES // MARGINS_PER_CORE
_SAFE_PEAKS = (2.0**-6, 2.0**6)  # within these, fourth powers stay within float32


class BlockError(BandwatchError):
    """A block that can never be processed."""


def check_rate(rate_hz: float) -> None:
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise BlockError(
            f"sample rate {rate_hz:g} S/s is outside {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g}"
        )


def check_center(center_hz: float | None) -> None:
    if center_hz is not None and not 0 <= center_hz <= MAX_CENTER_HZ:
        raise BlockError(f"centre frequency {center_hz:g} Hz is outside 0 to {MAX_CENTER_HZ:g}")


@dataclass(frozen=True)
class SampleFormat:
    """How I and Q are stored: value = (stored - zero) / full_scale."""

    dtype: str
    zero: float
    full_scale: float

    @property
    def sample_bytes(self) -> int:
        return 2 * np.dtype(self.dtype).itemsize


FORMATS = {
    "cu8": SampleFormat("u1", 127.5, 128),
    "cs8": SampleFormat("i1", 0, 128),
    "cs16": SampleFormat("<i2", 0, 32768),
    "cf32": SampleFormat("<f4", 0, 1),
}


@dataclass(frozen=True)
class Stream:
    """What all the blocks of one tuning of one receiver, or of one file, have in common."""

    source: str
    stream_id: str
    format: str
    rate_hz: float
    center_hz: float | None = None
    start_unix_ns: int | None = None  # the time of sample 0
    gain_db: float | None = None
    label: str | None = None  # what every emission in it is known to be

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise BlockError(f"sample format {self.format!r} is not one of {', '.join(FORMATS)}")
        check_rate(self.rate_hz)
        check_center(self.center_hz)


@dataclass(frozen=True)
class SampleRun:
    """Consecutive samples of a stream, in the receiver's own format."""

    stream: Stream
    first_sample: int
    data: bytes

    def __post_init__(self) -> None:
        sample_bytes = FORMATS[self.stream.format].sample_bytes
        if not self.data or len(self.data) % sample_bytes:
            raise BlockError(f"{len(self.data)} bytes are not whole {self.stream.format} samples")
        if self.sample_count > MAX_BLOCK_SAMPLES:
            raise BlockError(f"{self.sample_count} samples in a block; at most {MAX_BLOCK_SAMPLES}")
        if self.first_sample < 0:
            raise BlockError(f"the first sample's index is negative: {self.first_sample}")
        if self.stream.format == "cf32" and not np.isfinite(self.components()).all():
            raise BlockError(f"the samples near {self.start_s:.2f} s hold NaN or infinity")

    @property
    def sample_count(self) -> int:
        return len(self.data) // FORMATS[self.stream.format].sample_bytes

    @property
    def start_s(self) -> float:
        return self.first_sample / self.stream.rate_hz

    def components(self) -> Array:
        """I, Q, I, Q ... as stored: (2 * sample_count,), read-only."""
        return np.frombuffer(self.data, FORMATS[self.stream.format].dtype)

    def samples(self) -> Samples:
        """Every sample, margins included, with full scale at 1: (sample_count,)."""
        form = FORMATS[self.stream.format]
        values = np.subtract(self.components(), np.float32(form.zero), dtype=np.float32)
        values *= np.float32(1 / form.full_scale)
        return values.view(np.complex64)

    def at_safe_level(self) -> tuple[Samples, float]:
        """The samples over a scale, and that scale. Floats come at any level."""
        samples = self.samples()
        if self.stream.format != "cf32":
            return samples, 1.0
        parts = samples.view(np.float32)
        peak = float(max(parts.max(), -parts.min()))
        if peak == 0 or _SAFE_PEAKS[0] <= peak <= _SAFE_PEAKS[1]:
            return samples, 1.0
        exponent = math.frexp(peak)[1] + 1  # and so clear of the rails
        return np.ldexp(parts, -exponent).view(np.complex64), 2.0**exponent


@dataclass(frozen=True)
class IqBlock(SampleRun):
    """Raw air. `data` is a lead margin, the core, and a tail margin; `first_sample` is the core's.

    The margins give context. Results cover the core only, and the cores of a stream tile it.
    """

    lead_samples: int
    core_samples: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.lead_samples < self.lead_samples + self.core_samples <= self.sample_count:
            raise BlockError(
                f"a margin of {self.lead_samples} and a core of {self.core_samples} samples "
                f"do not fit a block of {self.sample_count}"
            )


@dataclass(frozen=True)
class FrameBlock(SampleRun):
    """Ready-cut frames, end to end, each holding one centred signal. They skip the search."""

    frame_length: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frame_length < 1 or self.sample_count % self.frame_length:
            raise BlockError(
                f"{self.sample_count} samples are not whole frames of {self.frame_length}"
            )


def core_samples_for(rate_hz: float) -> int:
    """The power of two nearest to a quarter of a second, within the limits."""
    return min(max(1 << round(math.log2(rate_hz / 4)), MIN_CORE_SAMPLES), MAX_CORE_SAMPLES)


def cut_blocks(stream: Stream, chunks: Iterable[bytes], first_sample: int = 0) -> Iterator[IqBlock]:
    """Cut bytes, chunked in any way, into blocks. A trailing part of a sample is dropped."""
    width = FORMATS[stream.format].sample_bytes
    core = core_samples_for(stream.rate_hz)
    margin = core // MARGINS_PER_CORE
    held: deque[bytes] = deque()
    held_from = held_to = 0  # in bytes of the stream
    done = 0  # samples that earlier cores covered

    def next_block() -> IqBlock:
        end = held_to // width
        length = min(core, end - done)
        # A short last core borrows a longer lead, so that it is judged in as much context.
        lead = min(done, max(margin, core - length))
        span = (done - lead) * width, min(end, done + core + margin) * width
        data = _joined(held, *(place - held_from for place in span))
        return IqBlock(stream, first_sample + done, data, lead, length)

    for chunk in chunks:
        held.append(bytes(chunk))  # a buffer may be filled again
        held_to += len(chunk)
        while held_to // width >= done + core + margin:
            yield next_block()
            while held_from + len(held[0]) <= done * width:
                held_from += len(held.popleft())
            done += core
    while held_to // width > done:
        yield next_block()
        done += core


def _joined(chunks: Iterable[bytes], start: int, stop: int) -> bytes:
    """`b"".join(chunks)[start:stop]`, in one copy."""
    parts = []
    for chunk in chunks:
        parts.append(memoryview(chunk)[max(start, 0) : max(stop, 0)])
        start, stop = start - len(chunk), stop - len(chunk)
    return b"".join(parts)
