"""Frequencies as people write and read them."""

import math
import re

from bandwatch.errors import BandwatchError

_PREFIXES = {"G": 1e9, "M": 1e6, "k": 1e3}
_QUANTITY = re.compile(r"(.+?)\s*([kmg]?)(?:hz|sps|s/s)?", re.IGNORECASE)


def parse_hz(text: str) -> float:
    """Read `433.92M`, `250k`, `2.4 MS/s` or `1e6`. Any case will do: nobody means millihertz."""
    try:
        match = _QUANTITY.fullmatch(text.strip())
        exponent = {"k": "e3", "m": "e6", "g": "e9", "": ""}[match[2].lower()] if match else ""
        value = float(match[1] + exponent) if match else math.nan
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise BandwatchError(f"{text!r} is not a frequency or rate; write it like 433.92M or 250k")
    return value


def format_hz(value_hz: float, digits: int = 7) -> str:
    for prefix, scale in _PREFIXES.items():
        if abs(value_hz) >= scale:
            return f"{value_hz / scale:.{digits}g} {prefix}Hz"
    return f"{value_hz:.{digits}g} Hz"
