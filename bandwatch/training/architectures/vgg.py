"""The VGG baseline: seven stages of convolution and pooling along time."""

from torch import nn

from bandwatch.training.layers import SELU_WIDTH, AsRow, row_convolution, selu_classifier
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

STAGES, FILTERS, KERNEL = 7, 64, 7


def build(shape: Shape, recipe: Recipe) -> Network:
    body, inputs, length = nn.Sequential(AsRow()), shape.channels, shape.length
    for _ in range(STAGES):
        body.extend(
            [row_convolution(inputs, FILTERS, KERNEL), nn.MaxPool2d((1, 2), ceil_mode=True)]
        )
        inputs, length = FILTERS, (length + 1) // 2
    embed, classify = selu_classifier(FILTERS * length, shape.classes, recipe.dropout)
    return Network(body.append(embed), SELU_WIDTH, classify)


ARCHITECTURE = Architecture(
    build, "iq", paper=Recipe(100, 1024, 1e-3, dropout=0.1), best=tuned(150, 3e-3)
)
