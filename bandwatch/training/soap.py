"""SOAP (Vyas and others, 2024): AdamW, in the eigenbases of each weight matrix's gradients.

On a small network a step costs little more than AdamW's, and far fewer steps are needed.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.95, 0.98
STEPS_PER_BASIS = 10
MAX_SIDE = 512  # a longer side of a matrix keeps its own axes


class Soap(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], lr: Tensor, weight_decay: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate = float(group["lr"])
            for weights in group["params"]:
                if weights.grad is not None:
                    change = _change(weights.grad.reshape(len(weights), -1), self.state[weights])
                    weights.mul_(1 - rate * group["weight_decay"])
                    weights.sub_(change.reshape(weights.shape), alpha=rate)


def _change(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    """What to take from the weights (rows, columns), at a rate of 1. It updates `state`."""
    axes = [axis for axis, side in enumerate(gradient.shape) if side <= MAX_SIDE]
    axes = axes if gradient.shape[1] > 1 else []
    spreads = [gradient.T @ gradient if axis else gradient @ gradient.T for axis in axes]
    if not state:
        zeros = torch.zeros_like(gradient)
        state.update(steps=0, mean=zeros, square=zeros.clone(), spreads=spreads)
    if state["steps"] % STEPS_PER_BASIS == 0:
        state["bases"] = list(map(_eigenbasis, state["spreads"]))
    state["steps"] += 1
    for kept, latest in zip(state["spreads"], spreads, strict=True):
        kept.lerp_(latest, 1 - MEMORY)

    def turned(values: Tensor, back: bool = False) -> Tensor:
        for axis, basis in zip(axes, state["bases"], strict=True):
            basis = basis.T if back else basis
            values = values @ basis if axis else basis.T @ values
        return values

    mean = state["mean"].lerp_(gradient, 1 - MOMENTUM)
    square = state["square"].lerp_(turned(gradient).square(), 1 - MEMORY)
    size = (square / (1 - MEMORY ** state["steps"])).sqrt_().add_(1e-8)
    return turned(turned(mean) / size, back=True).div_(1 - MOMENTUM ** state["steps"])


def _eigenbasis(spread: Tensor) -> Tensor:
    # In single precision the solver can fail to converge where many gradients are zero.
    basis: Tensor = torch.linalg.eigh(spread.double().nan_to_num(0, 0, 0))[1]
    return basis.float()
