"""The ways in which I and Q are stored, and their conversion to a format that blocks carry."""

from dataclasses import dataclass

import numpy as np

from bandwatch.arrays import Array
from bandwatch.blocks import FORMATS
from bandwatch.recordings.errors import RecordingError

_KIND_LETTERS = {"u": "u", "i": "s", "f": "f"}


@dataclass(frozen=True)
class Encoding:
    kind: str  # NumPy's letter: u, i or f
    bits: int  # of I alone
    big_endian: bool = False

    @property
    def name(self) -> str:
        return f"c{_KIND_LETTERS[self.kind]}{self.bits}{'_be' * self.big_endian}"

    @property
    def sample_bytes(self) -> int:
        return self.bits // 4

    @property
    def dtype(self) -> str:
        return f"{'>' if self.big_endian else '<'}{self.kind}{self.bits // 8}"

    @property
    def block_format(self) -> str:
        """The format in which blocks carry these samples."""
        if self.bits == 8:
            return self.name
        return "cs16" if self.bits == 16 else "cf32"

    def components(self, data: bytes) -> Array:
        """The whole samples in `data`: (n, 2). 24-bit values fill the top of 32 bits."""
        count = len(data) // self.sample_bytes * 2
        if self.bits == 24:
            padded = np.zeros((count, 4), np.uint8)
            padded[:, 1:] = np.frombuffer(data, np.uint8, 3 * count).reshape(count, 3)
            return padded.view("<i4").reshape(-1, 2)
        return np.frombuffer(data, self.dtype, count).reshape(-1, 2)

    def to_block_format(self, data: bytes, swap_iq: bool) -> bytes:
        if self.name in FORMATS and not swap_iq:
            return data
        values = self.components(data)
        if self.kind == "u" and self.bits > 8:
            values = (values ^ (1 << (self.bits - 1))).view(f"i{self.bits // 8}")
        if self.kind != "f" and self.bits > 16:
            values = values / 2**31
        if swap_iq:
            # Far quicker than copying a view whose last axis is reversed.
            values = np.stack([values[:, 1], values[:, 0]], axis=1)
        with np.errstate(over="ignore", invalid="ignore"):  # the block refuses what is not finite
            return values.astype(FORMATS[self.block_format].dtype, copy=False).tobytes()


# The commonest come first: a misread file is offered the first that fits it.
_LITTLE_ENDIAN = [
    Encoding(kind, bits)
    for kind, bits in [
        *[("u", 8), ("i", 8), ("f", 32), ("i", 16), ("u", 16)],
        *[("f", 64), ("i", 32), ("u", 32), ("i", 24)],
    ]
]
_BIG_ENDIAN = [Encoding(e.kind, e.bits, True) for e in _LITTLE_ENDIAN if e.bits not in (8, 24)]
ENCODINGS = {encoding.name: encoding for encoding in _LITTLE_ENDIAN + _BIG_ENDIAN}

# File extensions and other programs' names. Universal Radio Hacker counts the bits of the pair.
_ALIASES = {
    "cu8": ["uc8", "data", "complex16u"],
    "cs8": ["sc8", "c8", "ci8", "complex16s"],
    "cs16": ["sc16", "c16", "ci16", "complex32s"],
    "cu16": ["complex32u"],
    "cs32": ["sc32", "c32", "ci32"],
    "cf32": ["fc32", "cfile", "complex"],
    "cf64": ["fc64"],
    "cs16_be": ["ci16_be"],
    "cs32_be": ["ci32_be"],
}
_BY_ANY_NAME = ENCODINGS | {
    alias: ENCODINGS[name] for name, aliases in _ALIASES.items() for alias in aliases
}


def find_encoding(name: str) -> Encoding | None:
    """Look up a format's name, a file extension or a complex SigMF datatype."""
    return _BY_ANY_NAME.get(name.lower().lstrip(".").removesuffix("_le").replace("8_be", "8"))


def parse_encoding(name: str) -> Encoding:
    if encoding := find_encoding(name):
        return encoding
    known = ", ".join(encoding.name for encoding in _LITTLE_ENDIAN)
    raise RecordingError(f"{name!r} is not one of {known}; WAV, SigMF and .npy need no --format")
