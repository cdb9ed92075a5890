"""Frames a second on one core: `predict` beside its peers, in one interleaved run.

    python -m benchmarks.models [--short] [--avx2]

Each path is shown at its best batch size. A peer runs the bare frame network on features that are
already made; `predict` also checks and transforms its input, and takes the softmax. Peak memory is
that of a new process which runs that path alone. It exits with 1 if a target is missed.
`--short` shows only that all of it runs. `--avx2` holds our kernels to AVX2, and compares the DAE
with ONNX Runtime, which still uses all that the processor has.
"""

import os
import re
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import typer
from rich.console import Console
from rich.table import Column, Table

from bandwatch.dsp.transforms import TRANSFORMS
from bandwatch.models.bundle import FRAME_GRAPH, new_bundle, open_bundle
from bandwatch.models.graph import OnnxGraph
from bandwatch.models.model import Model
from bandwatch.models.probes import probe_frames
from bandwatch.speed import Work, predicting, rates

LENGTHS = (128, 1024, 2000)
BATCH_SIZES = (1, 8, 16, 32, 64, 128, 192, 512, 2048)
MAX_BATCH_SAMPLES = 2**18
MAX_CONV5_BATCH = 192
ROUNDS = 5
ORT, PREDICT = "ONNX Runtime", "predict"
PLAIN = "ONNX Runtime, plain export"
ONLY_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}


def features_for(bundle, size):
    return TRANSFORMS[bundle.manifest.transform](probe_frames(bundle.manifest, size))


def in_onnx_runtime(bundle, sizes):
    graph = OnnxGraph(FRAME_GRAPH, bundle.graphs[FRAME_GRAPH])
    return [Work(partial(graph, features_for(bundle, size)), size) for size in sizes]


def in_pytorch(precision, bundle, sizes):
    """With weights of its own, on which its speed does not depend."""
    import torch

    torch.set_num_threads(1)
    dtype = getattr(torch, precision)
    network = torch.inference_mode()(untrained(bundle.manifest).for_export().eval().to(dtype))
    batches = (torch.from_numpy(features_for(bundle, size)).to(dtype) for size in sizes)
    return [Work(partial(network, features), len(features)) for features in batches]


def in_openvino(precision, bundle, sizes):
    """Compiled for each batch size."""
    works = []
    for size in sizes:
        features = features_for(bundle, size)
        request = compiled_by_openvino(bundle, features.shape, precision).create_infer_request()
        works.append(Work(partial(request.infer, [features], share_inputs=True), size))
    return works


def by_predict(runtime, bundle, sizes):
    model = Model(bundle, runtime)
    return [predicting(model, size) for size in sizes]


@cache
def openvino_core():
    # OpenVINO's model converter, which it imports where it can, reports each import to its maker.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None
    import openvino

    return openvino.Core()


def compiled_by_openvino(bundle, shape, precision):
    model = openvino_core().read_model(bundle.graphs[FRAME_GRAPH])
    model.reshape(list(shape))
    settings = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    settings["INFERENCE_PRECISION_HINT"] = precision
    return openvino_core().compile_model(model, "CPU", settings)


def untrained(manifest):
    import torch

    from bandwatch.training.architectures import architecture_named
    from bandwatch.training.network import Shape

    torch.manual_seed(0)
    architecture = architecture_named(manifest.architecture)
    shape = Shape(2, manifest.framing.frame_length, len(manifest.labels))
    return architecture.build(shape, architecture.best)


def dae_of(length):
    """The shipped weights, which take frames of any length."""
    import onnx

    shipped = open_bundle("dae")
    model = onnx.load_from_string(shipped.graphs[FRAME_GRAPH])
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = length
    framing = replace(shipped.manifest.framing, frame_length=length)
    manifest = replace(shipped.manifest, framing=framing)
    return new_bundle(manifest, {FRAME_GRAPH: model.SerializeToString()})


def plain_export(bundle):
    """In float32, layer for layer as it trains, with weights of its own."""
    import torch

    from bandwatch.training.export import to_onnx

    network, features = untrained(bundle.manifest), torch.from_numpy(features_for(bundle, 8))
    with torch.no_grad():
        for _ in range(20):
            network(features)  # sets the batch norms' statistics
        graph = to_onnx(network, {"features": features}, "logits", "embedding")
    return new_bundle(bundle.manifest, {FRAME_GRAPH: graph})


