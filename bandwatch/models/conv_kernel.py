"""Wide convolutions along a row, in int16, on the LSTM kernel's sums of products.

Each frame is rounded to a step of its own, so its answer never depends on its batch.
"""

from typing import Any, NamedTuple

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.compiled import compiled
from bandwatch.models.lstm_kernel import (
    GATES,
    LANES,
    TILE_FRAMES,
    Emitter,
    aligned_zeros,
    at,
    sum_frame,
    sum_tile,
    vector_code,
)

# The greatest Euclidean length of the inputs at one position, and of an output's weights over up
# to four taps. No element can then pass 2**15, nor (by Cauchy-Schwarz) any sum 2**31.
MAX_NORM = 32_000
PANEL_CHANNELS = GATES * LANES


class Rounded(NamedTuple):
    words: Array  # (n, length, channels / 2)
    steps: Floats  # (n,)


def rounded(image: Floats) -> Rounded:
    """From (length, n, channels)."""
    length, count, channels = image.shape
    norms = np.sqrt(np.einsum("pnc,pnc->pn", image, image).max(axis=0))
    steps = np.maximum(norms / MAX_NORM, np.finfo(np.float32).tiny)
    levels = np.empty((count, length, channels), np.int16)
    _round(image, steps, levels)
    return Rounded(levels.view(np.int32), steps)


class Convolution:
    """From an even number of channels to (length, n, outputs), a multiple of 64 of them."""

    def __init__(self, weights: Floats, bias: Floats, stride: int, padding: int) -> None:
        """`weights` are (outputs, inputs, taps)."""
        outputs, _, self._taps = weights.shape
        self._bias, self._stride, self._padding = np.array(bias), stride, padding
        table = weights.transpose(0, 2, 1).reshape(outputs, -1)
        norms = np.linalg.norm(table.astype(np.float64), axis=1, keepdims=True)
        step = np.where(norms > 0, norms, 1) * max(self._taps / 4, 1) ** 0.5 / MAX_NORM
        words = np.rint(table / step).astype(np.int16, order="C").view(np.int32)
        panels = outputs // PANEL_CHANNELS
        self._weights = aligned_zeros((panels, words.shape[1], PANEL_CHANNELS), np.int32)
        self._weights[:] = words.reshape(panels, PANEL_CHANNELS, -1).transpose(0, 2, 1)
        self._terms = aligned_zeros((panels, 2, PANEL_CHANNELS), np.float32)
        self._terms[:, 0] = step.reshape(panels, -1)

    def __call__(self, image: Rounded, output: Floats | None = None) -> Floats:
        count, length, _ = image.words.shape
        positions = (length + 2 * self._padding - self._taps) // self._stride + 1
        if output is None:
            output = np.empty((positions, count, len(self._bias)), np.float32)
        layer = self._weights, self._terms, self._bias, self._stride, self._padding
        _convolve(image.words, image.steps, *layer, output)
        return output


def _powers(count: int) -> Array:
    """Evaluates a polynomial of `count` terms at five points, the first of them 1, and infinity."""
    return np.vstack([np.vander([1, 0, -1, 2, -0.5], count, increasing=True), np.eye(count)[-1]])


class WinogradConvolution:
    """Three taps, at stride 1 and padded, in six products for each four outputs and not twelve."""

    _INTO = np.linalg.inv(_powers(6)).T.astype(np.float32)
    _OUT_OF = _powers(4).T.astype(np.float32)

    def __init__(self, weights: Floats, bias: Floats) -> None:
        self._outputs = len(bias)
        self._products = [
            Convolution((weights @ point)[..., None], bias * (number == 0), 1, 0)
            for number, point in enumerate(_powers(3))
        ]

    def __call__(self, image: Floats) -> Floats:
        """From (length, n, inputs)."""
        length, count, _ = image.shape
        tiles = -(-length // 4)
        rows = image.reshape(length, -1)
        inputs = np.empty((6, tiles, rows.shape[1]), np.float32)
        for tile, start in enumerate(range(-1, length - 1, 4)):
            first, end = max(start, 0), min(start + 6, length)  # less the padding
            np.matmul(
                self._INTO[:, first - start : end - start], rows[first:end], out=inputs[:, tile]
            )
        products = np.empty((6, tiles, count, self._outputs), np.float32)
        parts = inputs.reshape(6, tiles, count, -1)
        for product, part, into in zip(self._products, parts, products, strict=True):
            product(rounded(part), into)
        output: Floats = self._OUT_OF @ products.reshape(6, tiles, -1).transpose(1, 0, 2)
        return output.reshape(4 * tiles, count, -1)[:length]


@compiled
def _round(image: Floats, steps: Floats, levels: Array) -> None:
    for position in range(len(image)):
        for frame in range(len(steps)):
            gain = np.float32(1) / steps[frame]
            for channel in range(image.shape[2]):
                level = np.rint(image[position, frame, channel] * gain)
                levels[frame, position, channel] = np.int32(level)


@vector_code
def _scale(emit: Emitter, sums: Any, step: Any, bias: Any, scaled: Any) -> None:
    for part in range(GATES):
        total = emit.multiply_add(
            emit.load(sums, part), emit.broadcast(step), emit.load(bias, part)
        )
        emit.store(total, scaled, part)


@compiled
def _convolve(
    image: Array,
    steps: Floats,
    weights: Array,
    terms: Floats,
    bias: Floats,
    stride: int,
    padding: int,
    output: Floats,
) -> None:
    """Fill `output` from `image` (n, length, words), where a window's words lie side by side."""
    frames, length, words = image.shape
    panels, taps = len(weights), weights.shape[1] // words
    tiled = frames - frames % TILE_FRAMES
    sums = aligned_zeros((frames, PANEL_CHANNELS), np.float32)
    for panel in range(panels):
        floats = at(terms, (panel, 0, 0))
        nothing, channel = (floats, 0, 0), panel * PANEL_CHANNELS
        for position in range(len(output)):
            start = position * stride - padding
            first, end = max(start, 0), min(start + taps, length)  # less the padding
            rows, count = at(weights, (panel, (first - start) * words, 0)), (end - first) * words
            for frame in range(0, tiled, TILE_FRAMES):
                window = at(image, (frame, first, 0)), count, length * words
                sum_tile(rows, floats, at(sums, (frame, 0)), window, nothing)
            for frame in range(tiled, frames):
                window = at(image, (frame, first, 0)), count, 0
                sum_frame(rows, floats, at(sums, (frame, 0)), window, nothing)
            for frame in range(frames):
                scaled = at(output, (position, frame, channel))
                _scale(at(sums, (frame, 0)), at(steps, (frame,)), at(bias, (channel,)), scaled)
