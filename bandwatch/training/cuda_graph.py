"""A training step as one CUDA graph. A small network otherwise waits on kernel launches."""

from collections.abc import Callable

import torch

from bandwatch.training.feed import Batch

WARM_UP_STEPS = 3


def captured(step: Callable[[Batch], None], example: Batch) -> Callable[[Batch], None]:
    """Record `step`, which must never wait for the GPU, for batches shaped like `example`.

    The current stream must not be the default one. `step` is first run a few times on `example`,
    so that cuDNN and the optimiser set themselves up outside the recording.
    """
    inputs = Batch(*(values.clone() for values in example))
    for _ in range(WARM_UP_STEPS):
        step(inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        step(inputs)

    def replay(batch: Batch) -> None:
        for recorded, values in zip(inputs, batch, strict=True):
            recorded.copy_(values)
        graph.replay()

    return replay
