"""The default model: a few strided convolutions, sized to run several times faster than the DAE."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from bandwatch.training.columns import in_columns
from bandwatch.training.layers import AsRow, ChannelsLast, dense, global_mean, row_convolution
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

CONVOLUTIONS = ((32, 9, 4), (48, 3, 2), (64, 3, 2), (64, 3, 1), (96, 3, 2))  # width, kernel, stride


class Detectors(nn.Module):
    """Join I and Q by what no carrier phase changes: the envelope, and the turn between samples."""

    CHANNELS = 5

    def forward(self, iq: Tensor) -> Tensor:
        return torch.cat(self.channels(iq), dim=1)

    def channels(self, iq: Tensor) -> list[Tensor]:
        i, q = iq[:, :1, 1:], iq[:, 1:, 1:]
        i_before, q_before = iq[:, :1, :-1], iq[:, 1:, :-1]
        envelope = (i * i + q * q).sqrt()
        turn = [i * i_before + q * q_before, q * i_before - i * q_before]
        return [i, q, envelope, *turn]


class InterleavedDetectors(Detectors):
    """For export: one channel, in which the five take turns, and `convolution` to suit it.

    ONNX Runtime makes a pass over the output for each input channel of a network's first layer.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        kernel, stride = (
            self.CHANNELS * size[1] for size in (convolution.kernel_size, convolution.stride)
        )
        padding = self.CHANNELS * int(convolution.padding[1])
        self.convolution = nn.Conv2d(
            1, convolution.out_channels, (1, kernel), (1, stride), (0, padding), bias=False
        )
        self.convolution.weight.data = convolution.weight.data.transpose(1, 3).reshape(
            -1, 1, 1, kernel
        )

    def forward(self, iq: Tensor) -> Tensor:
        image = torch.stack(self.channels(iq), dim=3)
        found: Tensor = self.convolution(
            image.reshape(1, 1, int(image.shape[2]) * self.CHANNELS, -1)
        )
        return found


class Compact(Network):
    body: nn.Sequential

    def for_export(self) -> Network:
        opening, *others = (layer for block in self.body[3:-1] for layer in block.children())
        if isinstance(self.body[0], Detectors):
            opening = InterleavedDetectors(cast(nn.Conv2d, opening))
        return in_columns(self, nn.Sequential(opening, *others))


def build(shape: Shape, recipe: Recipe) -> Network:
    is_iq = shape.channels == 2
    body = nn.Sequential(Detectors() if is_iq else nn.Identity(), AsRow(), ChannelsLast())
    width = Detectors.CHANNELS if is_iq else shape.channels
    for outputs, kernel, stride in CONVOLUTIONS:
        body.append(row_convolution(width, outputs, kernel, stride))
        width = outputs
    body.append(global_mean())
    return Compact(body, width, dense(width, 64, shape.classes, dropout=recipe.dropout))


ARCHITECTURE = Architecture(
    build, "iq", paper=Recipe(150, 128, 1e-3), best=replace(tuned(100, 1e-2), preconditioned=True)
)
