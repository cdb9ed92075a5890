"""Frames a second on one core: each model's `predict` beside ONNX Runtime, in one interleaved run.

    python -m benchmarks.models [NAME|DIR ...] [--short]

The peer is the model's bare frame graph in ONNX Runtime, on features that are already made, at its
best batch size. `predict` also checks its input, transforms it and takes the softmax.
It exits with 1 if the fused kernel misses a target; `--short` judges agreement only.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from functools import partial

import numpy as np
from rich.console import Console
from rich.table import Table

from bandwatch.errors import BandwatchError
from bandwatch.models.bundle import FRAME_GRAPH, MANIFEST, SHIPPED, open_bundle
from bandwatch.models.graph import OnnxGraph
from bandwatch.models.model import Model

BATCH_SIZES = (1, 8, 18, 32, 100, 256, 1024)
SHOWN_SIZES = (1, 18, 100)
MAX_CALL_S = 0.25  # a slow model is spared the larger batches
PEER = "ONNX Runtime, graph only"
PLAIN = "predict, ONNX Runtime"
FUSED = "predict, fused"
MIN_SPEED_UP = 1.7
MAX_DIFFERENCE = 1e-4


def sample_frames(model, count):
    """Keyed and wandering tones from 0 to 30 dB above noise; or their levels, for a PSD model."""
    rng = np.random.default_rng(0)
    shape = (count, model.frame_length)
    amplitude, turn = rng.random((2, count, -(-shape[1] // 4))).repeat(4, axis=2)[..., : shape[1]]
    depth, deviation, quietness = rng.random((3, count, 1))
    signal = (1 - depth * amplitude.round()) * np.exp(1j * np.cumsum(deviation * (2 * turn - 1), 1))
    frames = signal + 10 ** (-1.5 * quietness) * (rng.normal(size=(*shape, 2)) @ [0.7, 0.7j])
    is_psd = model.manifest.input_kind == "psd"
    return np.abs(frames).astype(np.float32) if is_psd else frames.astype(np.complex64)


def frames_per_s(call, size, least_s):
    call()  # brings its weights back into the cache
    calls, start_s = 0, time.thread_time()
    while (spent_s := time.thread_time() - start_s) < least_s:
        call()
        calls += 1
    return calls * size / spent_s


def contenders(bundle):
    """{(path, batch size): call}, and the runtimes' largest difference in probability, if two."""
    plain, fastest = Model(bundle, "onnxruntime"), Model(bundle)
    frames = sample_frames(plain, max(BATCH_SIZES))
    single_per_s = frames_per_s(partial(plain.predict, frames[:1]), 1, 0.01)
    sizes = [size for size in BATCH_SIZES if size <= max(8, MAX_CALL_S * single_per_s)]
    frames = frames[: max(sizes)]
    paths = {
        PEER: (OnnxGraph(FRAME_GRAPH, bundle.graphs[FRAME_GRAPH]), plain.transform(frames)),
        PLAIN: (plain.predict, frames),
    }
    difference = None
    if fastest.runtime == "fused":
        paths[FUSED] = (fastest.predict, frames)
        difference = float(np.abs(fastest.predict(frames) - plain.predict(frames)).max())
    calls = {
        (path, size): partial(function, inputs[:size])
        for size in sizes
        for path, (function, inputs) in paths.items()
    }
    return calls, difference


def measure(calls, rounds, least_s):
    """From {model: {(path, size): call}} to {(model, path): {size: median frames a second}}."""
    samples = defaultdict(list)
    for _ in range(rounds):
        for name, of_model in calls.items():
            for (path, size), call in of_model.items():
                samples[name, path, size].append(frames_per_s(call, size, least_s))
    rates = defaultdict(dict)
    for (name, path, size), values in samples.items():
        rates[name, path][size] = statistics.median(values)
    return rates


def rates_table(rates):
    table = Table("model", "path", title="Frames a second of one core's time", box=None)
    for heading in [*(f"n = {size}" for size in SHOWN_SIZES), "best", "at n", "to peer"]:
        table.add_column(heading, justify="right")
    for (name, path), by_size in rates.items():
        best_size = max(by_size, key=by_size.get)
        table.add_row(
            name,
            path,
            *(f"{by_size[size]:,.0f}" if size in by_size else "" for size in SHOWN_SIZES),
            f"{by_size[best_size]:,.0f}",
            str(best_size),
            f"{by_size[best_size] / max(rates[name, PEER].values()):.2f}x",
        )
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help="names or folders; every shipped model if none")
    parser.add_argument("--short", action="store_true", help="one quick round")
    options = parser.parse_args()
    names = options.models or sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))
    calls, differences, manifests = {}, {}, {}
    for name in names:
        bundle = open_bundle(name)
        manifests[name] = bundle.manifest
        calls[name], differences[name] = contenders(bundle)
    rates = measure(calls, *((1, 0.005) if options.short else (9, 0.03)))
    Console(width=120, markup=False).print(rates_table(rates))

    best = {key: max(by_size.values()) for key, by_size in rates.items()}
    is_met = True
    for name, manifest in manifests.items():
        if (difference := differences[name]) is not None:
            to_peer, to_plain = (best[name, FUSED] / best[name, path] for path in (PEER, PLAIN))
            print(
                f"{name}: fused is {to_peer:.2f}x the peer and {to_plain:.2f}x predict "
                f"on ONNX Runtime; probabilities differ by at most {difference:.1e}"
            )
            is_met &= difference <= MAX_DIFFERENCE
        if manifest.architecture != "dae":
            continue
        if manifest.input_kind == "iq" and not options.short:
            is_met &= best.get((name, FUSED), 0) >= MIN_SPEED_UP * best[name, PEER]
        for other, compact in manifests.items():
            is_alike = compact.framing.frame_length == manifest.framing.frame_length
            if compact.architecture == "compact" and is_alike:
                ratio = best[other, PLAIN] / best[name, PEER]
                print(f"{other}: predict is {ratio:.1f}x the graph of {name} in ONNX Runtime")
    if not is_met:
        sys.exit(f"missed: the DAE at {MIN_SPEED_UP}x, with probabilities within {MAX_DIFFERENCE}")


if __name__ == "__main__":
    try:
        main()
    except BandwatchError as error:
        sys.exit(str(error))
