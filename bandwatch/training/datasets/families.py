"""The family of a class, under whatever name a data set gives it."""

import re

from bandwatch.results import UNKNOWN

_WORDS = {
    "OFDM": "C?OFDM",
    "QAM": "QAM|APSK",
    "FSK": "(A|G|CP)?FSK|G?MSK",
    "PSK": "[BDOQ]{0,2}PSK",
    "OOK": "OOK|ASK|PAM",
    "FM": "(W|N|WB|NB)?FM",
    "AM": "AM|[DLSU]SB",
    "CHIRP": "CHIRP",
    "CARRIER": "CARRIER",
    UNKNOWN: UNKNOWN,
}


def family_of(label: str) -> str:
    """By a word in it, as in QAM16 or AM-DSB. A name that tells nothing is a family of its own."""
    for word in re.findall("[a-z]+", label, re.IGNORECASE):
        for family, pattern in _WORDS.items():
            if re.fullmatch(pattern, word, re.IGNORECASE):
                return family
    return label
