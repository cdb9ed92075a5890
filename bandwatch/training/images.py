"""Image networks, and two ways to make a square image (2, length / 4, length / 4) of a frame."""

from collections.abc import Callable

from torch import Tensor, nn

from bandwatch.dsp.transforms import SAMPLES_PER_PIXEL
from bandwatch.training.layers import ChannelsLast, dense, global_mean
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned

WIDTH = 512

VGG16_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # width, convolutions


class ConvolutionalTransform(nn.Module):
    """The CT: its filters become the image's rows, and I and Q its two channels."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.filters = nn.Conv2d(1, length // SAMPLES_PER_PIXEL, 3, padding=1)

    def forward(self, iq: Tensor) -> Tensor:
        # Pooling before the swap of axes gives the same image, with less to move.
        return nn.functional.max_pool2d(
            self.filters(iq.unsqueeze(1)), (1, SAMPLES_PER_PIXEL)
        ).transpose(1, 2)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.path = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3)
        )
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, image: Tensor) -> Tensor:
        return nn.functional.relu(self.path(image) + self.shortcut(image))


class _Convolution(nn.Conv2d):
    """On a map one pixel high or wide, it trains without the taps that only meet padding."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        weights, padding = self.weight, [int(size) for size in self.padding]
        for axis in 0, 1:
            if input.shape[2 + axis] == 1:
                weights, padding[axis] = weights.narrow(2 + axis, padding[axis], 1), 0
        return nn.functional.conv2d(input, weights, None, self.stride, padding)


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        _Convolution(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
    )


def shrinking_stem(inputs: int, outputs: int) -> nn.Sequential:
    """ResNet's opening, which leaves a quarter of each side."""
    return nn.Sequential(convolution(inputs, outputs, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))


def resnet18() -> nn.Sequential:
    body, inputs = shrinking_stem(2, 64), 64
    for width in (64, 128, 256, WIDTH):
        body.extend([BasicBlock(inputs, width, width // inputs), BasicBlock(width, width, 1)])
        inputs = width
    return body


def vgg16() -> nn.Sequential:
    """The form with batch norm that is usual for CIFAR, at any side."""
    body, inputs = nn.Sequential(), 2
    for width, count in VGG16_STAGES:
        for _ in range(count):
            body.extend([convolution(inputs, width, 3), nn.ReLU()])
            inputs = width
        body.append(nn.MaxPool2d(2, ceil_mode=True))
    return body


def image_architecture(trunk: Callable[[], nn.Module], *, learned: bool) -> Architecture:
    """`trunk` after the CT if `learned`, and otherwise after the STFT."""

    def build(shape: Shape, recipe: Recipe) -> Network:
        return Network(
            nn.Sequential(ChannelsLast(), trunk(), global_mean()),
            WIDTH,
            dense(WIDTH, shape.classes),
            ConvolutionalTransform(shape.length) if learned else None,
        )

    return Architecture(
        build,
        "iq" if learned else "stft",
        paper=Recipe(10, 512, 1e-3),
        best=tuned(40, 2e-3),
        is_large=True,
        makes_images=True,
    )
