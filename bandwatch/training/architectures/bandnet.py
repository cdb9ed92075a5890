"""The default model for sweeps: it reads every row of a candidate's cells, and its measures.

Cells are aligned to the band's edges, so position matters and nothing is pooled over frequency.
"""

import torch
from torch import Tensor, nn

from bandwatch.sweeps.layout import CELL_COUNT, FULL_LENGTH, MEASURE_COUNT, ROW_COUNT
from bandwatch.training.dataset import DataSetError
from bandwatch.training.layers import AsRow, dense, row_convolution
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

MEASURE_WIDTH, HIDDEN_WIDTH, WIDTH = 48, 160, 96


class Body(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Sequential(
            AsRow(),
            row_convolution(ROW_COUNT, 16, 5, 2),
            row_convolution(16, 32, 3, 2),
            row_convolution(32, 32, 3, 2),
            nn.Flatten(),
        )
        self.measures = nn.Sequential(
            nn.BatchNorm1d(MEASURE_COUNT), _layer(MEASURE_COUNT, MEASURE_WIDTH)
        )
        self.both = nn.Sequential(
            _layer(32 * CELL_COUNT // 8 + MEASURE_WIDTH + CELL_COUNT, HIDDEN_WIDTH),
            _layer(HIDDEN_WIDTH, HIDDEN_WIDTH),
            _layer(HIDDEN_WIDTH, WIDTH),
        )

    def forward(self, features: Tensor) -> Tensor:
        cells, measures = features.flatten(1).split([ROW_COUNT * CELL_COUNT, MEASURE_COUNT], dim=1)
        seen = self.cells(cells.reshape(-1, ROW_COUNT, CELL_COUNT))
        levels = cells[:, :CELL_COUNT]
        embeddings: Tensor = self.both(torch.cat([seen, self.measures(measures), levels], dim=1))
        return embeddings


def _layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


def build(shape: Shape, recipe: Recipe) -> Network:
    if (shape.channels, shape.length) != (1, FULL_LENGTH):
        raise DataSetError("bandnet learns only from `--data sweep-simulator`")
    return Network(Body(), WIDTH, dense(WIDTH, shape.classes))


ARCHITECTURE = Architecture(
    build, "psd", paper=Recipe(30, 512, 1e-3), best=tuned(30, 6e-3), frame_length=FULL_LENGTH
)
