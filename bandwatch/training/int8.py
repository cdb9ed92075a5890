"""Store large weights as bytes, a quarter of the size. They still run in float32."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from bandwatch.arrays import Array, Floats

MIN_WEIGHTS = 4096


def _as_bytes(weights: Floats) -> tuple[Array, Floats]:
    """Levels from -127 to 127, and the size of a level in each output channel."""
    peak = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
    step = np.maximum(peak, np.float32(1e-30)) / np.float32(127)
    return np.rint(weights / step).astype(np.int8), step


def round_weights(module: nn.Module) -> None:
    """Move weights to the nearest level, so that calibration and checks see what is stored."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.numel() >= MIN_WEIGHTS:
            levels, step = _as_bytes(layer.weight.detach().cpu().numpy())
            layer.weight.data.copy_(torch.from_numpy(levels * step))


def pack(serialised: bytes) -> bytes:
    """Replace every rounded weight in a graph by its levels and step; a runtime folds them back."""
    model = onnx.load_from_string(serialised)
    graph = model.graph
    for stored in list(graph.initializer):
        weights, name = numpy_helper.to_array(stored), stored.name
        if weights.ndim < 2 or weights.size < MIN_WEIGHTS:
            continue
        levels, step = _as_bytes(weights)
        if not (np.abs(levels * step - weights) <= step / 1000).all():
            continue
        stored.CopyFrom(numpy_helper.from_array(levels, f"{name}.levels"))
        graph.initializer.append(numpy_helper.from_array(step, f"{name}.step"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.wide", f"{name}.step"], [name]))
        graph.node.insert(
            0, helper.make_node("Cast", [stored.name], [f"{name}.wide"], to=onnx.TensorProto.FLOAT)
        )
    return bytes(model.SerializeToString())
