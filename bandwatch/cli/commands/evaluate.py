"""`bandwatch evaluate`."""

import json
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from bandwatch.cli.data_options import (
    ClassesOption,
    DataOption,
    ExamplesOption,
    SeedOption,
    WorkersOption,
)
from bandwatch.cli.options import JsonOption

app = typer.Typer()

UNTRAINED_SEED = 2**31  # so that the simulator's scenes are not those that a training saw
DEFAULT_SNRS_DB = (18.0, 0.0, -4.0)


class SplitName(StrEnum):
    TEST = "test"
    ALL = "all"


@app.command()
def evaluate(
    models: Annotated[
        list[str], Argument(metavar="NAME|DIR...", help="Shipped models, or bundles' folders.")
    ],
    data: DataOption,
    split: Annotated[SplitName, Option(help="`all` suits data never trained on.")] = SplitName.TEST,
    report: Annotated[
        Path | None, Option(metavar="DIR", help="Write evaluation.html and evaluation.json here.")
    ] = None,
    snr: Annotated[
        list[float] | None,
        Option(
            metavar="DB", help="Report a confusion matrix at this SNR; 18, 0 and -4 by default."
        ),
    ] = None,
    as_json: JsonOption = False,
    classes: ClassesOption = None,
    examples: ExamplesOption = 20_000,
    seed: SeedOption = UNTRAINED_SEED,
    workers: WorkersOption = 1,
) -> None:
    """Score models on a data set: accuracy, confusion, calibration, size and speed."""
    # Imported here so that `bandwatch --help` is quick.
    from bandwatch.dsp.framing import Framing
    from bandwatch.models.bundle import open_bundle
    from bandwatch.training import evaluation
    from bandwatch.training.dataset import DataSet
    from bandwatch.training.datasets import open_dataset
    from bandwatch.training.datasets.selection import with_named_classes

    @cache
    def framed_for(framing: Framing) -> DataSet:
        dataset = open_dataset(data, framing, examples=examples, seed=seed, workers=workers)
        return with_named_classes(dataset, classes) if classes else dataset

    bundles = [open_bundle(model) for model in models]
    if report:
        report.mkdir(parents=True, exist_ok=True)
    evaluations = [
        evaluation.evaluate(bundle, framed_for(bundle.manifest.framing), split.value)
        for bundle in bundles
    ]
    if as_json:
        print(*map(json.dumps, evaluations), sep="\n")
    else:
        _print_table(evaluations)
    if report:
        from bandwatch.training.report import write_report

        page = write_report(evaluations, report, snr or DEFAULT_SNRS_DB)
        typer.echo(f"Wrote {page}", err=True)


def _print_table(evaluations: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from bandwatch.output.text import printable
    from bandwatch.training.evaluation import missing_note, summary

    columns = (
        Column(printable(figures["model"]), justify="right", overflow="fold")
        for figures in evaluations
    )
    table = Table("", *columns, box=None)
    summaries = [summary(figures) for figures in evaluations]
    for heading in summaries[0]:
        table.add_row(heading, *(texts[heading] for texts in summaries))
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    for note in filter(None, map(missing_note, evaluations)):
        console.print(printable(note))
