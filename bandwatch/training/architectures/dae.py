"""The LSTM denoising auto-encoder: it learns to restore a masked frame while it names it."""

import copy
import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from bandwatch.training.layers import LastState, dense
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

UNITS = 32
# A quick start. Small weights would take most of a training to grow steep enough to tell phases
# apart, and gradients fade long before they reach the first samples.
AMPLITUDE_GAIN, PHASE_GAIN = 8.0, 20.0  # on an RMS of 1, and on a phase in units of pi
EARLY_ANSWERS = (0.25, 0.38, 0.5, 0.62, 0.72, 0.81, 0.88, 0.94, 0.97, 0.99, 1)  # of the frame


class Dae(Network):
    body: LastState
    gain: Tensor
    answer_steps: Tensor

    def __init__(self, shape: Shape, recipe: Recipe) -> None:
        super().__init__(
            LastState(shape.channels, UNITS, layers=2, dropout=recipe.dropout),
            UNITS,
            dense(UNITS, 32, 16, shape.classes, dropout=recipe.dropout),
        )
        self.decoder = nn.Linear(UNITS, shape.channels)
        self.mask_fraction = recipe.mask_fraction
        self.register_buffer("gain", torch.ones(shape.channels, 1))
        self.register_buffer("answer_steps", torch.tensor([shape.length - 1]), persistent=False)
        self.target_scale = 1.0
        if recipe.quick_start and shape.channels == 2:
            self._start_quickly(shape.length)

    @torch.no_grad()
    def _start_quickly(self, length: int) -> None:
        """Steep gates that switch at many amplitudes and phases, under a layer with long memories,
        which is taught to answer before the frame has ended."""
        self.gain = torch.tensor([[AMPLITUDE_GAIN * math.sqrt(length)], [PHASE_GAIN]])
        self.target_scale = 1 / AMPLITUDE_GAIN
        self.answer_steps = torch.tensor([int(share * (length - 1)) for share in EARLY_ANSWERS])
        (weights, _, first, _), (_, _, second, _) = self.body.lstm.all_weights
        amplitudes, phases = (torch.empty_like(first).uniform_(*at) for at in ((0.3, 1.5), (-1, 1)))
        first.copy_(
            -weights[:, 0] * AMPLITUDE_GAIN * amplitudes - weights[:, 1] * PHASE_GAIN * phases
        )
        admit, keep, *_ = second.split(UNITS)
        admit.copy_(-keep.uniform_(1, length).log_())

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(features * self.gain)

    def training_pass(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        clean = features * self.gain
        states = self.body.states(clean * (torch.rand_like(clean) >= self.mask_fraction))
        target = clean.permute(2, 0, 1) * self.target_scale
        error = nn.functional.mse_loss(self.decoder(states), target)
        answering = states.index_select(0, self.answer_steps)
        return self.classifier(answering).permute(1, 2, 0), answering[-1], error

    def for_export(self) -> Network:
        """Drop the decoder and fold the gain into the weights, leaving plain LSTM layers."""
        body = copy.deepcopy(self.body)
        body.lstm.get_parameter("weight_ih_l0").data *= self.gain.T
        return Network(body, UNITS, self.classifier)


ARCHITECTURE = Architecture(
    Dae,
    "amplitude-phase",
    paper=Recipe(150, 128, 1e-3, dropout=0.2, mask_fraction=0.1, reconstruction_weight=0.9),
    best=replace(
        tuned(30, 1.5e-2, 128),
        weight_decay=0.02,
        reconstruction_weight=0.02,
        preconditioned=True,
        quick_start=True,
    ),
)
