"""Train models on a RadioML set, score their exported bundles on its test split, and tabulate.

    python -m benchmarks.radioml DATA --out DIR [RUN...] [--scale 0.02]

A run is ARCH:RECIPE:SEED[:FIELD=VALUE...]. A field is one of the recipe's, or `without` and the
name of an augmentation. Each run prints a JSON line as it ends. On a GPU the runs are threads with
a stream each: separate processes would only take turns on it.
"""

import argparse
import json
import os
import sys
import threading
import time
import traceback
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import torch

from bandwatch.dsp.framing import Framing
from bandwatch.models.bundle import write_bundle
from bandwatch.models.model import Model
from bandwatch.training.costs import costs
from bandwatch.training.dataset import DataSet, thinned
from bandwatch.training.datasets import open_dataset
from bandwatch.training.job import Job, finish
from bandwatch.training.loop import Trainer
from bandwatch.training.scoring import score

RUNS = [
    *(f"{arch}:best:{seed}" for arch in ("compact", "dae") for seed in range(3)),
    "dae:best:0:mask_fraction=0.1",
    "dae:paper:0",
    "dae:paper:0:mask_fraction=0",
    *(
        f"{arch}:{recipe}:0"
        for arch in ("conv5", "resnet18-ct", "resnet18-stft")
        for recipe in ("paper", "best")
    ),
]
REPORT_INTERVAL_S = 20
_export_lock = threading.Lock()  # PyTorch's exporter keeps global state


class Run:
    def __init__(self, text: str, data: DataSet, options: argparse.Namespace) -> None:
        arch, recipe, seed, *settings = text.split(":")
        changes = dict(setting.split("=") for setting in settings)
        dropped = changes.pop("without", None)
        kept = tuple(change for change in data.augmentations if change.__name__ != dropped)
        self.text, self.group = text, " ".join([arch, recipe, *settings])
        self.data = replace(data, augmentations=kept)
        numbers = {field: json.loads(value) for field, value in changes.items()}
        job = Job(arch, recipe, int(seed), numbers, cuda_graphs=options.cuda_graphs)
        self.epochs = max(round(job.recipe(data).epochs * options.scale), 1)
        self.job = replace(job, changes=numbers | {"epochs": self.epochs})
        self.folder = options.out / text.replace(":", "_") if options.out else None
        self.test_rows = thinned(data.test, max(round(len(data.test) * options.scale), 1))

    def complete(self, trainer: Trainer | None) -> dict[str, Any]:
        trainer = trainer or self.job.trainer(self.data)
        start_s = reported_s = time.monotonic()
        for epoch in range(1, self.epochs + 1):
            trainer.run_epoch()
            if time.monotonic() - reported_s > REPORT_INTERVAL_S:
                reported_s = time.monotonic()
                print(
                    f"{self.text}: {epoch}/{self.epochs} in {reported_s - start_s:.0f} s, "
                    f"best {trainer.progress.best_accuracy:.3f}",
                    file=sys.stderr,
                )
        training_s = time.monotonic() - start_s
        with _export_lock:
            bundle = finish(self.job, trainer, self.job.architecture)
        if self.folder:
            write_bundle(bundle, self.folder)
        model = Model(bundle)
        figures = score(model, self.data, self.test_rows)
        return {
            "run": self.text,
            "epochs": self.epochs,
            "training_s": round(training_s, 1),
            "validation_accuracy": trainer.progress.best_accuracy,
            **{key: bundle.manifest.provenance[key] for key in ("best_epoch", "device")},
            **{key: figures[key] for key in ("accuracy", "accuracy_snr_ge_0", "calibration_error")},
            **costs(bundle, model),
        }


def print_table(groups: dict[str, list[dict[str, Any]]]) -> None:
    print("| Model and recipe | Seeds | Epochs | Parameters | All SNRs, % | SNR >= 0, % |")
    print("|---|---|---|---|---|---|")
    for group, runs in sorted(groups.items()):
        overall, strong = (
            100 * mean(run[key] or 0 for run in runs) for key in ("accuracy", "accuracy_snr_ge_0")
        )
        print(
            f"| {group} | {len(runs)} | {runs[0]['epochs']} | {runs[0]['parameters']:,} "
            f"| {overall:.1f} | {strong:.1f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", nargs="*", default=RUNS)
    parser.add_argument("--out", type=Path, help="keep the bundles in this folder")
    parser.add_argument("--scale", type=float, default=1, help="share of the epochs and test rows")
    parser.add_argument("--serial", action="store_true", help="one run at a time, as on a CPU")
    parser.add_argument("--no-cuda-graphs", dest="cuda_graphs", action="store_false")
    options = parser.parse_intermixed_args()
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # a hardware queue for each stream
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    data = open_dataset(options.data, Framing())
    runs = [Run(text, data, options) for text in options.runs]
    together = torch.cuda.is_available() and not options.serial
    if together:
        torch.set_num_threads(1)
    # Every graph is recorded before any thread starts, since recording needs a quiet GPU.
    trainers = [run.job.trainer(run.data) if together else None for run in runs]
    groups = defaultdict(list)
    with ThreadPoolExecutor(len(runs) if together else 1) as pool:
        pending = {
            pool.submit(run.complete, trainer): run
            for run, trainer in zip(runs, trainers, strict=True)
        }
        for done in as_completed(pending):
            if error := done.exception():
                print(f"{pending[done].text} failed", file=sys.stderr)
                traceback.print_exception(error)
            else:
                groups[pending[done].group].append(done.result())
                print(json.dumps(done.result()), flush=True)
    print_table(groups)
    sys.exit(sum(map(len, groups.values())) < len(runs))


if __name__ == "__main__":
    main()
