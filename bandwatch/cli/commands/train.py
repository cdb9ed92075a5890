"""`bandwatch train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bandwatch.cli.data_options import (
    ClassesOption,
    DataOption,
    ExamplesOption,
    SeedOption,
    WorkersOption,
)
from bandwatch.errors import BandwatchError
from bandwatch.training.architectures import NAMES, architecture_named

app = typer.Typer()


class RecipeName(StrEnum):
    BEST = "best"
    PAPER = "paper"


@app.command()
def train(
    arch: Annotated[str, Option(help=f"One of {', '.join(NAMES)}.")],
    data: DataOption,
    out: Annotated[Path, Option(help="A new folder for the bundle; it names the model.")],
    recipe: Annotated[RecipeName, Option(help="Ours, or the paper's.")] = RecipeName.BEST,
    epochs: Annotated[int | None, Option(min=1, help="In place of the recipe's.")] = None,
    batch_size: Annotated[int | None, Option(min=2, help="In place of the recipe's.")] = None,
    mask: Annotated[
        float | None, Option(min=0, max=0.9, help="The share of its input that the DAE masks.")
    ] = None,
    seed: SeedOption = 0,
    classes: ClassesOption = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="FAMILY", help="Train without this family.")
    ] = None,
    examples: ExamplesOption = 20_000,
    workers: WorkersOption = 1,
    frame_length: Annotated[
        int,
        Option(min=32, max=8192, help="For the simulator and SigMF; other sets have their own."),
    ] = 128,
    int8: Annotated[bool, Option("--int8", help="Store weights in a quarter of the size.")] = False,
    cuda_graphs: Annotated[bool, Option(help="On a GPU, run each step as one graph.")] = True,
) -> None:
    """Train a model and write its bundle. Repeat an interrupted command to resume it."""
    # Imported here so that `bandwatch --help` is quick, and works without PyTorch.
    from bandwatch.dsp.framing import Framing
    from bandwatch.models.bundle import require_vacant
    from bandwatch.training import job
    from bandwatch.training.bounds import bounded
    from bandwatch.training.datasets import open_dataset
    from bandwatch.training.datasets.selection import with_named_classes, without_family
    from bandwatch.training.display import show_progress

    architecture = architecture_named(arch)
    framing = bounded(Framing(architecture.frame_length or frame_length), architecture)
    if mask is not None and not architecture.paper.mask_fraction:
        raise BandwatchError(f"--mask is for dae; {arch} masks nothing")
    require_vacant(out)
    dataset = open_dataset(data, framing, examples=examples, seed=seed, workers=workers)
    if classes:
        dataset = with_named_classes(dataset, classes)
    for family in leave_out or []:
        dataset = without_family(dataset, family)
    asked = {"epochs": epochs, "batch_size": batch_size, "mask_fraction": mask}
    changes = {field: value for field, value in asked.items() if value is not None}
    with show_progress() as report:
        bundle = job.train(
            job.Job(arch, recipe.value, seed, changes, int8, cuda_graphs), dataset, out, report
        )
    accuracy = bundle.manifest.scores["validation_accuracy"]
    print(f"Wrote {bundle.id} to {out}: {accuracy:.1%} right on the validation split")
