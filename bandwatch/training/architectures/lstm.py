"""The LSTM baseline: two layers of 128 units on amplitude and phase."""

from bandwatch.training.layers import LastState, dense
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

UNITS = 128


def build(shape: Shape, recipe: Recipe) -> Network:
    body = LastState(shape.channels, UNITS, layers=2, dropout=recipe.dropout)
    return Network(body, UNITS, dense(UNITS, shape.classes))


ARCHITECTURE = Architecture(
    build, "amplitude-phase", paper=Recipe(70, 400, 1e-3, dropout=0.2), best=tuned(150, 5e-3)
)
