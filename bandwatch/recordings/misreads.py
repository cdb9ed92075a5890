"""Refuse samples that are being misread, and name the format that fits them."""

from collections.abc import Iterator

import numpy as np

from bandwatch.arrays import Array
from bandwatch.recordings.audio import sounds_like_audio
from bandwatch.recordings.encodings import ENCODINGS, Encoding
from bandwatch.recordings.errors import RecordingError
from bandwatch.recordings.symptoms import find_symptom

_ROW_BYTES = 48  # whole samples in every encoding
_MIN_PROBE_BYTES, _MAX_PROBE_BYTES = 2**11, 2**18
_MAX_JUDGED = 3


def checked(
    chunks: Iterator[bytes], encoding: Encoding, may_be_audio: bool, is_in_sound_file: bool
) -> Iterator[bytes]:
    """Pass the chunks on, but judge the first that is not silent before it goes.

    Noise on a DC offset never crosses zero, so it hides the wrong signedness until a burst comes:
    the first chunks that reach both rails are judged too.
    """
    judged = 0
    for chunk in chunks:
        is_due = not judged or (judged < _MAX_JUDGED and _reaches_both_rails(chunk, encoding))
        if is_due and (probe := _probe(chunk)):
            _check_encoding(probe, encoding)
            if may_be_audio and not judged:
                _refuse_audio(encoding.components(probe), is_in_sound_file)
            judged += 1
        yield chunk


def advice(data: bytes) -> str:
    """What to tell someone who has not said how `data` is stored."""
    if encoding := _first_fit(_probe(data)):
        return f"they look like {encoding.name}: try --format {encoding.name}"
    return "if they are IQ, give --format, such as --format cu8"


def _check_encoding(probe: bytes, encoding: Encoding) -> None:
    if symptom := find_symptom(probe, encoding):
        better = _first_fit(probe)
        remedy = f"try --format {better.name}" if better else "no other --format fits them either"
        raise RecordingError(f"the samples are not {encoding.name} IQ: {symptom}; {remedy}")


def _refuse_audio(pairs: Array, is_in_sound_file: bool) -> None:
    if sounds_like_audio(pairs, is_in_sound_file):
        raise RecordingError(
            "it is audio, not IQ: its spectrum mirrors itself; if it is IQ, give --center"
        )


def _reaches_both_rails(data: bytes, encoding: Encoding) -> bool:
    if encoding.kind == "f":
        return False
    values = encoding.components(data)
    return bool(int(values.max()) - int(values.min()) > 0.97 * 256**values.itemsize)


def _probe(data: bytes) -> bytes:
    """`data` without its digital silence, or nothing if too little is left to judge."""
    count = min(len(data), _MAX_PROBE_BYTES) // _ROW_BYTES
    rows = np.frombuffer(data, np.uint8, count * _ROW_BYTES).reshape(count, _ROW_BYTES)
    lively = rows[1:][(rows[1:] != rows[:-1]).any(axis=1)]
    return lively.tobytes() if lively.size >= _MIN_PROBE_BYTES else b""


def _first_fit(probe: bytes) -> Encoding | None:
    candidates = [ENCODINGS[name] for name in ("cf32", "cf64", "cu8", "cs8", "cs16", "cu16")]
    return next((e for e in candidates if probe and not find_symptom(probe, e)), None)
