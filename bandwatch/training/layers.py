"""Layers that several architectures share."""

from itertools import pairwise

import torch
from torch import Tensor, nn

SELU_WIDTH = 128


class AsRow(nn.Module):
    """(n, channels, length) as an image one pixel high.

    ONNX Runtime's blocked kernels serve only 2-D convolutions, which run twice as fast as 1-D.
    """

    def forward(self, features: Tensor) -> Tensor:
        return features.unsqueeze(2)


class AsImage(nn.Module):
    """(n, channels, length) as a one-channel image, with I and Q as its rows."""

    def forward(self, features: Tensor) -> Tensor:
        return features.unsqueeze(1)


class ChannelsLast(nn.Module):
    """Pick the memory layout in which PyTorch trains convolutions fastest."""

    def forward(self, image: Tensor) -> Tensor:
        return image.contiguous(memory_format=torch.channels_last) if self.training else image


def row_convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    """Convolution along a row, batch norm and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, kernel // 2), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


def global_mean() -> nn.Sequential:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def dense(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers through `widths`, with ReLU and dropout between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


class LastState(nn.Module):
    """Stacked LSTMs, from (n, channels, length) to the last hidden state (n, units)."""

    def __init__(self, channels: int, units: int, layers: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channels, units, layers, dropout=dropout)
        # One bias a gate, and a forget gate that starts open, as in Keras, which the papers used.
        for name, values in self.lstm.named_parameters():
            if name.startswith("weight_hh"):
                nn.init.orthogonal_(values)
            elif name.startswith("weight_ih"):
                nn.init.xavier_uniform_(values)
            elif name.startswith("bias_hh"):
                nn.init.zeros_(values).requires_grad_(False)
            else:
                nn.init.ones_(nn.init.zeros_(values)[units : 2 * units])

    def states(self, features: Tensor) -> Tensor:
        """Every hidden state: (length, n, units)."""
        from bandwatch.training import lstm_passes  # loads Numba, which others never need

        inputs = features.permute(2, 0, 1)
        if self.training and lstm_passes.suits(self.lstm, inputs):
            return lstm_passes.lstm_states(self.lstm, inputs)
        states: Tensor = self.lstm(inputs)[0]
        return states

    def forward(self, features: Tensor) -> Tensor:
        return self.states(features)[-1]


def selu_classifier(inputs: int, classes: int, dropout: float) -> tuple[nn.Module, nn.Module]:
    """The ending of the VGG and residual baselines: a layer that embeds, and two that classify."""

    def layer(width: int) -> nn.Sequential:
        return nn.Sequential(nn.Linear(width, SELU_WIDTH), nn.SELU(), nn.AlphaDropout(dropout))

    return (
        nn.Sequential(nn.Flatten(), layer(inputs)),
        nn.Sequential(layer(SELU_WIDTH), nn.Linear(SELU_WIDTH, classes)),
    )
