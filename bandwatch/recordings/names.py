"""What recorders write into a file's name."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bandwatch.recordings.encodings import Encoding, find_encoding
from bandwatch.units import parse_hz

_GQRX = re.compile(r"gqrx_(\d{8})_(\d{6})_(\d+)_(\d+)_fc", re.IGNORECASE)
# Universal Radio Hacker writes an underscore for the decimal point.
_URH = re.compile(r"\d{8}_\d{6}-(\d+(?:_\d+)?[kMG]?)Hz-(\d+(?:_\d+)?[kMG]?)Sps", re.IGNORECASE)
_KIWI = re.compile(r"\d{8}T\d{6}Z_(\d+)", re.IGNORECASE)
_UTC = re.compile(r"(?<!\d)(\d{8})[_T](\d{6})Z", re.IGNORECASE)
_AUDIO = re.compile(r"^audio_\d+Hz|^(SDRSharp|HDSDR)_.*_AF$", re.IGNORECASE)
# A number stands alone, so that neither `2M4` nor the 4 in `v1_2,4M` is taken for one.
_NUMBER = r"(?<![a-z\d])(?<!\d[.,])(\d+(?:[.,]\d+)?{unit})(?![a-z\d])"
# To rtl_433, a bare M is always a frequency and a bare k always a rate.
# To a radio amateur, though, 40m is a wavelength.
_CENTERS = [
    re.compile(_NUMBER.format(unit=unit), re.I) for unit in ("[kMG]?Hz", r"(?-i:M|(?<=\.\d\d)m)")
]
_RATES = [re.compile(_NUMBER.format(unit=unit), re.I) for unit in ("[kMG]?sps", "k")]


@dataclass(frozen=True)
class NameFacts:
    encoding: Encoding | None
    rate_hz: float | None
    center_hz: float | None
    unix_ns: int | None
    is_audio: bool


def read_name(path: Path) -> NameFacts:
    # In `g001_433.92M_250k`, what follows the dot is no extension.
    stem = path.name if path.suffix[1:2].isdigit() else path.stem
    encoding = find_encoding(path.suffix)
    if gqrx := _GQRX.search(stem):
        encoding = encoding or find_encoding("cf32")
        return NameFacts(encoding, float(gqrx[4]), float(gqrx[3]), _unix_ns(gqrx), False)
    if urh := _URH.search(stem):
        center_hz, rate_hz = (parse_hz(text.replace("_", ".")) for text in urh.groups())
        return NameFacts(encoding, rate_hz, center_hz, None, False)
    if path.name.lower().endswith("_fc.raw"):
        encoding = find_encoding("cf32")
    kiwi = _KIWI.match(stem)
    return NameFacts(
        encoding,
        _only_quantity_hz(_RATES, stem),
        float(kiwi[1]) if kiwi else _only_quantity_hz(_CENTERS, stem),
        _unix_ns(_UTC.search(stem)),
        bool(_AUDIO.search(stem)),
    )


def _only_quantity_hz(patterns: list[re.Pattern[str]], stem: str) -> float | None:
    """A name with two candidates, such as `433.92M_2.4M`, says nothing for certain."""
    for pattern in patterns:
        if found := {parse_hz(text.replace(",", ".")) for text in pattern.findall(stem)}:
            return found.pop() if len(found) == 1 else None
    return None


def _unix_ns(stamp: re.Match[str] | None) -> int | None:
    if stamp:
        with suppress(ValueError):
            return int(datetime.fromisoformat(f"{stamp[1]}T{stamp[2]}Z").timestamp()) * 10**9
    return None
