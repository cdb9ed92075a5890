"""`bandwatch classify`: find and name the transmissions in recordings."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bandwatch import load_model
from bandwatch.cli.main import report
from bandwatch.cli.options import (
    CenterOption,
    FormatOption,
    JsonOption,
    ModelOption,
    RateOption,
    SwapIqOption,
)
from bandwatch.errors import BandwatchError
from bandwatch.output.report import Block, Classifier, Outputs, report_on
from bandwatch.output.targets import PLOT_SUFFIXES, SIGMF_SUFFIXES, plan_targets
from bandwatch.output.text import printable
from bandwatch.recordings import ReaderOptions, open_recording
from bandwatch.results import Result

DEFAULT_MODEL = "compact"

app = typer.Typer()


@app.command()
def classify(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="Raw IQ, WAV, SigMF or .npy files, or - for standard input."
        ),
    ],
    rate: RateOption = None,
    center: CenterOption = None,
    sample_format: FormatOption = None,
    swap_iq: SwapIqOption = False,
    model: ModelOption = DEFAULT_MODEL,
    as_json: JsonOption = False,
    plot: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="Draw a labelled spectrogram: a .png, .svg or .pdf; a folder for several files.",
        ),
    ] = None,
    sigmf: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="Save an annotated SigMF copy: a new name, or a folder for several files.",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Ask this deployment's classify API, not a local model."),
    ] = None,
) -> None:
    """Find the transmissions in recordings, and name them."""
    if config and model != DEFAULT_MODEL:
        raise BandwatchError("--model cannot go with --config: the server uses its live model")
    options = ReaderOptions(rate, center, sample_format, swap_iq)
    plots = plan_targets("--plot", plot, files, PLOT_SUFFIXES)
    copies = plan_targets("--sigmf", sigmf, files, SIGMF_SUFFIXES)
    classifier, fatal_errors = _remote(config) if config else _local(model)
    has_failed = False
    for name, *targets in zip(files, plots, copies, strict=True):
        try:
            report_on(name, open_recording(name, options), classifier, Outputs(as_json, *targets))
        except (BrokenPipeError, *fatal_errors):
            raise
        except (BandwatchError, OSError) as error:
            report(printable(f"{name}: {_cause(error, name)}"))
            has_failed = True
    if has_failed:
        raise typer.Exit(1)


def _local(model_name: str) -> tuple[Classifier, list[type[Exception]]]:
    from bandwatch.analysis import analyse

    model = load_model(model_name)

    def classifier(blocks: Iterable[Block]) -> Iterator[Result]:
        for block in blocks:
            yield from analyse(block, model)

    return classifier, []


def _remote(config: Path) -> tuple[Classifier, list[type[Exception]]]:
    """A fault of the server's would be the same for every file, so it ends the command."""
    from bandwatch.client import ServiceError, classify_blocks, load_config

    return partial(classify_blocks, load_config(config)), [ServiceError]


def _cause(error: Exception, name: str) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    is_another_file = error.filename and Path(error.filename) != Path(name)
    return f"{error.filename}: {error.strerror}" if is_another_file else error.strerror
