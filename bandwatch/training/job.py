"""A whole training: from a data set to a checked bundle."""

import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bandwatch.models.bundle import Bundle, Manifest, new_bundle, require_vacant, write_bundle
from bandwatch.training import int8
from bandwatch.training.architectures import architecture_named
from bandwatch.training.bounds import bounded
from bandwatch.training.calibration import calibrate
from bandwatch.training.checkpoint import Checkpoint
from bandwatch.training.dataset import DataSet, DataSetError, thinned
from bandwatch.training.export import check_export, export_graphs
from bandwatch.training.loop import Progress, Trainer
from bandwatch.training.recipe import Recipe

Report = Callable[[float, int, Progress], None]  # epochs done, epochs in all


@dataclass(frozen=True)
class Job:
    architecture: str
    recipe_name: str = "best"
    seed: int = 0
    changes: dict[str, Any] = field(default_factory=dict)  # to fields of the recipe
    int8_weights: bool = False
    cuda_graphs: bool = True

    def recipe(self, data: DataSet) -> Recipe:
        architecture = architecture_named(self.architecture)
        recipe = {"paper": architecture.paper, "best": architecture.best}[self.recipe_name]
        if data.frames.shape[1] > 1:
            recipe = recipe.for_emissions(len(data.train))
        elif self.recipe_name == "best":
            recipe = recipe.for_small_set(len(data.train))
        return replace(recipe, **self.changes)

    def trainer(self, data: DataSet, state: dict[str, Any] | None = None) -> Trainer:
        architecture = architecture_named(self.architecture)
        if bounded(data.framing, architecture) != data.framing and data.measures is not None:
            raise DataSetError(
                f"{data.name} has too many frames an emission for {self.architecture}"
            )
        return Trainer(
            architecture,
            self.recipe(data),
            data,
            self.seed,
            state=state,
            cuda_graphs=self.cuda_graphs,
        )


def train(job: Job, data: DataSet, out: Path, report: Report = lambda *_: None) -> Bundle:
    """Train, from the checkpoint if there is one, and write a bundle named after its folder."""
    out = out.resolve()
    require_vacant(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    recipe = job.recipe(data)
    checkpoint = Checkpoint(
        out,
        {"architecture": job.architecture, "seed": job.seed, "data": _fingerprint(data)}
        | asdict(recipe),
    )
    trainer = job.trainer(data, checkpoint.load())
    while trainer.progress.epochs_done < recipe.epochs:
        trainer.run_epoch(lambda epochs: report(epochs, recipe.epochs, trainer.progress))
        checkpoint.save_if_due(trainer)
        report(trainer.progress.epochs_done, recipe.epochs, trainer.progress)
    bundle = finish(job, trainer, out.name)
    write_bundle(bundle, out)
    checkpoint.path.unlink(missing_ok=True)
    return bundle


def finish(job: Job, trainer: Trainer, name: str) -> Bundle:
    """Calibrate the best epoch, export it, and check the export."""
    data, classifier = trainer.data, trainer.best()
    if job.int8_weights:
        int8.round_weights(classifier)
    calibration = calibrate(classifier, trainer.feed)
    graphs = export_graphs(classifier.cpu(), data)
    if job.int8_weights:
        graphs = {file: int8.pack(graph) for file, graph in graphs.items()}
    on_gpu = trainer.device.type == "cuda"
    manifest = Manifest(
        name,
        job.architecture,
        classifier.transform,
        data.labels,
        data.families,
        bounded(data.framing, architecture_named(job.architecture)),
        data.input_kind,
        calibration,
        provenance={
            "data": data.name,
            "training_examples": len(data.train),
            "recipe": {"name": job.recipe_name} | asdict(trainer.recipe),
            "seed": job.seed,
            "best_epoch": trainer.progress.best_epoch,
            "parameters": sum(p.numel() for p in classifier.parameters() if p.requires_grad),
            "weights": "int8" if job.int8_weights else "float32",
            "torch": str(torch.__version__),
            "device": torch.cuda.get_device_name() if on_gpu else "CPU",
        },
        scores={"validation_accuracy": trainer.progress.best_accuracy},
        front_end=data.front_end,
    )
    bundle = new_bundle(manifest, graphs)
    check_export(classifier, data, bundle)
    return bundle


def _fingerprint(data: DataSet) -> str:
    parts = [data.targets, data.train, data.frames[thinned(data.train, 16)]]
    return " ".join([*data.labels, *(str(zlib.crc32(np.ascontiguousarray(p).data)) for p in parts)])
