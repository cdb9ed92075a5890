"""A trial run of a bundle's graphs, which checks them against each other and the manifest."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from bandwatch.arrays import Floats
from bandwatch.dsp.transforms import TRANSFORMS
from bandwatch.models.bundle import FRAME_GRAPH, HEAD_GRAPH, TRANSFORM_GRAPH, Manifest
from bandwatch.models.graph import GraphError, OnnxGraph

TRIAL_ROWS = 2


class Sizes(NamedTuple):
    """What only the graphs can tell."""

    feature_shape: tuple[int, ...]
    embedding_width: int
    measure_count: int | None  # None without a head


def try_graphs(manifest: Manifest, graphs: Mapping[str, OnnxGraph], dtype: DTypeLike) -> Sizes:
    """Raise `GraphError` unless frames of `dtype` go all the way to one logit for each label."""
    framing, classes = manifest.framing, (len(manifest.labels),)
    try:
        features = TRANSFORMS[manifest.transform](
            np.ones((TRIAL_ROWS, framing.frame_length), dtype)
        )
    except ValueError:
        raise GraphError(f"its frames are too short for {manifest.transform}") from None
    if transform := graphs.get(TRANSFORM_GRAPH):
        (features,) = _outputs(transform, [features], features=None)
    _, embeddings = _outputs(graphs[FRAME_GRAPH], [features], logits=classes, embedding=None)
    if embeddings.ndim != 2:
        raise GraphError(f"{FRAME_GRAPH} gives an embedding that is not (n, width)")
    if not (head := graphs.get(HEAD_GRAPH)):
        return Sizes(features.shape[1:], embeddings.shape[1], None)
    match head.input_shapes:
        case [_, [_, int(measure_count)]]:
            measures = np.zeros((TRIAL_ROWS, measure_count), np.float32)
        case _:
            raise GraphError(f"{HEAD_GRAPH} must take embeddings and a fixed number of measures")
    per_frame = np.repeat(embeddings[:, None], framing.frame_count, axis=1)
    _outputs(head, [per_frame, measures], logits=classes, novelty=())
    return Sizes(features.shape[1:], embeddings.shape[1], measure_count)


def _outputs(
    graph: OnnxGraph, inputs: list[Floats], **row_shapes: tuple[int, ...] | None
) -> list[Floats]:
    """Run the graph, whose outputs must have `row_shapes` in order. None allows any shape."""
    if any(shape and isinstance(shape[0], int) for shape in graph.input_shapes):
        raise GraphError(f"{graph.name} has a fixed batch size; export it with a free first axis")
    outputs = graph(*inputs)
    if len(outputs) != len(row_shapes):
        raise GraphError(f"the outputs of {graph.name} must be {' and '.join(row_shapes)}")
    for output, (name, row_shape) in zip(outputs, row_shapes.items(), strict=True):
        if not isinstance(output, np.ndarray) or output.dtype != np.float32 or not output.size:
            raise GraphError(f"{graph.name} must give {name} as float32 values")
        expected = (TRIAL_ROWS, *(output.shape[1:] if row_shape is None else row_shape))
        if output.shape != expected:
            raise GraphError(f"{graph.name} gives {name} of shape {output.shape}, not {expected}")
        if not np.isfinite(output).all():
            raise GraphError(f"{graph.name} gives {name} with values that are not finite")
    return outputs
