"""Trains the scorer of `detection/iq/association.py` on the simulator.

python -m bandwatch.training.association OUT.npz [SCENES]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bandwatch.detection.iq.association import Layers, network_scorer
from bandwatch.simulation.relations import Choices, simulate_choices

SCENES, _SCENES_PER_SEED = 15_000, 100
_WIDTHS = (160, 96, 48)
_EPOCHS, _BATCH, _LEARNING_RATE = 20, 1024, 5e-3
_MAIN_WEIGHT = 3.0  # to lose a whole signal is worse than to leave a fragment of one


def fit(parts: list[Choices], epochs: int = _EPOCHS) -> Layers:
    """Maximise the probability of each component's right options, all together."""
    counts = torch.tensor([len(own) for part in parts for own in part.features])
    features = torch.from_numpy(np.concatenate([own for part in parts for own in part.features]))
    is_right = torch.from_numpy(np.concatenate([own for part in parts for own in part.is_right]))
    may_stand = torch.tensor([own for part in parts for own in part.may_stand])
    weights = torch.tensor([_MAIN_WEIGHT if own else 1 for part in parts for own in part.is_main])
    firsts, mean, scale = counts.cumsum(0) - counts, features.mean(0), features.std(0) + 1e-3
    features = features.sub_(mean).div_(scale)

    torch.manual_seed(0)
    sizes = features.shape[1], *_WIDTHS, 2
    layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))

    def losses(batch: Tensor) -> Tensor:
        choice = torch.repeat_interleave(counts[batch])
        before = counts[batch].cumsum(0) - counts[batch]
        pairs = (firsts[batch] - before)[choice] + torch.arange(len(choice))
        values = features[pairs]
        for layer in layers[:-1]:
            values = layer(values).relu()
        odds = layers[-1](values).clamp(-30, 30).exp()
        total = torch.ones(len(batch)).index_add(0, choice, odds.sum(1))
        right = may_stand[batch].float().index_add(0, choice, (odds * is_right[pairs]).sum(1))
        loss: Tensor = -(right / total + 1e-4).log()  # the truth is sometimes wrong
        return loss

    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.05)
    steps = epochs * -(-len(counts) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    for epoch in range(epochs):
        wrong = 0
        for batch in torch.randperm(len(counts)).split(_BATCH):
            own = losses(batch)
            optimiser.zero_grad()
            (own * weights[batch]).mean().backward()
            optimiser.step()
            schedule.step()
            wrong += int((own > np.log(2)).sum())
        print(f"epoch {epoch + 1}: {wrong / len(counts):.2%} of {len(counts)} choices wrong")

    state = [tensor.detach() for tensor in layers.parameters()]
    state[0] = state[0] / scale
    state[1] = state[1] - state[0] @ mean
    return [(w.T.numpy().copy(), b.numpy()) for w, b in zip(state[::2], state[1::2], strict=True)]


def save(layers: Layers, path: Path) -> None:
    names = (f"{kind}{n}" for n in range(len(layers)) for kind in ("weights", "bias"))
    arrays = dict(zip(names, (array for layer in layers for array in layer), strict=True))
    np.savez(path, allow_pickle=False, **arrays)


def main(out: str, scenes: str = str(SCENES)) -> None:
    """A first scorer guides the rounds in most scenes, so that the last learns from its errors."""
    seeds = range(int(scenes) // _SCENES_PER_SEED)
    simulate, few = partial(simulate_choices, _SCENES_PER_SEED), len(seeds) // 8 + 1
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        parts = list(pool.map(simulate, seeds[:few]))
        guide = partial(network_scorer, fit(parts))
        parts += pool.map(partial(simulate, guide=guide), seeds[few:])
    save(fit(parts), Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
