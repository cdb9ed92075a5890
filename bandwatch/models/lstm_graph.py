"""Recognise an ONNX graph that is stacked LSTMs and then a head, and run it on the fused kernel."""

from itertools import pairwise

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bandwatch.arrays import Array, Floats
from bandwatch.models.graph import Graph, OnnxGraph
from bandwatch.models.lstm_kernel import GATES, Layer, LstmStack

# Multiples of every host's vector width. Past 64 units ONNX Runtime is faster on a single frame.
UNITS = (16, 32, 48, 64)
LSTM_DEFAULTS = {
    "direction": b"forward",
    "layout": 0,
    "input_forget": 0,
    "activations": [b"Sigmoid", b"Tanh", b"Tanh"],
}
REARRANGING = ("Identity", "Slice", "Expand")  # of their first input, so zeros stay zeros


class _MismatchError(Exception):
    """The graph does something that the kernel does not."""


def fuse(name: str, serialised: bytes) -> Graph | None:
    """The same function as a valid graph, or None unless the kernel computes exactly that."""
    model = onnx.load_from_string(serialised)
    try:
        reader = _Reader(model.graph)
        last_state, layers = reader.lstm_stack()
        reader.keep_only_after(last_state, layers[-1].recurrent_weights.shape[1])
    except _MismatchError:
        return None
    stack, head = LstmStack(layers), OnnxGraph(name, model.SerializeToString())

    def run(features: Floats) -> list[Floats]:
        return head(stack.last_state(features))

    return run


def _require(condition: object) -> None:
    if not condition:
        raise _MismatchError


def _attributes(node: onnx.NodeProto) -> dict[str, object]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class _Reader:
    """Walks a graph from values to the nodes that make them."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        _require(len(graph.input) == 1 and not graph.sparse_initializer)
        for node in graph.node:
            # An inner graph could read any value without naming it as an input.
            _require(not node.domain and not any(field.HasField("g") for field in node.attribute))
        self._graph = graph
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {value: node for node in graph.node for value in node.output if value}

    def lstm_stack(self) -> tuple[str, list[Layer]]:
        """The name of the top layer's last state, and the layers from the bottom up."""
        lstms = [node for node in self._graph.node if node.op_type == "LSTM"]
        _require(lstms)
        transpose = self._maker(lstms[0].input[0], "Transpose")
        _require(transpose.input[0] == self._graph.input[0].name)
        _require(_attributes(transpose) == {"perm": [2, 0, 1]})
        for lower, upper in pairwise(lstms):
            _require(upper.input[0] == self._sequence_of(lower))
        gather = self._user(self._sequence_of(lstms[-1]), "Gather")
        _require(_attributes(gather).get("axis", 0) == 0)
        _require(self._constant(gather.input[1]).tolist() == -1)

        layers = [self._layer(node) for node in lstms]
        units = layers[0].recurrent_weights.shape[1]
        _require(units in UNITS and layers[0].input_weights.shape[1] <= units)
        _require(all(layer.recurrent_weights.shape == (GATES * units, units) for layer in layers))
        return gather.output[0], layers

    def keep_only_after(self, value: str, width: int) -> None:
        """Cut the graph down to what follows `value` (n, width), which becomes its input."""
        graph = self._graph
        needed = {output.name for output in graph.output}
        for number, node in reversed(list(enumerate(graph.node))):
            if needed.intersection(node.output) - {value, ""}:
                needed.update(node.input)
            else:
                del graph.node[number]
        _require(graph.input[0].name not in needed)
        for number, tensor in reversed(list(enumerate(graph.initializer))):
            if tensor.name not in needed:
                del graph.initializer[number]
        graph.ClearField("value_info")
        graph.input[0].CopyFrom(
            helper.make_tensor_value_info(value, onnx.TensorProto.FLOAT, [None, width])
        )

    def _layer(self, node: onnx.NodeProto) -> Layer:
        settings = LSTM_DEFAULTS | _attributes(node)
        settings.pop("hidden_size", None)
        _require(settings == LSTM_DEFAULTS)
        _, weights, recurrent, biases, lengths, hidden, cell, peepholes = [*node.input, *[""] * 5][
            :8
        ]
        _require(not lengths and not peepholes)
        _require(all(self._is_zero(state) for state in (hidden, cell) if state))
        input_weights, recurrent_weights = self._constant(weights)[0], self._constant(recurrent)[0]
        _require(input_weights.dtype == np.float32)
        bias = np.zeros(len(input_weights), np.float32)
        if biases:
            bias += self._constant(biases).reshape(2, -1).sum(axis=0)
        return Layer(input_weights, recurrent_weights, bias)

    def _sequence_of(self, lstm: onnx.NodeProto) -> str:
        """The name of all its hidden states, as (steps, n, units)."""
        _require(lstm.output and lstm.output[0])
        squeeze = self._user(lstm.output[0], "Squeeze")
        _require(len(squeeze.input) == 2 and self._constant(squeeze.input[1]).tolist() == [1])
        return squeeze.output[0]

    def _user(self, value: str, op_type: str) -> onnx.NodeProto:
        users = [
            node for node in self._graph.node if node.op_type == op_type and node.input[0] == value
        ]
        _require(users)
        return users[0]

    def _maker(self, value: str, *op_types: str) -> onnx.NodeProto:
        _require(value in self._makers and self._makers[value].op_type in op_types)
        return self._makers[value]

    def _origin(self, value: str, *passing: str) -> str:
        """Follow first inputs back through nodes of the `passing` types."""
        while value in self._makers and self._makers[value].op_type in passing:
            value = self._makers[value].input[0]
        return value

    def _constant(self, value: str, *op_types: str) -> Array:
        value = self._origin(value, "Identity")
        tensor = self._stored.get(value) or _attributes(
            self._maker(value, "Constant", *op_types)
        ).get("value")
        if not isinstance(tensor, onnx.TensorProto) or tensor.external_data:
            raise _MismatchError
        return numpy_helper.to_array(tensor)

    def _is_zero(self, value: str) -> bool:
        return not self._constant(self._origin(value, *REARRANGING), "ConstantOfShape").any()
