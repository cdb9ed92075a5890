"""How right and how fast sweeps are classified.

python -m benchmarks.sweeps accuracy [--model NAME] [--emissions 400] [--hours 60] [--seed 0]
python -m benchmarks.sweeps speed [--megabytes 1000]
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import astuple, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import typer
from numpy.random import Generator

from bandwatch import load_model
from bandwatch.analysis import analyse
from bandwatch.models.model import Model
from bandwatch.results import UNKNOWN, Result
from bandwatch.sweeps import DEFAULT_SWEEP_MODEL
from bandwatch.sweeps.band_plan import TECHNOLOGIES, default_band_plan
from bandwatch.sweeps.blocks import PsdStream
from bandwatch.sweeps.cutting import cut_psd_blocks
from bandwatch.sweeps.simulation.receiver import START_S, Receiver, random_receiver
from bandwatch.sweeps.simulation.scenes import SweepScene, Truth, random_scene, render
from bandwatch.sweeps.simulation.transmitters import TRANSMITTERS
from bandwatch.sweeps.simulation.writing import rtl_power_rows
from bandwatch.sweeps.sweep import Sweep
from benchmarks.command import cost_of

MIN_SNR_DB, MIN_BINS = 10, 8
FRESH_SEED = 2**40  # `bandwatch train` takes none so high
EMPTY_BANDS_HZ = [
    (88e6, 10e3),
    (174e6, 50e3),
    (380e6, 2e3),
    (470e6, 250e3),
    (700e6, 1e6),
    (925e6, 20e3),
]

app = typer.Typer(add_completion=False, help=__doc__)


def results_of(sweeps: Iterable[Sweep], model: Model, ignores_band_plan: bool) -> list[Result]:
    blocks = cut_psd_blocks(PsdStream("simulator", "0", None, ignores_band_plan), sweeps)
    return [result for block in blocks for result in analyse(block, model)]


def answer_for(truth: Truth, results: list[Result]) -> str:
    """The label of the result, centred within the truth, whose band fits it best."""

    def fit(result: Result) -> float:
        off_hz = abs((result.emission.center_hz or 0) - truth.center_hz)
        narrow_hz, wide_hz = sorted((result.emission.bandwidth_hz, truth.bandwidth_hz))
        return narrow_hz / wide_hz * (off_hz < truth.bandwidth_hz / 2)

    best = max(results, key=fit, default=None)
    return best.label if best and fit(best) >= 0.15 else "none"


def clear_truths(scene: SweepScene, label: str) -> list[Truth]:
    low_hz, high_hz = scene.receiver.air_hz()[[0, -1]]
    return [
        truth
        for truth in scene.truths
        if truth.label == label
        and truth.snr_db >= MIN_SNR_DB
        and truth.bandwidth_hz >= MIN_BINS * scene.receiver.bin_hz
        and low_hz + truth.bandwidth_hz / 2 < truth.center_hz < high_hz - truth.bandwidth_hz / 2
    ]


def count_answers(
    label: str, model: Model, emissions: int, seed: int = 0
) -> tuple[Counter[str], Counter[str]]:
    """With the band plan, and without. Each emission in turn is moved to one of its own bands."""
    rng = np.random.default_rng([FRESH_SEED + seed, TECHNOLOGIES.index(label)])
    placing = np.random.default_rng(FRESH_SEED + seed)
    with_plan, without = Counter[str](), Counter[str]()
    while with_plan.total() < emissions:
        scene = random_scene(rng, label)
        for truth in clear_truths(scene, label)[:2]:
            home_hz = placing.uniform(*placing.choice(default_band_plan().bands_hz[label]))
            shift_hz = home_hz - truth.center_hz
            moved = [replace(sweep, first_hz=sweep.first_hz + shift_hz) for sweep in scene.sweeps]
            for answers, ignores_plan in (with_plan, False), (without, True):
                results = results_of(moved, model, ignores_plan)
                answers[answer_for(replace(truth, center_hz=home_hz), results)] += 1
    return with_plan, without


def empty_hour(rng: Generator, first_hz: float, bin_hz: float, steps_db: float) -> list[Sweep]:
    """`steps_db` is the standard deviation of the gain from hop to hop."""
    receiver = replace(random_receiver(rng, bin_hz, 1000), gain_steps_db=steps_db)
    receiver = replace(receiver, first_hz=first_hz, sweep_count=360, interval_s=10, shows_hops=True)
    return receiver.observe(rng, np.zeros((receiver.sweep_count, receiver.bin_count)))


@app.command()
def accuracy(
    model: str = DEFAULT_SWEEP_MODEL, emissions: int = 400, hours: int = 60, seed: int = 0
) -> None:
    """Fresh simulated sweeps, at 10 dB or more and eight bins or more; and hours of empty band.

    Tune on one seed, and report on another.
    """
    loaded = load_model(model)
    for label in TECHNOLOGIES:
        both = count_answers(label, loaded, emissions, seed)
        for how, answers in zip(("band plan ", "shape only"), both, strict=True):
            right = answers[label] / answers.total()
            print(f"{label:6} {how} {right:6.1%} of {answers.total()}  {answers.most_common()[1:]}")
    rng = np.random.default_rng(FRESH_SEED + seed)
    for steps_db in (0.0, 1.0, 3.0):
        spoilt = sum(
            any(result.label != UNKNOWN for result in results_of(sweeps, loaded, False))
            for hour in range(hours)
            for sweeps in [empty_hour(rng, *EMPTY_BANDS_HZ[hour % 6], steps_db)]
        )
        print(f"empty band, gain steps of {steps_db:g} dB: a name in {spoilt} of {hours} hours")


def busy_log() -> Iterator[bytes]:
    """Endless sweeps of 24 MHz to 1 GHz in bins of 10 kHz, with the bands of a city in them."""
    rng = np.random.default_rng(FRESH_SEED)
    receiver = Receiver(24e6, 1e4, 256, 382, 16, "none", 100, 4, 0.4, 0, True)
    bands = [("WFM", 88.2e6, 0.6e6, 32), ("DAB", 218e6, 3.424e6, 4), ("TETRA", 390e6, 2e5, 20)]
    bands += [("DVB", 490e6, 32e6, 6), ("LTE", 760e6, 20e6, 4), ("GSM", 935.2e6, 0.8e6, 30)]
    placed = [
        (TRANSMITTERS[label](rng), first_hz + index * step_hz, rng.uniform(8, 30))
        for label, first_hz, step_hz, count in bands
        for index in range(count)
    ]
    sweeps = render(rng, receiver, placed, spur_count=40).sweeps
    texts = ["".join(rtl_power_rows([sweep])).encode() for sweep in sweeps]
    for index in range(sys.maxsize):
        text = texts[index % len(texts)]
        stamp = f"{datetime.fromtimestamp(START_S + 10 * index):%Y-%m-%d, %H:%M:%S}".encode()
        yield text.replace(text[: len(stamp)], stamp)


@app.command()
def speed(megabytes: int = 1000) -> None:
    """`bandwatch classify LOG` against `numpy.loadtxt`, which only parses the numbers."""
    with tempfile.TemporaryDirectory() as folder:
        path, warm_up = Path(folder, "log.csv"), Path(folder, "short.csv")
        with path.open("wb") as log:
            for text in busy_log():
                if log.write(text) and log.tell() >= megabytes * 1e6:
                    break
        warm_up.write_bytes(text)
        cost_of("classify", warm_up)  # compiles the kernels, once for an installation
        seconds, cpu_s, peak_mb = astuple(cost_of("classify", path))
        started_s, started_cpu_s = time.perf_counter(), time.process_time()
        np.loadtxt(path, np.float32, delimiter=",", usecols=range(2, 6 + 257))
        parsing_s = time.perf_counter() - started_s
        parsing_cpu_s = time.process_time() - started_cpu_s
        print(f"{path.stat().st_size / 1e6:.0f} MB log")
    print(f"bandwatch classify {seconds:6.1f} s ({cpu_s:.1f} CPU s), {peak_mb:.0f} MB at most")
    print(f"numpy.loadtxt      {parsing_s:6.1f} s ({parsing_cpu_s:.1f} CPU s)")
    print(f"speed relative to loadtxt: {parsing_s / seconds:.2f}")


if __name__ == "__main__":
    app()
