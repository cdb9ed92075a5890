"""What a model was shown of an emission, packed small enough to travel with its result.

An excerpt cannot stand in for it: measures are of the whole channel, and frames are spread over it.
"""

import struct
import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.dsp.framing import Framing
from bandwatch.dsp.measures import BASIC_COUNT, MEASURE_COUNT, MEASURES_VERSION

FORMAT_VERSION = 1
# The two versions, a checksum of the framing, and how many frames, values in each, and measures.
_HEADER = struct.Struct("<BHIIII")
_REAL = np.dtype("<f2")


def as_cs8(rows: Samples) -> Array:
    """From complex (..., length) to int8 (..., 2 * length), each row scaled to its own peak."""
    parts = rows.view(np.float32)
    peaks = np.maximum(np.abs(parts).max(axis=-1, keepdims=True), np.float32(1e-30))
    return np.asarray(np.rint(parts * (127 / peaks)), np.int8)


def from_cs8(data: bytes) -> Samples:
    return np.frombuffer(data, np.int8, len(data) // 2 * 2).astype(np.float32).view(np.complex64)


@cache
def _checksum(framing: Framing | None) -> int:
    if framing is None:
        return 0
    sizes = [framing.frame_length, framing.samples_per_bandwidth, *np.ravel(framing.scales)]
    return zlib.crc32(np.array(sizes, "<f8").tobytes())


def pack(frames: Array, measures: Floats | None, framing: Framing | None) -> list[bytes]:
    """From frames (n, count, length) and measures (n, m). Spectra are real, and have no framing."""
    measures = np.empty((len(frames), 0), np.float32) if measures is None else measures
    sizes = *frames.shape[1:], measures.shape[1]
    header = _HEADER.pack(FORMAT_VERSION, MEASURES_VERSION, _checksum(framing), *sizes)
    packed = frames.astype(_REAL) if framing is None else as_cs8(frames)
    return [
        header + own_measures.tobytes() + own_frames.tobytes()
        for own_measures, own_frames in zip(measures.astype(_REAL), packed, strict=True)
    ]


def unpack(evidence: bytes, framing: Framing | None) -> tuple[Array, Floats] | None:
    """Frames (count, length) and measures (m,), unless another front end or framing made them."""
    parts = _parts(evidence)
    if not parts or parts.checksum != _checksum(framing):
        return None
    if framing and parts.shape != (framing.frame_count, framing.frame_length):
        return None
    body = parts.frames
    frames = np.frombuffer(body, _REAL).astype(np.float32) if framing is None else from_cs8(body)
    return (frames.reshape(parts.shape), parts.measures) if np.isfinite(frames).all() else None


def measures_of(evidence: bytes) -> Floats | None:
    """Those of an IQ emission, whatever its framing."""
    parts = _parts(evidence)
    return parts.measures if parts and parts.checksum else None


class _Parts(NamedTuple):
    checksum: int
    shape: tuple[int, int]
    frames: bytes
    measures: Floats


def _parts(evidence: bytes) -> _Parts | None:
    if len(evidence) <= _HEADER.size:
        return None
    version, measures_version, checksum, count, length, size = _HEADER.unpack_from(evidence)
    split = _HEADER.size + _REAL.itemsize * size
    if version != FORMAT_VERSION or not 0 < len(evidence) - split == 2 * count * length:
        return None
    is_known = measures_version == MEASURES_VERSION and size in (BASIC_COUNT, MEASURE_COUNT)
    if checksum and not is_known:
        return None
    measures = np.frombuffer(evidence[_HEADER.size : split], _REAL).astype(np.float32)
    is_finite = np.isfinite(measures).all()
    return _Parts(checksum, (count, length), evidence[split:], measures) if is_finite else None
