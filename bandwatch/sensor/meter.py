"""Watches the samples go by, for a sensor's reports: how many, their spectrum, and clipping."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from bandwatch.arrays import Array, Floats, Samples
from bandwatch.blocks import FORMATS, IqBlock, SampleRun, Stream
from bandwatch.dsp.spectra import power_of, row_sums
from bandwatch.sweeps.blocks import PsdBlock
from bandwatch.sweeps.sweep import MAX_LEVEL_DB, Sweep
from bandwatch.v1 import sensors_pb2 as pb

BINS = 512
_SEGMENTS = 64  # of each block: enough for a smooth line, at a sixteenth of the work
_SEGMENTS_PER_DC = 16
_BLOCKS_PER_REPORT = 6
_CLIPPED = 0.99
_STEPS_PER_DB, _TOP_LEVEL = 2, 255

AnyBlock = TypeVar("AnyBlock", bound=SampleRun | PsdBlock)


def segments_of(block: SampleRun, length: int, most: int | None = None) -> Samples:
    """A copy of its samples, or of `most` stretches spread through them: (count, length)."""
    form, count = FORMATS[block.stream.format], block.sample_count // length
    rows = block.components()[: 2 * count * length].reshape(count, 2 * length)
    values = np.subtract(rows[:: -(-count // (most or count))], form.zero, dtype=np.float32)
    values *= np.float32(1 / form.full_scale)
    return values.view(np.complex64)


def periodograms(segments: Samples) -> Floats:
    """The power in each bin, in FFT order, less the DC offset. It changes `segments`."""
    window = np.hanning(segments.shape[1] + 1)[:-1]
    starts = np.arange(0, len(segments), _SEGMENTS_PER_DC)  # a receiver's offset wanders
    counts = np.diff(starts, append=len(segments))
    sums = np.add.reduceat(row_sums(segments), starts)
    segments -= np.repeat(sums / (counts * len(window)), counts).astype(np.complex64)[:, None]
    parts = segments.view(np.float32)
    parts *= np.repeat(window / np.sqrt(np.mean(window**2)), 2).astype(np.float32)
    return power_of(np.fft.fft(segments, norm="forward"))


class Meter:
    """One thread passes blocks through, and another takes readings."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._heard_samples = 0
        self._stream: Stream | None = None
        self._powers: list[Array] = []
        self._clipped_share, self._time_unix_ns = 0.0, 0
        self._sweep: Sweep | None = None
        self._due_s = math.inf  # when the next block should have come

    def is_overdue(self, by_s: float) -> bool:
        return time.monotonic() > self._due_s + by_s

    def watch(self, blocks: Iterable[AnyBlock]) -> Iterator[AnyBlock]:
        for block in blocks:
            if isinstance(block, SampleRun):
                self._add(block)
            yield block

    def watch_sweeps(self, sweeps: Iterable[Sweep]) -> Iterator[Sweep]:
        for sweep in sweeps:
            self._sweep = sweep
            yield sweep

    def _add(self, block: SampleRun) -> None:
        stream = block.stream
        self._due_s = time.monotonic() + block.sample_count / stream.rate_hz
        count = block.core_samples if isinstance(block, IqBlock) else block.sample_count
        with self._turn, np.errstate(all="ignore"):  # floats come at any level
            self._heard_samples += count
            if self._stream and self._stream.stream_id != stream.stream_id:
                self._powers = []
            self._stream = stream
            if len(self._powers) < _BLOCKS_PER_REPORT and block.sample_count >= BINS:
                segments = segments_of(block, BINS, _SEGMENTS)
                self._clipped_share = float(np.mean(abs(segments.view(np.float32)) >= _CLIPPED))
                self._powers.append(periodograms(segments).mean(axis=0))
                end_ns = round((block.first_sample + count) / stream.rate_hz * 1e9)
                start_ns = stream.start_unix_ns
                self._time_unix_ns = time.time_ns() if start_ns is None else start_ns + end_ns

    def read_into(self, report: pb.SensorReport) -> None:
        """The spectrum is of what came since the last reading."""
        with self._turn:
            stream, powers, self._powers = self._stream, self._powers, []
            sweep, self._sweep = self._sweep, None
            time_unix_ns = self._time_unix_ns
        if sweep:
            report.spectrum.CopyFrom(_sweep_spectrum(sweep))
        if not stream:
            return
        report.MergeFrom(
            pb.SensorReport(
                rate_hz=stream.rate_hz,
                center_hz=stream.center_hz,
                gain_db=stream.gain_db,
                heard_samples=self._heard_samples,
                clipped_share=self._clipped_share,
            )
        )
        if powers:
            power = np.fft.fftshift(np.mean(powers, axis=0, dtype=np.float64))
            first_hz = (stream.center_hz or 0) - stream.rate_hz / 2
            spectrum = _spectrum(time_unix_ns, first_hz, stream.rate_hz / BINS, power)
            spectrum.is_tuning_known = stream.center_hz is not None
            report.spectrum.CopyFrom(spectrum)


def _sweep_spectrum(sweep: Sweep) -> pb.Spectrum:
    """Its hops on one grid, as coarse as is needed to fit."""
    starts = np.cumsum(sweep.counts) - sweep.counts
    lowest_hz = float(sweep.first_hz.min())
    shifts = np.rint((sweep.first_hz - lowest_hz) / sweep.bin_hz).astype(np.int64) - starts
    bins = np.repeat(shifts, sweep.counts) + np.arange(len(sweep.levels_db))
    group = int(bins.max(initial=0)) // (2 * BINS) + 1
    is_known = abs(sweep.levels_db) <= MAX_LEVEL_DB
    power = np.where(is_known, 10 ** (sweep.levels_db.clip(None, MAX_LEVEL_DB) / 10.0), 0)
    means = np.bincount(bins // group, power, 1) / np.bincount(bins // group, is_known, 1).clip(1)
    time_unix_ns = round(sweep.time_s * 1e9) if sweep.dated else time.time_ns()
    first_hz = lowest_hz + (group - 1) / 2 * sweep.bin_hz
    spectrum = _spectrum(time_unix_ns, first_hz, group * sweep.bin_hz, means)
    spectrum.is_tuning_known = True
    return spectrum


def _spectrum(time_unix_ns: int, first_hz: float, bin_hz: float, power: Array) -> pb.Spectrum:
    levels_db = 10 * np.log10(np.nan_to_num(power).clip(1e-30, 1e30))
    floor_db = float(np.ceil(levels_db.max())) - _TOP_LEVEL / _STEPS_PER_DB
    levels = np.rint((levels_db - floor_db) * _STEPS_PER_DB).clip(0).astype(np.uint8)
    return pb.Spectrum(
        time_unix_ns=time_unix_ns,
        first_hz=first_hz,
        bin_hz=bin_hz,
        floor_db=floor_db,
        levels=levels.tobytes(),
    )
