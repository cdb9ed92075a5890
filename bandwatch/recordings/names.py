"""What recorders write into a file's name."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bandwatch.blocks import MAX_UNIX_NS
from bandwatch.recordings.encodings import Encoding, find_encoding
from bandwatch.units import parse_hz

_GQRX = re.compile(r"gqrx_(\d{8})_(\d{6})_(\d+)_(\d+)_fc", re.IGNORECASE)
# Universal Radio Hacker writes an underscore for the decimal point.
_URH = re.compile(r"\d{8}_\d{6}-(\d+(?:_\d+)?[kMG]?)Hz-(\d+(?:_\d+)?[kMG]?)Sps", re.IGNORECASE)
_KIWI = re.compile(r"\d{8}T\d{6}Z_(\d{4,})(?:[_-]|$)", re.IGNORECASE)
_UTC = re.compile(r"(?<!\d)(\d{8})[_T](\d{6})Z", re.IGNORECASE)
_AUDIO = re.compile(r"^audio_\d+Hz|^(SDRSharp|HDSDR)_.*_AF$", re.IGNORECASE)
_SDR_PROGRAM = re.compile(r"(SDRSharp|HDSDR|SDRuno|SDRconnect|baseband)_", re.IGNORECASE)
# In `433_92MHz` and `2_4Msps` the underscore may be a decimal point, or may follow a serial number.
_UNCLEAR = re.compile(r"(?<![a-z\d.,])([1-9]\d\d_\d\d?M(?!sps)|[1-9]_\d+(Msps|GHz))", re.IGNORECASE)
# A number stands alone, so that neither `2M4` nor the 4 in `v1_2,4M` is taken for one.
_NUMBER = r"(?<![a-z\d])(?<!\d[.,])(\d+(?:[.,]\d+)?{unit})(?![a-z\d])"
# To rtl_433, a bare M is always a frequency and a bare k always a rate.
# To a radio amateur, though, 40m is a wavelength.
_FREQUENCY = re.compile(_NUMBER.format(unit=r"(?:[kMG]?Hz|(?-i:M)|(?<=\.\d\d)m)"), re.I)
_RATES = [re.compile(_NUMBER.format(unit=unit), re.I) for unit in ("[kMG]?sps", "k")]


@dataclass(frozen=True)
class NameFacts:
    encoding: Encoding | None
    rate_hz: float | None
    frequencies_hz: set[float]
    unix_ns: int | None
    is_audio: bool = False
    is_by_recorder: bool = True

    def center_hz(self, rate_hz: float) -> float | None:
        """People also write the rate, a bandwidth or a tone in hertz, but none is a tuning."""
        return _only(
            {
                hz
                for hz in self.frequencies_hz
                if self.is_by_recorder or (hz > rate_hz / 2 and hz != rate_hz)
            }
        )


def read_name(path: Path) -> NameFacts:
    # In `g001_433.92M_250k`, what follows the dot is no extension.
    stem = path.name if path.suffix[1:2].isdigit() else path.stem
    encoding = find_encoding(path.suffix)
    if gqrx := _GQRX.search(stem):
        encoding = encoding or find_encoding("cf32")
        return NameFacts(encoding, float(gqrx[4]), {float(gqrx[3])}, _unix_ns(gqrx))
    if urh := _URH.search(stem):
        center_hz, rate_hz = (parse_hz(text.replace("_", ".")) for text in urh.groups())
        return NameFacts(encoding, rate_hz, {center_hz}, None)
    if path.name.lower().endswith("_fc.raw"):
        encoding = find_encoding("cf32")
    kiwi = _KIWI.match(stem)
    clear = _UNCLEAR.sub("?", stem)
    rates_hz = next(filter(None, (_quantities_hz(pattern, clear) for pattern in _RATES)), set())
    return NameFacts(
        encoding,
        _only(rates_hz),
        {float(kiwi[1])} if kiwi else _quantities_hz(_FREQUENCY, clear),
        _unix_ns(_UTC.search(stem)),
        is_audio=bool(_AUDIO.search(stem)),
        is_by_recorder=bool(kiwi or _SDR_PROGRAM.match(stem)),
    )


def _quantities_hz(pattern: re.Pattern[str], stem: str) -> set[float]:
    return {parse_hz(text.replace(",", ".")) for text in pattern.findall(stem)}


def _only(candidates_hz: set[float]) -> float | None:
    """A name with two candidates, such as `433.92M_868M`, says nothing for certain."""
    return min(candidates_hz) if len(candidates_hz) == 1 else None


def _unix_ns(stamp: re.Match[str] | None) -> int | None:
    if stamp:
        with suppress(ValueError):
            unix_ns = int(datetime.fromisoformat(f"{stamp[1]}T{stamp[2]}Z").timestamp()) * 10**9
            return unix_ns if 0 < unix_ns < MAX_UNIX_NS else None
    return None
