"""Small ONNX graphs and bundles with random weights, written in ONNX's text form."""

import numpy as np
import onnx
from onnx import numpy_helper

from bandwatch.dsp.framing import Framing
from bandwatch.models.bundle import FRAME_GRAPH, Manifest, new_bundle

LABELS = ("OOK", "2FSK", "BPSK", "unknown")
LSTM_TEXT = """
    lstm (float[n, CHANNELS, length] features) => (float[n, 4] logits, float[n, UNITS] embedding) {
        one = Constant <value = int64[1] {1}> ()
        final = Constant <value = int64 {-1}> ()
        x0 = Transpose <perm = [2, 0, 1]> (features)
        LAYERS
        embedding = Gather (xTOP, final)
        logits = MatMul (embedding, dense)
    }
"""


def graph(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {text}')
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    return model.SerializeToString()


def lstm_graph(channels=2, units=32, layers=2, edits=(), **weights):
    """Stacked LSTMs and a dense head. Each of `edits` is an (old, new) piece of its text."""
    rng = np.random.default_rng(0)
    weights["dense"] = rng.normal(0, 1, (units, len(LABELS)))
    lines = []
    for i in range(layers):
        weights[f"w{i}"] = rng.normal(0, 0.4, (1, 4 * units, units if i else channels))
        weights[f"r{i}"] = rng.normal(0, units**-0.5, (1, 4 * units, units))
        weights[f"b{i}"] = rng.normal(0, 0.5, (1, 8 * units))
        lines.append(f"y{i} = LSTM <hidden_size = {units}> (x{i}, w{i}, r{i}, b{i})")
        lines.append(f"x{i + 1} = Squeeze (y{i}, one)")
    text = LSTM_TEXT
    sizes = {"LAYERS": "\n".join(lines), "CHANNELS": channels, "UNITS": units, "TOP": layers}
    for old, new in [*sizes.items(), *edits]:
        assert old in text
        text = text.replace(old, str(new))
    return graph(text, **weights)


def bundle(frame_graph, transform="amplitude-phase", length=128, labels=LABELS, others=()):
    kind = "psd" if transform == "psd" else "iq"
    manifest = Manifest("test", "dae", transform, labels, labels, Framing(length), kind)
    return new_bundle(manifest, {FRAME_GRAPH: frame_graph, **dict(others)})


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def noise_frames(count, length=128):
    return noise(count, 2 * length).view(np.complex64)
