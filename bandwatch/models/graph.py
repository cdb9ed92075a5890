"""An ONNX graph as a plain function."""

from collections.abc import Callable

import onnxruntime

from bandwatch.arrays import Floats

Graph = Callable[..., list[Floats]]


def load_graph(serialised: bytes) -> Graph:
    """Return a function from the graph's inputs to its outputs, both in order, on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(serialised, options, ["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))
