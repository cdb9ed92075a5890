"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from bandwatch.errors import BandwatchError
from bandwatch.recordings.encodings import parse_encoding
from bandwatch.units import parse_hz


def hz(text: str | float) -> float:
    """The parser of a frequency or rate. Typer passes defaults through it too."""
    return parse_hz(str(text))


def _format_name(text: str) -> str:
    try:
        return parse_encoding(text).name
    except BandwatchError as error:
        raise BandwatchError(f"--format {error}") from None


RateOption = Annotated[
    float | None,
    typer.Option("--rate", parser=hz, metavar="HZ", help="Sample rate, such as 2.4M or 250k."),
]
CenterOption = Annotated[
    float | None,
    typer.Option("--center", parser=hz, metavar="HZ", help="Tuned frequency, such as 433.92M."),
]
FormatOption = Annotated[
    str | None,
    typer.Option(
        "--format",
        parser=_format_name,
        metavar="FORMAT",
        help="How I and Q are stored: cu8 (RTL-SDR), cs8 (HackRF), cs16, cf32 and others.",
    ),
]
SwapIqOption = Annotated[
    bool, typer.Option("--swap-iq", help="Exchange I and Q, which mirrors the spectrum.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON Lines and nothing else.")]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="BANDWATCH_CONFIG",
        metavar="FILE",
        help="A deployment's client.toml. By default, that of the local stack.",
    ),
]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", metavar="NAME|DIR", help="A shipped model, or a bundle's folder."),
]
