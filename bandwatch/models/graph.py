"""An ONNX graph as a plain function."""

from collections.abc import Callable

import onnxruntime

from bandwatch.arrays import Floats

Graph = Callable[..., list[Floats]]
FATAL_ONLY = 4  # a log level: every error is raised too, so logging it would say it twice


class GraphError(Exception):
    """A graph that does not load, run or answer as it should."""


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


class OnnxGraph:
    """From the graph's inputs to its outputs, both in order, by ONNX Runtime on one thread."""

    def __init__(self, name: str, serialised: bytes) -> None:
        self.name = name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = FATAL_ONLY
        try:
            self._session = onnxruntime.InferenceSession(
                serialised, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its errors share no narrower base
            raise GraphError(f"{name} does not load ({_one_line(error)})") from None
        inputs = self._session.get_inputs()
        self._input_names = [value.name for value in inputs]
        self._output_names = [value.name for value in self._session.get_outputs()]
        # An axis is a number where its size is fixed.
        self.input_shapes: list[list[int | str | None]] = [value.shape for value in inputs]

    def __call__(self, *inputs: Floats) -> list[Floats]:
        try:
            given = dict(zip(self._input_names, inputs, strict=True))
            return list(self._session.run(self._output_names, given))
        except Exception as error:
            shapes = " and ".join(str(values.shape) for values in inputs)
            raise GraphError(f"{self.name} does not run on {shapes} ({_one_line(error)})") from None
