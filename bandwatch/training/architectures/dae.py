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


class Dae(Network):
    body: LastState
    gain: Tensor

    def __init__(self, shape: Shape, recipe: Recipe) -> None:
        super().__init__(
            LastState(shape.channels, UNITS, layers=2, dropout=recipe.dropout),
            UNITS,
            dense(UNITS, 32, 16, shape.classes, dropout=recipe.dropout),
        )
        self.decoder = nn.Linear(UNITS, shape.channels)
        self.mask_fraction = recipe.mask_fraction
        gain = torch.ones(shape.channels, 1)
        if recipe.standardise_amplitude and shape.channels == 2:
            gain[0] = math.sqrt(shape.length)  # at unit L2 norm the phase drowns the amplitude
        self.register_buffer("gain", gain)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(features * self.gain)

    def training_pass(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        clean = features * self.gain
        states = self.body.states(clean * (torch.rand_like(clean) >= self.mask_fraction))
        error = nn.functional.mse_loss(self.decoder(states), clean.permute(2, 0, 1))
        return self.classifier(states[-1]), states[-1], error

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
        tuned(500, 1e-2),
        weight_decay=0.02,
        mask_fraction=0.02,
        reconstruction_weight=0.1,
        standardise_amplitude=True,
    ),
)
