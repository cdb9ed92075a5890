"""SigMF recordings. The `sigmf` library is slow to import, and maps or loads all the samples."""

import json
import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any

from bandwatch.blocks import MAX_UNIX_NS
from bandwatch.recordings.encodings import Encoding, find_encoding
from bandwatch.recordings.errors import RecordingError
from bandwatch.recordings.inputs import Input, first_pairs, read_chunks
from bandwatch.recordings.names import NameFacts, read_name
from bandwatch.recordings.options import ReaderOptions
from bandwatch.recordings.recording import Annotation, Capture, Recording
from bandwatch.recordings.sigmf_files import (
    ARCHIVE_SUFFIXES,
    DATA_SUFFIX,
    META_SUFFIX,
    Description,
    Member,
    archive_faults,
    find_descriptions,
)

Fields = dict[str, Any]
_PROVENANCE_KEYS = ("author", "description", "hw", "license", "recorder", "geolocation")
_CLOCK_TOLERANCE_NS = 10**6


@dataclass
class _Run:
    """Consecutive SigMF captures with no retune or gap between them."""

    first_sample: int
    center_hz: float | None
    unix_ns: int | None
    lost_samples: float | None  # global_index less sample_start
    byte_spans: list[tuple[int, int]]


def is_sigmf(source: Input) -> bool:
    return source.path.name.lower().endswith((META_SUFFIX, DATA_SUFFIX, *ARCHIVE_SUFFIXES))


def open_sigmf(source: Input, options: ReaderOptions) -> Recording:
    """The recordings of an archive follow one another in time."""
    captures: list[Capture] = []
    annotations: list[Annotation] = []
    elapsed_s = 0.0
    for description in find_descriptions(source.path):
        part = _open_one(description, options)
        shift = round(elapsed_s * part.captures[0].rate_hz)
        captures += [replace(c, first_sample=c.first_sample + shift) for c in part.captures]
        annotations += [replace(a, start_s=a.start_s + elapsed_s) for a in part.annotations]
        elapsed_s += part.duration_s or 0
    return replace(part, captures=captures, annotations=annotations)


def _open_one(description: Description, options: ReaderOptions) -> Recording:
    top, segments, notes = _parse(description.text)
    name = read_name(Path(description.name + META_SUFFIX))
    encoding = options.encoding or _encoding(top)
    rate_hz = options.choose_rate_hz(
        options.rate_hz or _number(top, "sample_rate", "--rate"), name.rate_hz
    )
    data = _find_data(description, top)
    pair_count = _count(top, "num_channels") or 1
    stride = encoding.sample_bytes * pair_count
    # Indices should count from `offset`, but many writers count from the file's start.
    origin = _count(top, "offset")
    origin = origin if origin <= _count(segments[0], "sample_start") else 0
    end_byte = data.size - _count(top, "trailing_bytes")

    # A compressed archive can seek only by reading, so each run hands its file on to the next.
    handed_on: list[tuple[ExitStack, IO[bytes]]] = []

    def read(run: _Run) -> Iterator[bytes]:
        with archive_faults():
            stack, file = handed_on.pop() if handed_on else (new := ExitStack(), data.open(new))
            with stack:
                for start, end in run.byte_spans:
                    file.seek(start)
                    chunks = read_chunks(file, end - start)
                    yield from first_pairs(chunks, encoding.sample_bytes, pair_count)
                if run is not runs[-1]:
                    handed_on.append((stack.pop_all(), file))

    runs = _find_runs(segments, origin, stride, end_byte, rate_hz, name)
    if not runs:
        raise RecordingError(f"{data.name} holds no samples")
    captures = [
        Capture(
            partial(read, run),
            encoding,
            rate_hz,
            options.choose_center_hz(run.center_hz, name.center_hz(rate_hz)),
            sum(end - start for start, end in run.byte_spans) // stride,
            run.unix_ns,
            run.first_sample,
        )
        for run in runs
    ]
    provenance = {key: top[f"core:{key}"] for key in _PROVENANCE_KEYS if f"core:{key}" in top}
    annotations = [_annotation(note, origin, runs, captures, options.swap_iq) for note in notes]
    return Recording(captures, options.swap_iq, annotations=annotations, provenance=provenance)


def _parse(text: bytes) -> tuple[Fields, list[Fields], list[Fields]]:
    try:
        meta = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _broken(f"it is not JSON ({error})") from None
    if not isinstance(meta, dict) or not isinstance(meta.get("global"), dict):
        raise _broken("it has no `global` object")
    lists = {key: meta.get(key) or [] for key in ("captures", "annotations")}
    for key, entries in lists.items():
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise _broken(f"`{key}` is not a list of objects")
    segments = sorted(lists["captures"], key=lambda segment: _count(segment, "sample_start"))
    return meta["global"], segments or [{}], lists["annotations"]


def _broken(cause: str) -> RecordingError:
    return RecordingError(
        f"its SigMF metadata is broken: {cause}; "
        f"to do without it, give the {DATA_SUFFIX} file with --format and --rate"
    )


