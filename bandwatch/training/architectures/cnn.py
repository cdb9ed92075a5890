"""The CNN baseline (VT-CNN2): two convolutions and a wide dense layer."""

from dataclasses import replace

from torch import nn

from bandwatch.training.layers import AsImage
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

WIDTH = 256


def build(shape: Shape, recipe: Recipe) -> Network:
    body = nn.Sequential(AsImage())
    for layer in (
        nn.Conv2d(1, 256, (1, 3), padding=(0, 2)),
        nn.Conv2d(256, 80, (shape.channels, 3), padding=(0, 2)),
        nn.Sequential(nn.Flatten(), nn.Linear(80 * (shape.length + 4), WIDTH)),
    ):
        body.extend([layer, nn.ReLU(), nn.Dropout(recipe.dropout)])
    return Network(body, WIDTH, nn.Linear(WIDTH, shape.classes))


ARCHITECTURE = Architecture(
    build,
    "iq",
    paper=Recipe(100, 1024, 1e-3, dropout=0.5),
    best=replace(tuned(100, 1e-3), dropout=0.1),
    is_large=True,
)
