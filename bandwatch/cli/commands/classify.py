"""`bandwatch classify`: find and name the transmissions in recordings."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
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
from bandwatch.output.report import STREAM_ID, Block, Classifier, Outputs, report_on
from bandwatch.output.targets import PLOT_SUFFIXES, SIGMF_SUFFIXES, plan_targets
from bandwatch.recordings import ReaderOptions
from bandwatch.recordings.inputs import Input
from bandwatch.recordings.opening import read_recording
from bandwatch.results import Result, Tally
from bandwatch.sweeps.band_plan import read_band_plan
from bandwatch.sweeps.blocks import PsdBlock, PsdStream
from bandwatch.sweeps.opening import is_sweep_log, log_blocks
from bandwatch.sweeps.report import report_on_log

app = typer.Typer()


@app.command()
def classify(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Raw IQ, WAV, SigMF, .npy or sweep logs, or - for standard input.",
        ),
    ],
    rate: RateOption = None,
    center: CenterOption = None,
    sample_format: FormatOption = None,
    swap_iq: SwapIqOption = False,
    model: ModelOption = None,
    band_plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Weigh sweeps by this band plan.")
    ] = None,
    no_band_plan: Annotated[
        bool, typer.Option("--no-band-plan", help="Name what is in sweeps by its shape alone.")
    ] = False,
    as_json: JsonOption = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Also list the artefacts, each with its reason.")
    ] = False,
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
    if config and model:
        raise BandwatchError("--model cannot go with --config: the server uses its live model")
    if config and explain:
        raise BandwatchError("--explain cannot go with --config: the server only counts artefacts")
    if band_plan and (config or no_band_plan):
        raise BandwatchError("--band-plan cannot go with --config or --no-band-plan")
    options = ReaderOptions(rate, center, sample_format, swap_iq)
    plots = plan_targets("--plot", plot, files, PLOT_SUFFIXES)
    copies = plan_targets("--sigmf", sigmf, files, SIGMF_SUFFIXES)
    classifier, fatal_errors = _remote(config) if config else _local(model, band_plan, explain)
    has_failed = False
    for name, plot_path, copy_path in zip(files, plots, copies, strict=True):
        try:
            source = Input(name)
            if not is_sweep_log(source, options):
                outputs = Outputs(as_json, plot_path, copy_path)
                report_on(name, read_recording(source, options), classifier, outputs)
            elif copy_path:
                raise BandwatchError("--sigmf needs IQ samples, and this is a log of sweeps")
            else:
                blocks = log_blocks(source, PsdStream(name, STREAM_ID, None, no_band_plan))
                report_on_log(name, blocks, classifier, as_json, plot_path)
        except (BandwatchError, OSError) as error:
            if isinstance(error, (BrokenPipeError, *fatal_errors)):
                raise
            report(f"{name}: {_cause(error, name)}")
            has_failed = True
    if has_failed:
        raise typer.Exit(1)


def _local(
    model_name: str | None, plan_path: Path | None, explain: bool
) -> tuple[Classifier, list[type[Exception]]]:
    from bandwatch.analysis import analyse, input_kind
    from bandwatch.models.store import DEFAULT_MODELS

    named = load_model(model_name) if model_name else None
    default_for = cache(lambda kind: load_model(DEFAULT_MODELS[kind]))
    plan = read_band_plan(plan_path) if plan_path else None

    def classifier(blocks: Iterable[Block | PsdBlock], tally: Tally) -> Iterator[Result]:
        for block in blocks:
            model = named or default_for(input_kind(block))
            yield from analyse(block, model, plan, tally, explain)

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