def _number(fields: Fields, key: str, option: str | None = None) -> float | None:
    value = fields.get(f"core:{key}")
    if value is None:
        return None
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    cause = f"core:{key} is {value!r:.40}, not a number"
    raise RecordingError(f"its {cause}; give {option}") if option else _broken(cause)


def _count(fields: Fields, key: str) -> int:
    count = _number(fields, key) or 0.0
    if not 0 <= count < 2**63 or not count.is_integer():
        raise _broken(f"core:{key} is {count:g}, not a count")
    return int(count)


def _encoding(top: Fields) -> Encoding:
    datatype = str(top.get("core:datatype"))
    if encoding := find_encoding(datatype):
        return encoding
    if datatype.startswith("r"):
        raise RecordingError(
            f"its type {datatype!r:.40} means real samples, not IQ; if they are IQ, give --format"
        )
    raise RecordingError(f"its core:datatype, {datatype!r:.40}, is not a SigMF type; give --format")


def _find_data(description: Description, top: Fields) -> Member:
    """`dataset` is a bare name: metadata can point at no file outside its own folder."""
    names = [description.name + DATA_SUFFIX]
    if dataset := top.get("core:dataset"):
        names.insert(0, Path(str(dataset)).name)
    for name in names:
        if data := description.beside(name):
            return data
    raise RecordingError(f"its samples, {names[0]!r}, are missing")


def _unix_ns(segment: Fields) -> int | None:
    """A time that cannot be read is unknown; the samples are still good."""
    try:
        time = datetime.fromisoformat(str(segment.get("core:datetime")).upper())
    except ValueError:
        return None
    since_epoch = time.replace(tzinfo=time.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    unix_ns = since_epoch // timedelta(microseconds=1) * 1000
    return unix_ns if 0 < unix_ns < MAX_UNIX_NS else None


def _find_runs(
    segments: list[Fields],
    origin: int,
    stride: int,
    end_byte: int,
    rate_hz: float,
    name: NameFacts,
) -> list[_Run]:
    starts = [0, *(_count(segment, "sample_start") - origin for segment in segments[1:])]
    runs: list[_Run] = []
    header_bytes = 0
    for segment, start, end in zip(segments, starts, [*starts[1:], end_byte], strict=True):
        header_bytes += _count(segment, "header_bytes")
        span = (header_bytes + start * stride, min(header_bytes + end * stride, end_byte))
        if span[1] - span[0] < stride:
            continue
        stated_start = _count(segment, "sample_start") - origin
        global_index = _number(segment, "global_index")
        unix_ns = _unix_ns(segment)
        if unix_ns is not None:  # samples before the first capture are read with it
            unix_ns -= round((stated_start - start) * 1e9 / rate_hz)
        run = _Run(
            start,
            _number(segment, "frequency"),
            unix_ns or (None if runs else name.unix_ns),
            None if global_index is None else global_index - stated_start,
            [span],
        )
        if runs and _continues(runs[-1], run, rate_hz):
            runs[-1].byte_spans.append(span)
        else:
            runs.append(run)
    return runs


def _continues(earlier: _Run, later: _Run, rate_hz: float) -> bool:
    if later.center_hz != earlier.center_hz:
        return False
    if later.lost_samples not in (None, earlier.lost_samples or 0):
        return False
    if later.unix_ns is None or earlier.unix_ns is None:
        return later.unix_ns is None
    expected_ns = (later.first_sample - earlier.first_sample) * 1e9 / rate_hz
    return abs(later.unix_ns - earlier.unix_ns - expected_ns) < _CLOCK_TOLERANCE_NS


def _annotation(
    note: Fields, origin: int, runs: list[_Run], captures: list[Capture], swap_iq: bool
) -> Annotation:
    start = max(_count(note, "sample_start") - origin, 0)
    index = max(bisect_right(runs, start, key=lambda run: run.first_sample) - 1, 0)
    capture = captures[index]
    count = _count(note, "sample_count")
    if "core:sample_count" not in note:
        count = max(capture.first_sample + (capture.sample_count or 0) - start, 0)
    low_hz, high_hz = (_number(note, f"freq_{edge}_edge") for edge in ("lower", "upper"))
    offset_hz = bandwidth_hz = None
    if low_hz is not None and high_hz is not None:
        offset_hz = (low_hz + high_hz) / 2 - (runs[index].center_hz or 0)
        offset_hz, bandwidth_hz = -offset_hz if swap_iq else offset_hz, abs(high_hz - low_hz)
    # Before SigMF 1.0, a label went in `description`.
    label = note.get("core:label") or note.get("core:description")
    return Annotation(
        start / capture.rate_hz,
        count / capture.rate_hz,
        offset_hz,
        bandwidth_hz,
        str(label) if label else None,
        str(note.get("core:comment") or ""),
        str(note.get("core:generator") or ""),
    )
