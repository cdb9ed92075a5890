"""The emission head: one answer, and a novelty score, from all of an emission's frames."""

import torch
from torch import Tensor, nn

from bandwatch.dsp.framing import Framing

HIDDEN_WIDTHS = (256, 96)
INPUT_DROPOUT = 0.15  # real air upsets a few measures at a time, so none may decide alone
PROTOTYPES_PER_CLASS = 16
CLUSTERING_ROUNDS = 10


def _direction(values: Tensor) -> Tensor:
    """Length says how clear a signal is, and a very clear one is no stranger."""
    return values / ((values * values).sum(dim=-1, keepdim=True).sqrt() + 1e-6)


class EmissionHead(nn.Module):
    prototypes: Tensor

    def __init__(self, framing: Framing, width: int, measure_count: int, classes: int) -> None:
        super().__init__()
        self.frames_per_scale = [count for _, count in framing.scales]
        inputs = 2 * width * len(framing.scales) + measure_count
        first, last = HIDDEN_WIDTHS
        self.first_layer = nn.Sequential(
            nn.BatchNorm1d(inputs), nn.Dropout(INPUT_DROPOUT), nn.Linear(inputs, first), nn.ReLU()
        )
        self.classifier = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(first, last), nn.ReLU(), nn.Linear(last, classes)
        )
        self.register_buffer("prototypes", torch.zeros(classes, PROTOTYPES_PER_CLASS, first))

    def hidden(self, embeddings: Tensor, measures: Tensor) -> Tensor:
        """From embeddings (n, frames, width) and measures (n, m) to (n, first hidden width)."""
        scales = embeddings.split(self.frames_per_scale, dim=1)
        pooled = [pool for scale in scales for pool in (scale.mean(dim=1), scale.amax(dim=1))]
        hidden: Tensor = self.first_layer(torch.cat([*pooled, measures], dim=1))
        return hidden

    def logits(self, embeddings: Tensor, measures: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.hidden(embeddings, measures))
        return logits

    def forward(self, embeddings: Tensor, measures: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (n, classes), and novelty (n,): how unlike its likely classes an emission is.

        Novelty is read in the first hidden layer. Deeper, a stranger already looks like a class.
        """
        hidden = self.hidden(embeddings, measures)
        logits = self.classifier(hidden)
        cosines = _direction(hidden) @ self.prototypes.flatten(0, 1).T
        nearest = cosines.reshape(-1, *self.prototypes.shape[:2]).amax(dim=2)
        return logits, ((1 - nearest).clamp(min=0) * logits.softmax(dim=1)).sum(dim=1)

    @torch.no_grad()
    def fit_novelty(self, hidden: Tensor, targets: Tensor) -> None:
        """Cluster the directions of each class's training examples, by k-means."""
        for target in targets.unique().tolist():
            members = _direction(hidden[targets == target])
            centres = members[torch.linspace(0, len(members) - 1, PROTOTYPES_PER_CLASS).long()]
            for _ in range(CLUSTERING_ROUNDS):
                nearest = (members @ centres.T).argmax(dim=1)
                centres = _direction((centres / 10).index_add(0, nearest, members))
            self.prototypes[target] = centres
