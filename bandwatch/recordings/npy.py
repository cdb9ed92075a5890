"""NumPy files: one run of samples, or ready-cut frames."""

import math
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from bandwatch.arrays import Array
from bandwatch.blocks import MAX_CORE_SAMPLES
from bandwatch.recordings.encodings import ENCODINGS, Encoding
from bandwatch.recordings.errors import RecordingError
from bandwatch.recordings.inputs import CHUNK_BYTES, Input
from bandwatch.recordings.names import read_name
from bandwatch.recordings.options import ReaderOptions
from bandwatch.recordings.recording import Capture, Recording

NOMINAL_FRAME_RATE_HZ = 1e6  # the frames of data sets have no rate, and their labels need none


def is_npy(source: Input) -> bool:
    return source.head.startswith(npy_format.MAGIC_PREFIX) or source.path.suffix.lower() == ".npy"


def open_npy(source: Input, options: ReaderOptions) -> Recording:
    pairs = _map_pairs(source)
    encoding = Encoding(pairs.dtype.kind, 8 * pairs.dtype.itemsize)
    if encoding.name not in ENCODINGS:
        encoding = ENCODINGS["cf64"]
    row_count, row_samples = len(pairs), math.prod(pairs.shape[1:-1])
    frame_length = row_samples if pairs.ndim == 3 else None
    if row_samples > MAX_CORE_SAMPLES // 2:
        raise RecordingError(
            f"its rows of {row_samples} samples are too long for frames; save a 1-D array"
        )

    def read() -> Iterator[bytes]:
        step = max(1, CHUNK_BYTES // (row_samples * encoding.sample_bytes))
        for row in range(0, row_count, 4 * step):
            # Mapped afresh each time, so that the pages already read leave our memory.
            rows = _map_pairs(source)[row : row + 4 * step]
            for first in range(0, len(rows), step):
                yield rows[first : first + step].astype(encoding.dtype).tobytes()

    name = read_name(source.path)
    rate_hz = options.choose_rate_hz(name.rate_hz, frame_length and NOMINAL_FRAME_RATE_HZ)
    capture = Capture(
        read,
        encoding,
        rate_hz,
        options.choose_center_hz(name.center_hz(rate_hz)),
        row_count * row_samples,
        name.unix_ns,
    )
    return Recording([capture], options.swap_iq, frame_length)


def _map_pairs(source: Input) -> Array:
    """The array with I and Q as its last axis: (samples, 2) or (frames, frame_length, 2)."""
    array = _map(source)
    shape = array.shape
    if array.dtype.kind == "c" and array.ndim in (1, 2):
        is_one_run = array.ndim == 2 and (shape[1] == 1 or (shape[0] == 1 and shape[1] > 2**13))
        array = array.reshape(-1) if is_one_run else array
        return array[..., None].view(array.real.dtype)
    if array.dtype.kind != "c" and array.ndim in (2, 3) and 2 in shape[-2:]:
        return array if shape[-1] == 2 else array.swapaxes(-1, -2)
    raise RecordingError(
        f"its {array.dtype} array of shape {shape} is not IQ; "
        "save complex samples, or I and Q along an axis of length 2"
    )


def _map(source: Input) -> Array:
    """Unlike `numpy.load`, this reads a file that was cut short up to the cut."""
    if source.size is None:
        raise RecordingError("a .npy file cannot be read from a pipe; give its name")
    with source.open() as file:
        try:
            is_first_version = npy_format.read_magic(file) == (1, 0)
            shape, is_fortran, dtype = (
                npy_format.read_array_header_1_0(file)
                if is_first_version
                else npy_format.read_array_header_2_0(file)
            )
        except (ValueError, TypeError, SyntaxError, TokenError):
            raise RecordingError("its .npy header is missing or broken") from None
        if dtype.kind not in "uifc":
            raise RecordingError(f"it holds {dtype.name} values, not IQ samples")
        if not shape or min(shape) <= 0:
            raise RecordingError("it holds no samples")
        value_count = (source.size - file.tell()) // dtype.itemsize
        if not is_fortran:
            shape = (min(shape[0], value_count // math.prod(shape[1:])), *shape[1:])
        if not 0 < math.prod(shape) <= value_count:
            raise RecordingError("it is cut short")
        return np.memmap(file, dtype, "r", file.tell(), shape, "F" if is_fortran else "C")
