"""The CLDNN baseline: three convolutions, the first also bypassing the others, then an LSTM."""

import torch
from torch import Tensor, nn

from bandwatch.training.layers import AsImage, LastState, dense
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

FILTERS = UNITS = 50


class Convolutions(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.first, self.second, self.third = (
            nn.Sequential(
                nn.Conv2d(inputs, FILTERS, (1, 8), padding=(0, 2)), nn.ReLU(), nn.Dropout(dropout)
            )
            for inputs in (1, FILTERS, FILTERS)
        )

    def forward(self, image: Tensor) -> Tensor:
        """To a sequence (n, filters * channels, steps): the bypass, then the deep path."""
        early = self.first(image)
        return torch.cat([early, self.third(self.second(early))], dim=3).flatten(1, 2)


def build(shape: Shape, recipe: Recipe) -> Network:
    body = nn.Sequential(
        AsImage(), Convolutions(recipe.dropout), LastState(FILTERS * shape.channels, UNITS, 1)
    )
    return Network(body, UNITS, dense(UNITS, 256, shape.classes, dropout=recipe.dropout))


ARCHITECTURE = Architecture(
    build, "iq", paper=Recipe(100, 1024, 1e-3, dropout=0.5), best=tuned(100, 5e-3)
)
