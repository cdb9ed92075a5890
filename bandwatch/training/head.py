"""The emission head: one answer, and a novelty score, from all of an emission's frames."""

import torch
from torch import Tensor, nn

from bandwatch.dsp.framing import Framing

HIDDEN_WIDTHS = (128, 64)
COVARIANCE_SHRINKAGE = 0.05


def _direction(hidden: Tensor) -> Tensor:
    """Length says how clear a signal is, and a very clear one is no stranger."""
    return hidden / ((hidden * hidden).sum(dim=1, keepdim=True).sqrt() + 1e-6)


class EmissionHead(nn.Module):
    whitening: Tensor
    centres: Tensor

    def __init__(self, framing: Framing, width: int, measure_count: int, classes: int) -> None:
        super().__init__()
        self.frames_per_scale = [count for _, count in framing.scales]
        inputs = 2 * width * len(framing.scales) + measure_count
        first, last = HIDDEN_WIDTHS
        self.mlp = nn.Sequential(
            nn.BatchNorm1d(inputs),
            nn.Linear(inputs, first),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(first, last),
        )
        self.classifier = nn.Sequential(nn.ReLU(), nn.Linear(last, classes))
        self.register_buffer("whitening", torch.eye(last))
        self.register_buffer("centres", torch.zeros(classes, last))

    def hidden(self, embeddings: Tensor, measures: Tensor) -> Tensor:
        """From embeddings (n, frames, width) and measures (n, m) to (n, hidden width)."""
        scales = embeddings.split(self.frames_per_scale, dim=1)
        pooled = [pool for scale in scales for pool in (scale.mean(dim=1), scale.amax(dim=1))]
        hidden: Tensor = self.mlp(torch.cat([*pooled, measures], dim=1))
        return hidden

    def logits(self, embeddings: Tensor, measures: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.hidden(embeddings, measures))
        return logits

    def forward(self, embeddings: Tensor, measures: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (n, classes), and the Mahalanobis distance to the nearest class (n,)."""
        hidden = self.hidden(embeddings, measures)
        offsets = (_direction(hidden) @ self.whitening).unsqueeze(1) - self.centres
        return self.classifier(hidden), (offsets * offsets).mean(dim=2).amin(dim=1).sqrt()

    @torch.no_grad()
    def fit_novelty(self, hidden: Tensor, targets: Tensor) -> None:
        """Fit a centre to each class of training examples, and one covariance to them all."""
        hidden = _direction(hidden).double()
        members = nn.functional.one_hot(targets, len(self.centres)).double()
        counts = members.sum(dim=0)
        centres = members.T @ hidden / counts.clamp(min=1).unsqueeze(1)
        centres[counts == 0] = centres[counts.argmax()].clone()  # an absent class claims no ground
        variances, axes = torch.linalg.eigh((hidden - centres[targets]).T.cov())
        whitening = axes / (variances + COVARIANCE_SHRINKAGE * variances.mean() + 1e-12).sqrt()
        self.whitening.copy_(whitening)
        self.centres.copy_(centres @ whitening)