def contenders(lengths):
    """{(model, length, path): a function from batch sizes to their `Work`}."""
    peers = {
        ORT: in_onnx_runtime,
        "PyTorch": partial(in_pytorch, "float32"),
        "OpenVINO": partial(in_openvino, "f32"),
    }
    hinted = compiled_by_openvino(open_bundle("dae"), (1, 2, 128), "bf16")
    if (precision := hinted.get_property("INFERENCE_PRECISION_HINT").get_type_name()) == "bf16":
        peers["PyTorch, bf16"] = partial(in_pytorch, "bfloat16")
        peers["OpenVINO, bf16"] = partial(in_openvino, "bf16")
    else:
        print(f"Asked for bf16, OpenVINO runs {precision} on this processor.")
    ours = {
        PREDICT: partial(by_predict, "auto"),
        "predict, float32": partial(by_predict, "float32"),
    }
    conv5 = open_bundle("conv5")
    bundles = {("dae", length): dae_of(length) for length in lengths}
    found = {
        (*case, path): partial(make, bundle)
        for case, bundle in bundles.items()
        for path, make in (peers | ours).items()
    }
    found["compact", 128, PREDICT] = partial(by_predict, "auto", open_bundle("compact"))
    found["compact", 128, ORT] = partial(in_onnx_runtime, open_bundle("compact"))
    found["conv5", 128, PLAIN] = partial(in_onnx_runtime, plain_export(conv5))
    found |= {("conv5", 128, path): partial(make, conv5) for path, make in ours.items()}
    for (name, length), bundle in (bundles | {("conv5", 128): conv5}).items():
        print(f"{name} at {length}: predict runs on {Model(bundle, 'auto').runtime}.")
    return found, list(peers)


def measure(makers, sizes, rounds):
    """{contender: {batch size: frames a second}}."""
    works = {}
    for key, make in makers.items():
        most = MAX_CONV5_BATCH if key[0] == "conv5" else MAX_BATCH_SAMPLES // key[1]
        works |= {(key, work.amount): work for work in make([n for n in sizes if n <= most])}
    speeds = defaultdict(dict)
    for (key, size), rate in rates(works, rounds, turn_s=0.02).items():
        speeds[key][size] = rate
    return speeds


def peak_mb():
    """Unlike `getrusage`, this does not start from the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def peak_mb_of(make, size):
    make([size])[0].call()
    return peak_mb()


def print_table(makers, speeds, with_memory):
    headings = "length", "frames a second", "at batch", "CPU µs a frame", "one frame, µs", "peak MB"
    table = Table("model", "path", *(Column(text, justify="right") for text in headings), box=None)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for key, by_size in speeds.items():
            size = max(by_size, key=by_size.get)
            megabytes = (
                fresh.submit(peak_mb_of, makers[key], size).result() if with_memory else np.nan
            )
            figures = f"{by_size[size]:,.0f}", str(size), f"{1e6 / by_size[size]:,.1f}"
            table.add_row(
                key[0],
                key[2],
                str(key[1]),
                *figures,
                f"{1e6 / by_size[1]:,.0f}",
                f"{megabytes:.0f}",
            )
    Console(width=120, markup=False).print(table)


def ratios(speeds, lengths, peers):
    """(what is compared, its ratio, the target)."""
    best = {key: max(by_size.values()) for key, by_size in speeds.items()}
    for length in lengths:
        peer = max((("dae", length, peer) for peer in peers), key=best.get)
        ours, ort = ("dae", length, PREDICT), ("dae", length, ORT)
        yield f"dae at {length} to its fastest peer, {peer[2]}", best[ours] / best[peer], 2
        yield f"dae at {length} to {ORT}, on one frame", speeds[ours][1] / speeds[ort][1], 1
    yield f"compact to dae in {ORT}", best["compact", 128, PREDICT] / best["dae", 128, ORT], 8
    yield "conv5 to its plain export", best["conv5", 128, PREDICT] / best["conv5", 128, PLAIN], 2


def ratios_with_avx2(speeds, lengths):
    for length in lengths:
        ours, theirs = (max(speeds["dae", length, path].values()) for path in (PREDICT, ORT))
        yield f"dae at {length}, with only AVX2, to {ORT}", ours / theirs, 1


def main(short: bool = False, avx2: bool = False) -> None:
    lengths, sizes, rounds = (LENGTHS[:1], (1, 32), 1) if short else (LENGTHS, BATCH_SIZES, ROUNDS)
    if avx2:
        os.environ |= ONLY_AVX2  # before any model imports Numba
    makers, peers = contenders(lengths)
    if avx2:
        makers = {key: makers[key] for key in product(["dae"], lengths, [ORT, PREDICT])}
    speeds = measure(makers, sizes, rounds)
    print_table(makers, speeds, with_memory=not short)
    are_met = []
    found = ratios_with_avx2(speeds, lengths) if avx2 else ratios(speeds, lengths, peers)
    for text, ratio, target in found:
        are_met.append(ratio >= target)
        print(f"{text}: {ratio:.2f}x, {'meets' if are_met[-1] else 'MISSES'} {target}x")
    print(f"The timed process took {time.process_time():.0f} s of CPU and {peak_mb():.0f} MB.")
    if not short and not all(are_met):
        sys.exit(1)


if __name__ == "__main__":
    typer.run(main)
