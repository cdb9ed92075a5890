"""The compiled loop that turns `date, time, low, high, step, samples, dB, dB ...` into numbers.

No library parses these rows: they are ragged, and spell a missing bin in half a dozen ways.
"""

import enum

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.compiled import compiled
from bandwatch.sweeps.sweep import MAX_BIN_HZ, MAX_LEVEL_DB, MIN_BIN_HZ

# The columns of the table of rows.
DATE_START, DATE_END, DATE_HASH, SECOND_OF_DAY, FIRST_HZ, BIN_HZ, COUNT, IS_UTC, LINE = range(9)
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH, _PLUS, _COMMA, _MINUS, _DOT = b'\t\n\r "#+,-.'
_ZERO, _NINE, _COLON, _A, _E, _F, _I, _M, _N, _P = b"09:aefimnp"
_LOWER_CASE = 0x20
_TENS = 10.0 ** np.arange(64)
# rtl_power's crop rounds the edges and the printed bins separately.
_MOST_SPARE_VALUES = 3


class Fault(enum.IntEnum):
    NONE = 0
    TIME = 1
    RANGE = 2
    LEVEL = 3
    COUNT = 4


@compiled
def _skip_padding(text: Array, at: int, separator: int) -> int:
    while text[at] != separator and (
        text[at] == _SPACE or text[at] == _QUOTE or text[at] == _RETURN or text[at] == _TAB
    ):
        at += 1
    return at


@compiled
def _cell_end(text: Array, at: int, separator: int) -> int:
    while text[at] != separator and text[at] != _NEWLINE:
        at += 1
    return at


@compiled
def _decimal(text: Array, at: int, separator: int) -> tuple[float, int]:
    """The number at `at` and where it ends; NaN if there is no digit."""
    sign = -1.0 if text[at] == _MINUS else 1.0
    if text[at] == _MINUS or text[at] == _PLUS:
        at += 1
    value, digits, decimals = 0.0, 0, 0
    while _ZERO <= text[at] <= _NINE:
        value, digits, at = value * 10 + (text[at] - _ZERO), digits + 1, at + 1
    if text[at] == _DOT or (text[at] == _COMMA and separator != _COMMA):
        at += 1
        while _ZERO <= text[at] <= _NINE:
            if decimals < 12:
                value, decimals = value * 10 + (text[at] - _ZERO), decimals + 1
            at += 1
    if digits + decimals == 0:
        return np.nan, at
    value /= _TENS[decimals]
    if text[at] | _LOWER_CASE == _E:
        shrinks = text[at + 1] == _MINUS
        at += 2 if shrinks or text[at + 1] == _PLUS else 1
        exponent = 0
        while _ZERO <= text[at] <= _NINE:
            exponent, at = min(exponent * 10 + text[at] - _ZERO, _TENS.size - 1), at + 1
        value = value / _TENS[exponent] if shrinks else value * _TENS[exponent]
    return sign * value, at


@compiled
def _means_missing(text: Array, start: int, end: int) -> bool:
    """`nan`, `-inf`, `-nan(ind)`, `-1.#J`, and a spreadsheet's `#NAME?` for any of them."""
    for at in range(start, end):
        if text[at] == _HASH:
            return True
        if at + 2 < end:
            word = text[at] | _LOWER_CASE, text[at + 1] | _LOWER_CASE, text[at + 2] | _LOWER_CASE
            if word == (_N, _A, _N) or word == (_I, _N, _F):
                return True
    return False


@compiled
def _second_of_day(text: Array, at: int, separator: int) -> float:
    """Read `13:47:56.5`, `1:47:56 PM` or `13:47`; NaN if it is none of them."""
    end = _cell_end(text, at, separator)
    hour, at = _decimal(text, _skip_padding(text, at, separator), separator)
    if text[at] != _COLON:
        return np.nan
    minute, at = _decimal(text, at + 1, separator)
    second = 0.0
    if text[at] == _COLON:
        second, at = _decimal(text, at + 1, separator)
    for letter in range(at, end - 1):
        half = text[letter] | _LOWER_CASE
        if text[letter + 1] | _LOWER_CASE == _M and (half == _A or half == _P):  # noqa: SIM109
            hour = hour % 12 + (12 if half == _P else 0)
    if not (0 <= hour < 24 and 0 <= minute < 60 and minute % 1 == 0 and 0 <= second < 61):
        return np.nan
    return hour * 3600 + minute * 60 + second


