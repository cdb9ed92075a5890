"""A constant for each class's logit, fitted to the validation split.

Where two classes look alike, as silent AM and silent FM do, the answer otherwise tips one way or
the other from epoch to epoch.
"""

from torch import Tensor

ITERATIONS = 12
DAMPING = 0.5  # the classes move at once, each as if the others stood still
PRIOR_PRECISION = 4.0  # keeps a small split from moving them far


def fit_offsets(logits: Tensor, targets: Tensor) -> Tensor:
    """The offsets (classes,) to logits (n, classes) under which the targets are likeliest."""
    offsets = logits.new_zeros(logits.shape[1])
    counts = targets.bincount(minlength=len(offsets))
    for _ in range(ITERATIONS):
        chances = (logits + offsets).softmax(dim=1)
        slope = chances.sum(dim=0) - counts + PRIOR_PRECISION * offsets
        curvature = (chances * (1 - chances)).sum(dim=0) + PRIOR_PRECISION
        offsets -= (DAMPING * slope / curvature).clamp(-1, 1)
    return offsets
