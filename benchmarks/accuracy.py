"""How right the IQ path is: finding, keeping quiet, holding its answer, and admitting ignorance.

    python -m benchmarks.accuracy scenes [--count 1000] [--seed 2027]
    python -m benchmarks.accuracy noise [--minutes 10] [--rate 250k]
    python -m benchmarks.accuracy robustness FOLDER      # real captures, with a labels.csv
    python -m benchmarks.accuracy gnuradio FOLDER        # written by gnuradio_signals.py
    python -m benchmarks.accuracy strangers FOLDER BUNDLE...   # each trained with --leave-out

A recording's answer is the label, or family, that holds the most energy in its results.
"""

import argparse
import csv
import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.signal import resample_poly

from bandwatch import load_model
from bandwatch.analysis import analyse
from bandwatch.blocks import Stream, core_samples_for, cut_blocks
from bandwatch.joining import join_results
from bandwatch.recordings import ReaderOptions, open_recording
from bandwatch.results import UNKNOWN
from bandwatch.simulation.matching import audit, match
from bandwatch.simulation.receiver import receive
from bandwatch.simulation.scenes import random_scene
from bandwatch.units import parse_hz

SCENE_RATES_HZ = {12e3: 0.15, 48e3: 0.15, 250e3: 0.55, 1.024e6: 0.07, 2.4e6: 0.04, 20e6: 0.04}
OUR_NAME = {"GFSK": "2FSK", "WFM": "WBFM", "NFM": "NBFM"}


def results_for(model, samples, rate_hz):
    stream = Stream("benchmark", "", "cf32", rate_hz)
    blocks = cut_blocks(stream, [samples.astype(np.complex64).tobytes()])
    return [result for block in blocks for result in analyse(block, model)]


def energy(result):
    found = result.emission
    return found.duration_s * found.bandwidth_hz * 10 ** (found.snr_db / 10)


def answer(results, field):
    totals = Counter()
    for result in results:
        totals[getattr(result, field)] += energy(result)
    return max(totals, key=totals.get, default=UNKNOWN)


def scenes(model, options):
    tally = Counter()
    for index in range(options.count):
        rng = np.random.default_rng([options.seed, index])
        rate_hz = rng.choice(list(SCENE_RATES_HZ), p=list(SCENE_RATES_HZ.values()))
        scene = random_scene(rng, rate_hz, core_samples_for(rate_hz))
        results = join_results(results_for(model, scene.samples, rate_hz))
        missed, false = audit([result.emission for result in results], scene.truths)
        tally.update(sent=len(scene.truths), missed=len(missed))
        tally.update(reported=len(results), false=len(false))
        for result in results:
            if truth := match(result.emission, scene.truths):
                tally.update(matched=1, right=result.family == truth.family)
                tally.update(unknown=result.family == UNKNOWN)
    return {
        "sent": tally["sent"],
        "found": 1 - tally["missed"] / tally["sent"],
        "false": tally["false"] / tally["reported"],
        "family_right": tally["right"] / tally["matched"],
        "unknown": tally["unknown"] / tally["matched"],
    }


def noise(model, options):
    """A new receiver, with faults of its own, for every block."""
    count = core_samples_for(options.rate)
    rng = np.random.default_rng(options.seed)
    labels = Counter(
        result.label
        for _ in range(int(np.ceil(options.minutes * 60 * options.rate / count)))
        for result in results_for(model, receive(rng, np.zeros(count, np.complex64)), options.rate)
    )
    return {"unknown": labels.pop(UNKNOWN, 0), "named": labels.total(), "names": dict(labels)}


def read_capture(folder, row):
    path, rate_hz = folder / row["path"], float(row["sample_rate_hz"] or 1e6)
    if row["format"] == "mat":
        variables = loadmat(path)
        return variables["y_I"].ravel() + 1j * variables["y_Q"].ravel(), rate_hz
    is_raw = row["format"] not in ("wav", "sigmf")
    options = ReaderOptions(rate_hz, format=row["format"]) if is_raw else ReaderOptions()
    blocks = open_recording(path, options).blocks("", "")
    cores = [block.samples()[block.lead_samples :][: block.core_samples] for block in blocks]
    return np.concatenate(cores), rate_hz


def altered(samples, rate_hz):
    yield "scaled by 0.001", samples * 1e-3, rate_hz
    yield "scaled by 1000", samples * 1e3, rate_hz
    # A receiver's DC spike stays at 0 Hz when it is tuned elsewhere.
    turn = np.exp(2j * np.pi * 0.07 * np.arange(len(samples)))
    yield "moved by 7 % of the rate", (samples - samples.mean()) * turn + samples.mean(), rate_hz
    yield "resampled by 1.5", resample_poly(samples, 3, 2), 1.5 * rate_hz
    yield "mirrored", samples.conj(), rate_hz
    yield "DC of half the RMS", samples + samples.std() * (0.4 + 0.3j), rate_hz


def robustness(model, options):
    with (options.folder / "labels.csv").open(newline="", encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    held = defaultdict(Counter)
    for row in rows:
        samples, rate_hz = read_capture(options.folder, row)
        before = results_for(model, samples, rate_hz)
        for change, *recording in altered(samples, rate_hz):
            after = results_for(model, *recording)
            for field in ("label", "family"):
                answers = answer(before, field), answer(after, field)
                held[change][field] += answers[0] == answers[1]
                if options.list and field == "label" and answers[0] != answers[1]:
                    print(f"{row['path']}, {change}: {answers[0]} became {answers[1]}")
    return {
        change: {field: count / len(rows) for field, count in counts.items()}
        for change, counts in held.items()
    }


def gnuradio_results(model, folder, families):
    for line in (folder / "index.jsonl").read_text().splitlines():
        sent = json.loads(line)
        if families is None or sent["family"] in families:
            samples = np.fromfile(folder / sent["file"], np.complex64)
            yield sent, results_for(model, samples, sent["rate_hz"])


def gnuradio(model, options):
    """Calibration is of each recording's main result, where that names a label or a family."""
    right, misses, bins = [], Counter(), defaultdict(list)
    for sent, results in gnuradio_results(model, options.folder, None):
        family = answer(results, "family") if results else "nothing"
        right.append(family == sent["family"])
        if not right[-1]:
            misses[f"{sent['label']} as {family}"] += 1
        main = max(results, key=energy, default=None)
        if main and main.label != UNKNOWN:
            is_true = main.label in (OUR_NAME.get(sent["label"], sent["label"]), sent["family"])
            bins[min(int(main.confidence * 10), 9)].append(main.confidence - is_true)
    error = sum(abs(sum(gaps)) for gaps in bins.values()) / sum(map(len, bins.values()))
    return {"family_right": np.mean(right), "calibration_error": error, "misses": dict(misses)}


def strangers(model, options):
    unknown = {}
    for trial in map(load_model, options.bundles):
        left_out = set(model.manifest.families) - set(trial.manifest.families)
        answers = [
            bool(results) and answer(results, "family") == UNKNOWN
            for _, results in gnuradio_results(trial, options.folder, left_out)
        ]
        unknown["+".join(sorted(left_out))] = np.mean(answers)
    return unknown | {"mean": np.mean(list(unknown.values()))}


def main():
    checks = {check.__name__: check for check in (scenes, noise, robustness, gnuradio, strangers)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("bundles", nargs="*")
    parser.add_argument("--model", default="compact")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=parse_hz, default=250e3)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--list", action="store_true", help="name each answer that changed")
    options = parser.parse_intermixed_args()
    print(json.dumps(checks[options.check](load_model(options.model), options)))


if __name__ == "__main__":
    main()
