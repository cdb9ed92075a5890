"""Check that every architecture learns, and answers through a running stack as it does in PyTorch.

    python -m benchmarks.architectures [ARCH...] [--lengths 128 1024]

For the stack, the weights are random, and scaled so that every frame gets an answer of its own.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from bandwatch.arrays import Floats
from bandwatch.blocks import FrameBlock, Stream
from bandwatch.models.bundle import Bundle, Manifest, new_bundle, write_bundle
from bandwatch.results import Result
from bandwatch.training.architectures import NAMES, architecture_named
from bandwatch.training.bounds import bounded
from bandwatch.training.classifier import Classifier
from bandwatch.training.dataset import DataSet
from bandwatch.training.datasets.ready_cut import ready_cut_set, split_in_blocks
from bandwatch.training.export import TOLERANCE, export_graphs
from bandwatch.training.features import as_channels
from bandwatch.training.job import Job

IQ_ARCHITECTURES = [name for name in NAMES if architecture_named(name).transform != "psd"]
TOY_LABELS = ("CARRIER", "OOK", "QPSK")
FRAMES_SENT = 6  # at 1024 samples, the image features of these fill two records
TIMEOUT_S = 300
LEARNED = 0.6  # chance is a third


def toy_set(length: int, count: int) -> DataSet:
    """Three easy classes at 20 dB, with 8 samples a symbol."""
    rng = np.random.default_rng(0)
    targets, shape = np.arange(count) % 3, (count, length // 8)
    symbols = np.choose(
        targets[:, None], [1, rng.integers(2, size=shape), 1j ** rng.integers(4, size=shape)]
    )
    noise = rng.normal(size=(count, length, 2)) @ [0.07, 0.07j]
    frames = (symbols.repeat(8, axis=1) + noise).astype(np.complex64)[:, None]
    snr_db = np.full(count, 20)
    return ready_cut_set(
        "toy", TOY_LABELS, frames, targets, snr_db, split_in_blocks(targets, snr_db)
    )


def short_run(name: str, length: int) -> float:
    """The validation accuracy on the toy set, as soon as it counts as learned."""
    changes = {"epochs": 10, "batch_size": 12, "augment": False, "fit_offsets": False}
    if architecture_named(name).makes_images:
        changes |= {"learning_rate": 1e-4}
    trainer = Job(name, changes=changes).trainer(toy_set(length, 384))
    while trainer.progress.epochs_done < 10 and trainer.progress.best_accuracy <= LEARNED:
        trainer.run_epoch()
    return trainer.progress.best_accuracy


@torch.no_grad()
def random_case(name: str, length: int, count: int) -> tuple[Bundle, FrameBlock, Floats]:
    """A bundle, a block of `count` frames, and PyTorch's probabilities for them."""
    torch.manual_seed(0)
    architecture, data = architecture_named(name), toy_set(length, 48)
    classifier = Classifier(architecture, architecture.best, data)
    frames = data.frames[np.arange(count)]
    inputs = as_channels(frames), torch.empty(count, 0)
    for layer in classifier.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    classifier(*inputs)  # sets the batch norms' statistics
    logits = classifier.eval()(*inputs)
    weights, bias = classifier.state_dict(), classifier.last_bias_name()
    weights[bias] -= logits.mean(dim=0)
    for key in bias, bias.removesuffix("bias") + "weight":
        weights[key] /= logits.std(dim=0).mean()
    framing = bounded(data.framing, architecture)
    manifest = Manifest(name, name, classifier.transform, data.labels, data.families, framing)
    block = FrameBlock(Stream(f"{name}-{length}", "0", "cf32", 1e6), 0, frames.tobytes(), length)
    expected = classifier(*inputs).softmax(dim=1).numpy()
    return new_bundle(manifest, export_graphs(classifier, data)), block, expected


def probabilities_in(results: list[Result]) -> Floats:
    in_order = sorted(results, key=lambda result: result.emission.start_s)
    return np.array(
        [[r.probabilities[label] for label in TOY_LABELS] for r in in_order], np.float32
    )


def compare_through_stack(cases: list[tuple[str, int]], folder: Path) -> bool:
    from bandwatch.client.calls import list_results
    from bandwatch.sensor.uplink import Uplink
    from bandwatch.serving.settings import load_settings
    from bandwatch.stack.local import LocalStack
    from bandwatch.v1.services_pb2 import Query

    class SwappingStack(LocalStack):
        model = Path()

        def service_environment(self, name: str) -> dict[str, str]:
            chosen = {"BANDWATCH_MODEL": str(self.model), "BANDWATCH_RUNTIME": "float32"}
            return super().service_environment(name) | chosen

    all_agree, query = True, Query()
    with SwappingStack(load_settings(data_dir=folder / "stack")) as stack:
        for name, length in cases:
            bundle, block, expected = random_case(name, length, FRAMES_SENT)
            stack.model = folder / f"{name}-{length}"
            write_bundle(bundle, stack.model)
            if not stack.children:
                stack.start("kafka", "ingest", "history")
            stack.start("preprocess", "classify")
            Uplink(stack.config).publish([block])
            results: list[Result] = []
            deadline_s = time.monotonic() + TIMEOUT_S
            while len(results) < FRAMES_SENT:
                if time.monotonic() > deadline_s:
                    sys.exit(f"{name} at {length}: only {len(results)} results came")
                time.sleep(0.3)
                results += [result for page in list_results(stack.config, query) for result in page]
            stack.stop("preprocess")
            stack.stop("classify")
            difference = np.abs(probabilities_in(results) - expected).max()
            all_agree &= bool(difference <= TOLERANCE)
            print(f"{name:14} {length:5}  largest difference {difference:.1e}", flush=True)
    return all_agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=IQ_ARCHITECTURES)
    parser.add_argument("--lengths", nargs="+", type=int, default=[128, 1024])
    options = parser.parse_args()
    cases = [(name, length) for name in options.names for length in options.lengths]
    all_learn = True
    for name in options.names:
        all_learn &= (accuracy := short_run(name, 128)) > LEARNED
        print(f"{name:14} learns to {accuracy:.0%} on frames of 128", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not (compare_through_stack(cases, Path(folder)) and all_learn))


if __name__ == "__main__":
    main()
