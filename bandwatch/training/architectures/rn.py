"""The residual baseline (RN): six stacks of a 1x1 convolution, two residual units and pooling."""

from torch import Tensor, nn

from bandwatch.training.layers import SELU_WIDTH, AsRow, row_convolution, selu_classifier
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

STACKS, FILTERS, KERNEL = 6, 32, 7


class ResidualUnit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.path = nn.Sequential(
            row_convolution(FILTERS, FILTERS, KERNEL),
            *list(row_convolution(FILTERS, FILTERS, KERNEL))[:-1],
        )

    def forward(self, row: Tensor) -> Tensor:
        return nn.functional.relu(row + self.path(row))


def build(shape: Shape, recipe: Recipe) -> Network:
    body, inputs, length = nn.Sequential(AsRow()), shape.channels, shape.length
    for _ in range(STACKS):
        body.extend([nn.Conv2d(inputs, FILTERS, 1), ResidualUnit(), ResidualUnit()])
        body.append(nn.MaxPool2d((1, 2), ceil_mode=True))
        inputs, length = FILTERS, (length + 1) // 2
    embed, classify = selu_classifier(FILTERS * length, shape.classes, recipe.dropout)
    return Network(body.append(embed), SELU_WIDTH, classify)


ARCHITECTURE = Architecture(
    build, "iq", paper=Recipe(100, 1024, 1e-3, dropout=0.1), best=tuned(150, 3e-3)
)
