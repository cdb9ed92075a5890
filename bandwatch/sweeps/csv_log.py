"""The CSV logs of rtl_power, hackrf_sweep and soapy_power."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from bandwatch.arrays import Array
from bandwatch.sweeps import csv_rows
from bandwatch.sweeps.clock import Clock, read_date
from bandwatch.sweeps.csv_rows import Fault, parse_rows
from bandwatch.sweeps.sweep import Hops, SweepError

_PROBLEMS = {
    Fault.TIME: "it does not start with a date and a time",
    Fault.RANGE: "its low edge, high edge and bin width are not a range of frequencies in Hz",
    Fault.LEVEL: "a level is not a number",
    Fault.COUNT: "it has too few or too many levels for its range and bin width",
}


def read_csv_hops(pieces: Iterable[tuple[int, bytes]], separator: bytes) -> Iterator[Hops]:
    """Read (number of the first line, whole lines) pieces. Only the last may lack its newline."""
    clock, date_cell, row_bins = Clock(), b"", None
    for first_line, text in pieces:
        is_cut = not text.endswith(b"\n")
        if is_cut:
            # A number that stops short of its decimals may have lost digits.
            text = re.sub(rb"(?<=[\s,;])-?\d*$" if separator == b"," else b"$^", b"nan", text)
            text += b"\n"
        rows, levels_db, fault, fault_at = parse_rows(np.frombuffer(text, np.uint8), separator[0])
        counts = rows[:, csv_rows.COUNT].astype(np.int64)
        if is_cut and row_bins is not None and counts.tolist() != [row_bins]:
            return
        offsets = np.concatenate([[0], np.cumsum(counts)])
        for start, end in _runs(rows[:, csv_rows.DATE_HASH]):
            first = rows[start]
            cell = text[int(first[csv_rows.DATE_START]) : int(first[csv_rows.DATE_END])]
            if cell != date_cell:
                if not (days := read_date(cell.decode(errors="replace"))):
                    line = first_line + int(first[csv_rows.LINE])
                    raise SweepError(f"line {line}: {quoted(cell)} is not a date like 2024-01-31")
                clock.turn_to(days)
            date_cell, row_bins, run = cell, counts[end - 1], rows[start:end]
            yield Hops(
                clock.unix_s(run[:, csv_rows.SECOND_OF_DAY], bool(first[csv_rows.IS_UTC])),
                run[:, csv_rows.BIN_HZ],
                run[:, csv_rows.FIRST_HZ],
                counts[start:end],
                levels_db[offsets[start] : offsets[end]],
                clock.dated,
            )
        if fault != Fault.NONE:
            line = first_line + text.count(b"\n", 0, fault_at)
            raise SweepError(f"line {line}: {_PROBLEMS[fault]}: {quoted(text[fault_at:])}")


def quoted(text: bytes) -> str:
    """The start of a line, safe to print."""
    return repr(text[:72].partition(b"\n")[0].strip().decode(errors="replace"))


def _runs(values: Array) -> Iterable[tuple[int, int]]:
    """(start, end) of each run of equal values."""
    return pairwise([*np.flatnonzero(np.diff(values, prepend=np.nan)).tolist(), values.size])
