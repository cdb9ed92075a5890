"""Write SigMF pairs: samples, and annotations that inspectrum and IQEngine draw."""

import json
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from bandwatch.arrays import Samples
from bandwatch.blocks import FORMATS, Stream
from bandwatch.errors import BandwatchError
from bandwatch.recordings import Annotation
from bandwatch.recordings.sigmf_files import DATA_SUFFIX, META_SUFFIX

SIGMF_VERSION = "1.2.0"
_DATATYPES = {"cu8": "cu8", "cs8": "ci8", "cs16": "ci16_le", "cf32": "cf32_le"}


class SigmfWriter:
    """Streams samples to a new pair, whose metadata is written on a clean exit from `with`.

    It never overwrites a file, and it leaves nothing behind if it fails.
    """

    def __init__(self, path: str | PathLike[str], provenance: dict[str, Any]) -> None:
        path = Path(path)
        stem = path.stem if path.suffix in (META_SUFFIX, DATA_SUFFIX, ".sigmf") else path.name
        self.meta_path = path.parent / (stem + META_SUFFIX)
        self._data_path = path.parent / (stem + DATA_SUFFIX)
        for target in (self.meta_path, self._data_path):
            if target.exists():
                raise BandwatchError(f"{target} exists and is never overwritten; use another name")
        self._provenance = provenance
        self._streams: list[tuple[int, Stream]] = []  # each with its first sample
        self._sample_count = 0

    def __enter__(self) -> Self:
        self.meta_path.parent.mkdir(parents=True, exist_ok=True)
        self._data = self._data_path.open("xb")
        # A nameless database spills to disk, so any number of annotations can be sorted.
        self._notes = sqlite3.connect("")
        self._notes.execute("CREATE TABLE notes (sample_start INTEGER, json TEXT)")
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        is_whole = False
        try:
            self._data.close()
            if kind is None:
                self._write_meta()
                is_whole = True
        finally:
            self._notes.close()
            if not is_whole:
                self._data_path.unlink()

    def write(self, stream: Stream, data: bytes | memoryview) -> None:
        """Append samples. A change of stream begins a new capture."""
        if not self._streams or self._streams[-1][1] != stream:
            first = self._streams[0][1] if self._streams else stream
            if (stream.format, stream.rate_hz) != (first.format, first.rate_hz):
                raise BandwatchError("one SigMF pair cannot hold two rates or formats; unpack it")
            self._streams.append((self._sample_count, stream))
        self._sample_count += self._data.write(data) // FORMATS[stream.format].sample_bytes

    def annotate(self, annotation: Annotation) -> None:
        """Mark samples that have been written. Any order will do."""
        rate_hz = self._streams[0][1].rate_hz
        start = min(max(round(annotation.start_s * rate_hz), 0), self._sample_count - 1)
        end = round((annotation.start_s + annotation.duration_s) * rate_hz)
        fields: dict[str, object] = {
            "sample_start": start,
            "sample_count": max(min(end, self._sample_count) - start, 1),
            "label": annotation.label,
            "comment": annotation.comment or None,
            "generator": annotation.generator or None,
        }
        if annotation.offset_hz is not None and annotation.bandwidth_hz is not None:
            _, stream = self._streams[bisect_right(self._streams, start, key=lambda s: s[0]) - 1]
            middle_hz = (stream.center_hz or 0) + annotation.offset_hz
            fields["freq_lower_edge"] = float(middle_hz - annotation.bandwidth_hz / 2)
            fields["freq_upper_edge"] = float(middle_hz + annotation.bandwidth_hz / 2)
        self._notes.execute("INSERT INTO notes VALUES (?, ?)", (start, json.dumps(_core(fields))))

    def _write_meta(self) -> None:
        stream = self._streams[0][1]
        top = self._provenance | {
            "datatype": _DATATYPES[stream.format],
            "sample_rate": float(stream.rate_hz),
            "version": SIGMF_VERSION,
        }
        captures = [_core(_capture(*entry)) for entry in self._streams]
        opening = json.dumps({"global": _core(top), "captures": captures}, indent=2)
        notes = self._notes.execute("SELECT json FROM notes ORDER BY sample_start, rowid")
        with self.meta_path.open("x", encoding="utf-8") as meta:
            meta.write(opening.removesuffix("\n}") + ',\n  "annotations": [')
            meta.writelines(f"{',' * (i > 0)}\n    {note}" for i, (note,) in enumerate(notes))
            meta.write("\n  ]\n}\n")


def _core(fields: dict[str, Any]) -> dict[str, Any]:
    return {f"core:{key}": value for key, value in fields.items() if value is not None}


def _capture(first_sample: int, stream: Stream) -> dict[str, object]:
    fields: dict[str, object] = {"sample_start": first_sample, "frequency": stream.center_hz}
    if stream.start_unix_ns is not None:
        unix_us = round(stream.start_unix_ns // 1000 + first_sample * 1e6 / stream.rate_hz)
        time = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=unix_us)
        fields["datetime"] = time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return fields


def write_sigmf(
    path: str | PathLike[str],
    samples: Samples,
    rate_hz: float,
    center_hz: float | None,
    annotations: Iterable[Annotation],
    description: str = "",
) -> Path:
    """Save samples (n,) as a new cf32 pair, and return the path of its metadata."""
    stream = Stream("", "", "cf32", rate_hz, center_hz)
    with SigmfWriter(path, {"description": description or None}) as writer:
        writer.write(stream, np.ascontiguousarray(samples, "<c8").data)
        for annotation in annotations:
            writer.annotate(annotation)
    return writer.meta_path