@compiled
def _read_levels(text: Array, at: int, separator: int, levels: Floats) -> tuple[int, int, int]:
    """Read to the end of the line. Return cells (-1 at a bad one), cells up to the last that is
    not empty, and where reading stopped."""
    cells = filled = 0
    while text[at] != _NEWLINE:
        start = _skip_padding(text, at + 1, separator)
        level, at = _decimal(text, start, separator)
        if text[at] != separator:
            at = _skip_padding(text, at, separator)
        if at > start and (np.isnan(level) or _cell_end(text, at, separator) != at):
            level = np.inf
        at = _cell_end(text, at, separator)
        if at > start:
            filled = cells + 1
            if not abs(level) <= MAX_LEVEL_DB:
                if not np.isfinite(level) and not _means_missing(text, start, at):
                    return -1, filled, start
                level = np.nan
        levels[cells] = level
        cells += 1
    return cells, filled, at


@compiled
def parse_rows(text: Array, separator: int) -> tuple[Array, Floats, Fault, int]:
    """Parse whole lines of bytes, up to the first bad one.

    Return the table of rows, their levels end to end, the fault, and the offset of the fault.
    """
    lines = separators = 0
    for byte in text:
        lines += byte == _NEWLINE
        separators += byte == separator
    rows = np.empty((min(lines, separators // 6 + 1), LINE + 1))
    levels = np.empty(separators + 1, np.float32)
    head = np.empty(4)
    row_count = level_count = at = 0
    fault = Fault.NONE
    for line in range(lines):
        start = at
        while text[at] == separator or _skip_padding(text, at, separator) != at:
            at += 1
        if text[at] == _NEWLINE or text[at] == _HASH:
            at = _cell_end(text, at, _NEWLINE) + 1
            continue
        row = rows[row_count]
        row[DATE_START], row[LINE], date_hash = at, line, 0
        row[DATE_END] = date_end = _cell_end(text, at, separator)
        for byte in text[at:date_end]:
            date_hash = (date_hash * 131 + byte) & (2**48 - 1)
        row[DATE_HASH], row[SECOND_OF_DAY] = date_hash, np.nan
        if text[date_end] == separator:
            row[SECOND_OF_DAY] = _second_of_day(text, date_end + 1, separator)
        if np.isnan(row[SECOND_OF_DAY]):
            fault, at = Fault.TIME, start
            break

        at = _cell_end(text, date_end + 1, separator)
        head[:], has_float_edges = np.nan, False
        for field in range(head.size):
            if text[at] == separator:
                value, end = _decimal(text, _skip_padding(text, at + 1, separator), separator)
                if field == 0:
                    has_float_edges = text[end - 2] == _DOT or value % 1 != 0
                at = _cell_end(text, end, separator)
                if _skip_padding(text, end, separator) == at:
                    head[field] = value
        low_hz, high_hz, bin_hz, samples = head
        if not (abs(low_hz) < 1e12 and low_hz < high_hz and MIN_BIN_HZ <= bin_hz <= MAX_BIN_HZ):
            fault, at = Fault.RANGE, start
            break

        values = levels[level_count:]
        cells, count, at = _read_levels(text, at, separator, values)
        if cells < 0:
            fault = Fault.LEVEL
            break
        spanned = (high_hz - low_hz) / bin_hz
        slack = 0.5 + spanned * 0.005 / bin_hz  # the width is printed to two decimals
        if 0 < count < spanned - slack:
            count = min(cells, round(spanned) + 1)  # missing bins were saved as empty cells
        if count == 0 or not -1 - slack <= count - spanned <= _MOST_SPARE_VALUES + slack:
            fault, at = Fault.COUNT, start
            break

        row[IS_UTC] = False
        last, before = values[count - 1], values[max(count - 2, 0)]
        repeats = count > 1 and (last == before or (np.isnan(last) and np.isnan(before)))
        if samples == 4 * count and abs(count - spanned) < 0.5:  # hackrf_sweep
            row[FIRST_HZ] = low_hz + bin_hz / 2
        elif count - spanned > 0.5 - (slack - 0.5) * repeats and count > 1:  # rtl_power
            count -= 1
            row[FIRST_HZ] = (low_hz + high_hz) / 2 - count // 2 * bin_hz
        else:  # soapy_power
            row[FIRST_HZ], row[IS_UTC] = low_hz, has_float_edges
        row[BIN_HZ], row[COUNT] = bin_hz, count
        row_count, level_count, at = row_count + 1, level_count + count, at + 1
    return rows[:row_count], levels[:level_count], fault, at
