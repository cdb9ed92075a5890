"""Random changes to a batch (examples, frames, channels, length), made on its own device.

Only tensor methods are used, so that data sets can name these where PyTorch is not installed.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from bandwatch.sweeps.layout import CELL_COUNT, ROW_COUNT

if TYPE_CHECKING:
    from torch import Tensor

Augmentation = Callable[["Tensor"], "Tensor"]


def rotate(batch: "Tensor") -> "Tensor":
    """Turn each frame of I and Q by a phase of its own."""
    angle = batch.new_empty((*batch.shape[:2], 1, 1)).uniform_(0, 2 * math.pi)
    times_j = batch.flip(2)
    times_j[:, :, 0].neg_()
    return batch * angle.cos() + times_j * angle.sin()


def conjugate(batch: "Tensor") -> "Tensor":
    """Mirror the spectrum of half the examples."""
    mirrored = batch.clone()
    mirrored[:, :, 1].neg_()
    return _either(batch, mirrored)


def reverse(batch: "Tensor") -> "Tensor":
    """Turn half the examples end for end."""
    return _either(batch, batch.flip(3))


def mirror_cells(batch: "Tensor") -> "Tensor":
    """Turn each row of cells end for end in half the sweep examples; the measures stay."""
    cells, mirrored = slice(ROW_COUNT * CELL_COUNT), batch.clone()
    mirrored[..., cells] = batch[..., cells].unflatten(3, (-1, CELL_COUNT)).flip(4).flatten(3)
    return _either(batch, mirrored)


def roll(batch: "Tensor") -> "Tensor":
    """Start half the examples at a random sample, wrapping around."""
    length = batch.shape[3]
    start = batch.new_empty((len(batch), 1, 1, 1)).uniform_(0, length).long()
    positions = (start + start.new_ones(length).cumsum(0)) % length
    return _either(batch, batch.gather(3, positions.expand_as(batch)))


def _either(one: "Tensor", other: "Tensor") -> "Tensor":
    return one.where(one.new_empty((len(one), 1, 1, 1)).uniform_() < 0.5, other)
