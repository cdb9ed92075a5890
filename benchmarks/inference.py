"""The inference API beside `predict` in-process: one frame's latency, and large batches' speed.

    python -m benchmarks.inference [--model NAME|DIR] [--seconds 5] [--secure] [--json]

It starts Kafka and classify, and calls over loopback from this process. Times include making the
request from an array and the answer into one. It exits with 1 if a figure misses its target.

A lone caller is the main thread, as in a script. On any other thread, glibc gives the memory of
each large request back to the system, and the caller pays to fetch it again.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil

from bandwatch import load_model
from bandwatch.client.channel import connect
from bandwatch.inference.tensors import max_frames
from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack
from bandwatch.v1 import inference_pb2 as pb
from bandwatch.v1.inference_pb2_grpc import GRPCInferenceServiceStub

MAX_MEDIAN_S, MIN_SHARE = 0.002, 0.7
ROUNDS = 5  # of each case in turn, so that a slow spell of the machine meets them all
CALLERS = 16


def infer(stub, frames):
    request = pb.ModelInferRequest(model_name="iq", raw_input_contents=[frames.tobytes()])
    request.inputs.add(name="frames", datatype="FP32", shape=[*frames.shape, 2])
    answer = stub.ModelInfer(request)
    return np.frombuffer(answer.raw_output_contents[0], "<f4").reshape(answer.outputs[0].shape)


def durations_s(predict, frames, seconds):
    times_s = [time.perf_counter()]
    while times_s[-1] - times_s[0] < seconds:
        predict(frames)
        times_s.append(time.perf_counter())
    return np.diff(times_s)


def measure(stub, server, model, seconds):
    shape = max_frames(model), 2 * model.frame_length
    many = np.random.default_rng(0).standard_normal(shape, np.float32).view(np.complex64)

    def remote(frames):
        return infer(stub, frames)

    np.testing.assert_allclose(remote(many), model.predict(many), atol=1e-4)
    cases = {
        "one frame, in-process": (model.predict, many[:1], 0),
        "one frame": (remote, many[:1], 0),
        f"one frame, {CALLERS} threads": (remote, many[:1], CALLERS),
        "large batch, in-process": (model.predict, many, 0),
        "large batch": (remote, many, 0),
        "large batch, 1 thread": (remote, many, 1),
        "large batch, 2 threads": (remote, many, 2),
    }
    calls_s = {name: [] for name in cases}
    spent_s = {name: np.zeros(3) for name in cases}

    def clocks_s():
        return np.array([time.perf_counter(), time.process_time(), sum(server.cpu_times()[:2])])

    with ThreadPoolExecutor(CALLERS) as pool:
        for _ in range(ROUNDS):
            for name, (predict, frames, threads) in cases.items():
                before_s = clocks_s()
                job = partial(durations_s, predict, frames, seconds / ROUNDS)
                if not threads:
                    calls_s[name].extend(job())
                for caller in [pool.submit(job) for _ in range(threads)]:
                    calls_s[name].extend(caller.result())
                spent_s[name] += clocks_s() - before_s
    figures = {}
    for name, (_, frames, _) in cases.items():
        wall_s, caller_s, server_s = spent_s[name] / len(calls_s[name])
        figures[name] = {
            "frames_per_s": len(frames) / wall_s,
            "median_ms": 1e3 * np.median(calls_s[name]),
            "99th_ms": 1e3 * np.percentile(calls_s[name], 99),
            "caller_cpu_ms": 1e3 * caller_s,
            "server_cpu_ms": 1e3 * server_s,
        }
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="compact")
    parser.add_argument("--seconds", type=float, default=5, help="for each case")
    parser.add_argument("--secure", action="store_true", help="with TLS and a token")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    model = load_model(options.model)
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings(data_dir=folder, model=[options.model])
        with LocalStack(settings, is_secure=options.secure) as stack:
            stack.start("kafka", "classify")
            server = psutil.Process(stack.children["classify"].pid)
            with connect(stack.config, "classify") as channel:
                cases = measure(GRPCInferenceServiceStub(channel), server, model, options.seconds)
            server_mb = server.memory_info().rss / 1e6
    share = cases["large batch"]["frames_per_s"] / cases["large batch, in-process"]["frames_per_s"]
    median_ms = cases["one frame"]["median_ms"]
    verdicts = {
        f"one frame takes {median_ms:.2f} ms at the median": bool(median_ms < 1e3 * MAX_MEDIAN_S),
        f"large batches run at {share:.0%} of in-process speed": bool(share >= MIN_SHARE),
    }
    if options.json:
        figures = {"model": model.id, "cases": cases, "server_mb": server_mb}
        print(json.dumps(figures | {"verdicts": verdicts}))
    else:
        print(f"{model.id}, batches of {max_frames(model)}; classify holds {server_mb:.0f} MB\n")
        print(f"{'':<25}", *(f"{heading:>14}" for heading in cases["one frame"]))
        for name, figures in cases.items():
            print(f"{name:<25}", *(f"{value:>14,.2f}" for value in figures.values()))
        for claim, holds in verdicts.items():
            print("ok  " if holds else "FAIL", claim)
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    main()
