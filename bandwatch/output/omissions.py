"""What a pass over a recording left out, in words."""

import sys

from bandwatch.output.text import format_counts, printable
from bandwatch.results import Tally


def omissions(tally: Tally, are_listed: bool = False) -> list[str]:
    """A sentence for the artefacts, and one for the overflow, where there were any."""
    lines = []
    if artefacts := +tally.artefacts:
        lines.append(
            f"Set aside as artefacts, counted in each block: {format_counts(artefacts)}."
            + " `classify --explain` lists them." * (not are_listed)
        )
    return lines + _overflow(tally)


def warn_of_overflow(name: str, tally: Tally) -> None:
    """For `--json`, whose standard output holds nothing but results."""
    for line in _overflow(tally):
        print(printable(f"bandwatch: {name}: {line}"), file=sys.stderr)


def _overflow(tally: Tally) -> list[str]:
    line = f"Left out, as more than a block can carry: {tally.overflow:,} of the weakest signals."
    return [line] if tally.overflow else []
