import subprocess
import sys

import numpy as np
import pytest

from bandwatch.training.job import Job, train
from benchmarks.architectures import TOY_LABELS, toy_set


@pytest.fixture(scope="session")
def toy():
    return toy_set(128, 480)


@pytest.fixture(scope="session")
def toy_file(toy, tmp_path_factory):
    """The toy set as a RadioML .npz, with a quarter of it marked as being at -6 dB."""
    path = tmp_path_factory.mktemp("data") / "toy.npz"
    frames = toy.frames[:, 0]
    np.savez(
        path,
        X=np.stack([frames.real, frames.imag], axis=1),
        mod=np.array(TOY_LABELS)[toy.targets],
        snr=np.where(np.arange(len(frames)) < 120, -6, 20),
    )
    return path


@pytest.fixture(scope="session")
def toy_model(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "toy"
    train(Job("compact", changes={"epochs": 4, "batch_size": 32}), toy, folder)
    return folder


@pytest.fixture(scope="session")
def run_bandwatch():
    def run(*arguments):
        command = [sys.executable, "-m", "bandwatch", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run
