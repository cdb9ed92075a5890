"""Options that choose a data set, for `train` and `evaluate`."""

from typing import Annotated

from typer import Option

DataOption = Annotated[
    str, Option(metavar="PATH", help="A data set's path, simulator or sweep-simulator.")
]
ClassesOption = Annotated[
    str | None,
    Option(metavar="A,B,...", help="Only these classes, or `normal` for the 11 of RadioML 2018."),
]
ExamplesOption = Annotated[int, Option(min=100, max=2_000_000, help="Emissions to simulate.")]
WorkersOption = Annotated[int, Option(min=1, max=256, help="Processes that simulate.")]
SeedOption = Annotated[int, Option(min=0, max=2**32 - 1, help="For everything random.")]
