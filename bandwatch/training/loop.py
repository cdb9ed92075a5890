"""The training loop."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from bandwatch.arrays import Array
from bandwatch.errors import BandwatchError
from bandwatch.training.classifier import Classifier
from bandwatch.training.cuda_graph import captured
from bandwatch.training.dataset import DataSet, DataSetError, thinned
from bandwatch.training.feed import Batch, Feed
from bandwatch.training.network import Architecture
from bandwatch.training.offsets import fit_offsets
from bandwatch.training.recipe import Recipe
from bandwatch.training.soap import Soap

MAX_VALIDATION_EXAMPLES = 50_000
STEPS_PER_REPORT = 16


class TrainingError(BandwatchError):
    """A training that cannot start or finish."""


@dataclass
class Progress:
    epochs_done: int = 0
    accuracy: float = math.nan  # on the validation split
    best_epoch: int = 0
    best_accuracy: float = -1.0
    best_weights: dict[str, Any] = field(default_factory=dict)


class Trainer:
    """One network on one data set. On a GPU each has its own stream, so several can share it."""

    def __init__(
        self,
        architecture: Architecture,
        recipe: Recipe,
        data: DataSet,
        seed: int,
        *,
        state: dict[str, Any] | None = None,
        cuda_graphs: bool = True,
    ) -> None:
        if len(data.labels) < 2 or len(data.train) < 2 or not len(data.validation):
            raise DataSetError(
                f"{data.name} is too small to train on: classes {len(data.labels)}, "
                f"training examples {len(data.train)}, validation examples {len(data.validation)}"
            )
        on_gpu = torch.cuda.is_available()
        self.recipe, self.data, self.seed = recipe, data, seed
        self.device = torch.device("cuda" if on_gpu else "cpu")
        self.progress = Progress()
        self._batch_size = min(recipe.batch_size, len(data.train))
        self._in_bfloat16 = on_gpu and architecture.is_large and torch.cuda.is_bf16_supported()
        self._stream = torch.cuda.Stream() if on_gpu else None
        torch.manual_seed(seed)
        torch.set_flush_denormal(True)  # an LSTM's gradients fade into these, which are slow
        with torch.cuda.stream(self._stream):
            self.classifier = Classifier(architecture, recipe, data).to(self.device)
            self.feed = Feed(data, self.device)
            self._rate = torch.zeros((), device=self.device)  # so warm-up steps move no weight
            self._optimiser = self._new_optimiser()
            if state:
                self._restore(state)
            self._step: Callable[[Batch], None] = self._learn
            if on_gpu and cuda_graphs and not recipe.preconditioned:  # SOAP waits for the GPU
                example = next(self.feed.batches(self._shuffled(), self._batch_size))
                self._step = captured(self._learn, example)

    def run_epoch(self, report: Callable[[float], None] = lambda epochs: None) -> None:
        """Train for one epoch and validate. `report` is told the epochs done, with fractions."""
        rows, done = self._shuffled(), self.progress.epochs_done
        steps = len(rows) // self._batch_size
        # Seeded by epoch, so that a resumed training draws what an unbroken one would.
        torch.manual_seed(int(np.random.SeedSequence([self.seed, done]).generate_state(1)[0]))
        with torch.cuda.stream(self._stream):
            self.classifier.train()
            for step, batch in enumerate(self.feed.batches(rows, self._batch_size)):
                epochs = done + (step + 0.5) / steps
                self._rate.fill_(self.recipe.rate_at(epochs / self.recipe.epochs))
                self._step(batch)
                if step % STEPS_PER_REPORT == 0:
                    self._wait_for_device()
                    report(epochs)
            self._validate()
            self._wait_for_device()

    def best(self) -> Classifier:
        """The classifier, given the weights of its best epoch. Training must not go on."""
        self.classifier.load_state_dict(self.progress.best_weights)
        return self.classifier.eval()

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.classifier.state_dict(),
            "moments": self._optimiser.state_dict()["state"],
            "progress": vars(self.progress),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.classifier.load_state_dict(state["weights"])
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state["moments"]})
        for group in self._optimiser.param_groups:
            group["lr"] = self._rate  # loading put a copy in its place
        self.progress = Progress(**state["progress"])

    def _new_optimiser(self) -> torch.optim.Optimizer:
        trained = [values for values in self.classifier.parameters() if values.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [values for values in trained if values.ndim > 1]},
            {"params": [values for values in trained if values.ndim == 1], "weight_decay": 0.0},
        ]
        if self.recipe.preconditioned:
            return Soap(groups, self._rate, self.recipe.weight_decay)
        return torch.optim.AdamW(
            groups,
            lr=self._rate,
            weight_decay=self.recipe.weight_decay,
            fused=True,
            capturable=self.device.type == "cuda",
        )

    def _shuffled(self) -> Array:
        """This epoch's training rows, in whole batches."""
        rng = np.random.default_rng([self.seed, self.progress.epochs_done])
        rows = rng.permutation(self.data.train)
        return rows[: len(rows) - len(rows) % self._batch_size]

    def _learn(self, batch: Batch) -> None:
        frames = batch.frames
        for augment in self.data.augmentations if self.recipe.augment else ():
            frames = augment(frames)
        self._optimiser.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, self._in_bfloat16, False):
            loss = self.classifier.loss(frames, batch.measures, batch.targets)
        loss.backward()
        if self.recipe.max_gradient_norm:
            parameters = self.classifier.parameters()
            torch.nn.utils.clip_grad_norm_(parameters, self.recipe.max_gradient_norm)
        self._optimiser.step()

    @torch.no_grad()
    def _validate(self) -> None:
        self.classifier.eval()
        progress = self.progress
        rows = thinned(self.data.validation, MAX_VALIDATION_EXAMPLES)
        logits, targets = self.feed.gather(
            lambda batch: (self.classifier(batch.frames, batch.measures), batch.targets), rows
        )
        progress.epochs_done += 1
        if not logits.isfinite().all():
            raise TrainingError(f"the training diverged in epoch {progress.epochs_done}")
        offsets = torch.zeros_like(logits[0])
        if self.recipe.fit_offsets and self.classifier.head is None:
            offsets = fit_offsets(logits, targets)
        progress.accuracy = ((logits + offsets).argmax(dim=1) == targets).sum().item() / len(rows)
        if progress.accuracy >= progress.best_accuracy:
            progress.best_epoch, progress.best_accuracy = progress.epochs_done, progress.accuracy
            progress.best_weights = copy.deepcopy(self.classifier.state_dict())
            progress.best_weights[self.classifier.last_bias_name()] += offsets.to(self.device)

    def _wait_for_device(self) -> None:
        if self._stream is not None:
            self._stream.synchronize()
