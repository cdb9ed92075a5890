"""Fit what turns a trained classifier's outputs into honest probabilities."""

import torch
from torch import Tensor

from bandwatch.models.bundle import Calibration
from bandwatch.results import UNKNOWN
from bandwatch.training.classifier import Classifier
from bandwatch.training.dataset import thinned
from bandwatch.training.feed import Batch, Feed

MAX_EXAMPLES = 20_000
FAMILIAR_SHARE = 0.995  # of validation signals, weak ones too, that lie within the novelty limit


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """The divisor of logits (n, classes) under which the targets are likeliest."""
    candidates = torch.logspace(-0.5, 1, 76).tolist()
    return float(
        min(candidates, key=lambda t: torch.nn.functional.cross_entropy(logits / t, targets).item())
    )


@torch.no_grad()
def calibrate(classifier: Classifier, feed: Feed) -> Calibration:
    """Fit the head's novelty score to the training split, and all else to the validation split."""
    data, head = feed.data, classifier.head
    if head is not None:

        def hidden(batch: Batch) -> tuple[Tensor, Tensor]:
            return head.hidden(classifier.per_frame(batch.frames)[1], batch.measures), batch.targets

        head.fit_novelty(*feed.gather(hidden, thinned(data.train, MAX_EXAMPLES)))

    def outputs(batch: Batch) -> tuple[Tensor, ...]:
        logits, embeddings = classifier.per_frame(batch.frames)
        return batch.targets, logits, *(() if head is None else head(embeddings, batch.measures))

    targets, frame_logits, *of_head = feed.gather(outputs, thinned(data.validation, MAX_EXAMPLES))
    if head is None:
        return Calibration(fit_temperature(frame_logits.mean(dim=1), targets))
    logits, novelty = of_head
    novelty_limit = None
    if UNKNOWN in data.labels and (is_signal := targets != data.labels.index(UNKNOWN)).any():
        novelty_limit = max(novelty[is_signal].quantile(FAMILIAR_SHARE).item(), 1e-3)
    return Calibration(
        fit_temperature(frame_logits[:, classifier.fine_frames // 2], targets),
        fit_temperature(logits, targets),
        novelty_limit,
    )
