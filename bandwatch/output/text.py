"""Users' text, made safe to show."""

from collections import Counter


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which a terminal would obey or reject."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def format_counts(counts: Counter[str]) -> str:
    """Such as `12 OOK, 3 2FSK`, the commonest first."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def format_share(share: float | None) -> str:
    """A signal that was heard at all never reads 0%."""
    if share is None:
        return ""
    return "<1%" if share < 0.01 else f"{share:.0%}"
