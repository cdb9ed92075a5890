"""A data set's rows as tensors on the training device."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bandwatch.arrays import Array
from bandwatch.training.dataset import DataSet
from bandwatch.training.features import as_channels

GPU_MEMORY_SHARE = 0.25
INFERENCE_SAMPLES = {"cpu": 2**15, "cuda": 2**18}


class Batch(NamedTuple):
    frames: Tensor  # (n, k, channels, length)
    measures: Tensor  # (n, m); m is 0 for ready-cut frames
    targets: Tensor  # (n,)


class Feed:
    """Frames that are in memory move to a GPU once if they fit; others are read batch by batch."""

    def __init__(self, data: DataSet, device: torch.device) -> None:
        self.data = data
        self.device = device
        self._resident = None
        if (
            device.type == "cuda"
            and isinstance(data.frames, np.ndarray)
            and data.frames.nbytes < GPU_MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]
        ):
            self._resident = self._read(np.arange(len(data.targets)))

    def batches(self, rows: Array, size: int) -> Iterator[Batch]:
        """The rows in runs of `size`. Within a run the order is not kept."""
        if self._resident is None:
            for start in range(0, len(rows), size):
                yield self._read(np.sort(rows[start : start + size]))
        else:
            for run in torch.tensor(rows, dtype=torch.long, device=self.device).split(size):
                yield Batch(*(values[run] for values in self._resident))

    def for_inference(self, rows: Array) -> Iterator[Batch]:
        samples = int(np.prod(self.data.frames.shape[1:]))
        return self.batches(rows, max(INFERENCE_SAMPLES[self.device.type] // samples, 1))

    def gather(self, answer: Callable[[Batch], Sequence[Tensor]], rows: Array) -> list[Tensor]:
        """Each of `answer`'s outputs for all the rows, on the CPU.

        Small tensors kept from every batch would fragment the heap, and so grow with the data.
        """
        columns: list[Tensor] = []
        start = 0
        for batch in self.for_inference(rows):
            parts = answer(batch)
            columns = columns or [part.new_empty(len(rows), *part.shape[1:]) for part in parts]
            for column, part in zip(columns, parts, strict=True):
                column[start : start + len(part)] = part
            start += len(batch.targets)
        return [column.cpu() for column in columns]

    def _read(self, rows: Array) -> Batch:
        data = self.data
        measures = np.empty((len(rows), 0)) if data.measures is None else data.measures[rows]
        return Batch(
            as_channels(data.frames[rows]).to(self.device),
            torch.tensor(measures, dtype=torch.float32, device=self.device),
            torch.tensor(data.targets[rows], dtype=torch.long, device=self.device),
        )
