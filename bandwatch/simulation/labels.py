"""What the simulator can send, and so what the shipped models can name."""

from bandwatch.results import UNKNOWN

_MEMBERS = {
    "OOK": ("OOK", "ASK", "PULSE"),
    "FSK": ("2FSK", "4FSK", "GMSK", "MFSK", "PM"),  # Manchester-coded FSK is PM too
    "PSK": ("BPSK", "QPSK", "8PSK", "OQPSK", "PI4-QPSK"),
    "QAM": ("16QAM", "64QAM", "APSK"),
    "OFDM": ("OFDM", "SC-FDMA"),
    "FM": ("WBFM", "NBFM"),
    "AM": ("AM", "SSB"),
    "CHIRP": ("CHIRP",),
    "CARRIER": ("CARRIER",),
    UNKNOWN: (UNKNOWN,),
}
FAMILY_OF = {label: family for family, labels in _MEMBERS.items() for label in labels}
