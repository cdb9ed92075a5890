"""The family of a class, under whatever name a data set gives it."""

import re

from bandwatch.results import UNKNOWN

# The first match wins: QAM and PAM hold "AM".
_PATTERNS = {
    "OFDM": "OFDM",
    "QAM": "QAM|APSK",
    "FSK": "FSK|MSK",
    "PSK": "PSK",
    "OOK": r"OOK|ASK|PAM\d|PULSE",
    "FM": r"^(W|N|WB|NB)?FM\b",
    "AM": r"^(AM|[DLSU]SB)\b",
    "CHIRP": "CHIRP",
    "CARRIER": "CARRIER",
    UNKNOWN: f"^{UNKNOWN}$",
}


def family_of(label: str) -> str:
    """A name that tells nothing, such as a device's, is a family of its own."""
    found = (family for family, pattern in _PATTERNS.items() if re.search(pattern, label, re.I))
    return next(found, label)
