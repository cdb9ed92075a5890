"""Recognise wide convolutions in a graph with a column for each frame, and run them in int16.

`training/columns.py` writes such graphs. What comes before and after stays on ONNX Runtime.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.helper import make_node

from bandwatch.arrays import Floats
from bandwatch.models.bundle import FRAME_GRAPH
from bandwatch.models.conv_kernel import Convolution, WinogradConvolution, rounded
from bandwatch.models.graph import Graph, GraphError, OnnxGraph
from bandwatch.models.onnx_parts import MismatchError, attributes, part, require, require_plain

CHANNEL_MULTIPLE = 128  # whole panels on every host, and sums long enough to repay the rounding
GROUP_FRAMES = 32  # so many frames' activations stay in the cache
ELEMENT_WISE: dict[str, Callable[..., Floats]] = {"Relu": partial(np.maximum, 0), "Add": np.add}
CONV_DEFAULTS = {"dilations": [1, 1], "group": 1, "pads": [0] * 4, "strides": [1, 1]}
ROUNDED = "bandwatch.rounded."
CHANNELS_LAST = (
    "bandwatch.channels_last"  # the image (1, length, n, channels) that the kernel takes
)


class _Step(NamedTuple):
    function: Callable[..., Any]
    inputs: Sequence[str]
    output: str


def fuse(serialised: bytes) -> Graph | None:
    """The same function as a valid graph, but for rounding; None if it has no such part."""
    model = onnx.load_from_string(serialised)
    try:
        require_plain(model.graph)
        steps = _steps(model)
        start, end = steps[0].inputs[0], steps[-1].output
        into = make_node("Transpose", [start], [CHANNELS_LAST], perm=[0, 2, 3, 1])
        back = make_node("Transpose", [CHANNELS_LAST], [end], perm=[0, 3, 1, 2])
        features, outputs = model.graph.input[0], [value.name for value in model.graph.output]
        rank = len(features.type.tensor_type.shape.dim)
        before = OnnxGraph(
            FRAME_GRAPH, part(model, {features.name: rank}, [CHANNELS_LAST], last=[into])
        )
        after = OnnxGraph(FRAME_GRAPH, part(model, {CHANNELS_LAST: 4}, outputs, first=[back]))
    except (MismatchError, GraphError):
        return None

    last_readers = {name: step for step in steps for name in step.inputs}

    def run(features: Floats) -> list[Floats]:
        groups = np.split(features, range(GROUP_FRAMES, len(features), GROUP_FRAMES))
        return list(map(np.concatenate, zip(*map(run_group, groups), strict=True)))

    def run_group(features: Floats) -> list[Floats]:
        values = {start: before(features)[0][0]}
        for step in steps:
            inputs = [values[name] for name in step.inputs]
            for name in step.inputs:
                if last_readers[name] is step:
                    values.pop(name, None)  # its memory, still in the cache, serves the next step
            values[step.output] = step.function(*inputs)
        return after(values[end][None])

    return run


def _steps(model: onnx.ModelProto) -> list[_Step]:
    """The first wide convolution, and all that the kernel can compute from its input."""
    convolutions = _wide_convolutions(model)
    require(convolutions)
    known, steps = {next(iter(convolutions.values())).inputs[0]}, []
    require(_is_one_image(model, *known))
    for node in model.graph.node:
        step = convolutions.get(node.output[0])
        if node.op_type in ELEMENT_WISE:
            step = _Step(ELEMENT_WISE[node.op_type], list(node.input), node.output[0])
        if step and known.issuperset(step.inputs):
            if isinstance(step.function, Convolution):
                # A shortcut shares its rounded input with the main path.
                (image,), shared = step.inputs, f"{ROUNDED}{step.inputs[0]}"
                steps += [_Step(rounded, [image], shared)] * (shared not in known)
                known.add(shared)
                step = step._replace(inputs=[shared])
            known.add(step.output)
            steps.append(step)
    return steps


def _wide_convolutions(model: onnx.ModelProto) -> dict[str, _Step]:
    """By the name of their output."""
    found = {}
    for node in model.graph.node:
        match node.op_type, list(node.input), CONV_DEFAULTS | attributes(node):
            case "Conv", [image, weights_name, bias_name], {
                "kernel_shape": [int(taps), 1],
                "strides": [int(stride), 1],
                "pads": [int(padding), 0, int(padding_after), 0],
                "dilations": [1, 1],
                "group": 1,
                **others,
            } if padding == padding_after < taps and not others:
                # Run rather than read, since weights that are stored as bytes are computed.
                weights, bias = OnnxGraph(FRAME_GRAPH, part(model, {}, [weights_name, bias_name]))()
                if not any(size % CHANNEL_MULTIPLE for size in weights.shape[:2]):
                    layer = weights[..., 0], bias
                    is_plain = (taps, stride, padding) == (3, 1, 1)
                    kernel = (
                        WinogradConvolution(*layer)
                        if is_plain
                        else Convolution(*layer, stride, padding)
                    )
                    found[node.output[0]] = _Step(kernel, [image], node.output[0])
    return found


def _is_one_image(model: onnx.ModelProto, name: str) -> bool:
    values = onnx.shape_inference.infer_shapes(model).graph.value_info
    shapes = [value.type.tensor_type.shape.dim for value in values if value.name == name]
    return any(shape and shape[0].dim_value == 1 for shape in shapes)
