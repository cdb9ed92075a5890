"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which a terminal would obey or reject."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
