"""How right the IQ path is: finding, keeping quiet, holding its answer, and admitting ignorance.

    python -m benchmarks.accuracy scenes [--count 1000] [--seed 2027]
    python -m benchmarks.accuracy noise [--minutes 10] [--rate 250k]
    python -m benchmarks.accuracy robustness FOLDER      # real captures, with a labels.csv
    python -m benchmarks.accuracy mixed FOLDER           # the same, eleven to a band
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
from bandwatch.detection.iq.receiver import dc_offset
from bandwatch.joining import join_results
from bandwatch.recordings import ReaderOptions, open_recording
from bandwatch.results import UNKNOWN
from bandwatch.simulation.air import Air
from bandwatch.simulation.matching import audit, match
from bandwatch.simulation.receiver import receive
from bandwatch.simulation.scenes import random_scene
from bandwatch.simulation.shaping import white_noise
from bandwatch.units import parse_hz

SCENE_RATES_HZ = {12e3: 0.15, 48e3: 0.15, 250e3: 0.55, 1.024e6: 0.07, 2.4e6: 0.04, 20e6: 0.04}
MIXED, MIXED_SAMPLES = 11, 2**18
RIGHT_FAMILIES = {  # for those in a labels.csv that are not a family's name
    **{"GMSK": ["FSK"], "MSK": ["FSK", "PSK"], "WBFM": ["FM"], "NBFM": ["FM"], "PPM": ["OOK"]},
    **{"TIMECODE": ["CARRIER", "OOK", "AM"], "SCFDMA": ["OFDM", "PSK"]},
}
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
    if row["format"] == "npy":
        return np.load(path), rate_hz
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
    yield "resampled by 3", resample_poly(samples, 3, 1), 3 * rate_hz
    yield "mirrored", samples.conj(), rate_hz
    yield "DC of half the RMS", samples + samples.std() * (0.4 + 0.3j), rate_hz


def labelled_rows(folder):
    with (folder / "labels.csv").open(newline="", encoding="utf-8") as table:
        return list(csv.DictReader(table))


def robustness(model, options):
    rows = labelled_rows(options.folder)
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


def loudest_stretch(samples):
    """Less the receiver's DC offset, which would be a carrier anywhere but at 0 Hz."""
    samples = samples - dc_offset(samples.astype(np.complex64))
    totals = np.cumsum(np.abs(samples) ** 2, dtype=np.float64)
    gains = totals[MIXED_SAMPLES:] - totals[:-MIXED_SAMPLES] if len(totals) > MIXED_SAMPLES else [0]
    return samples[np.argmax(gains) :][:MIXED_SAMPLES]


def in_one_band(rng, recordings):
    """Side by side at twelve times their rate, with their peak powers up to 25 dB apart."""
    air = Air(1, (MIXED + 1) * MIXED_SAMPLES)
    for place, samples in enumerate(recordings):
        peak = np.sqrt(np.convolve(np.abs(samples) ** 2, np.ones(64) / 64).max())
        level = 10 ** (rng.uniform(-25, 0) / 20) / peak
        air.place(level * samples, MIXED + 1, (place - MIXED // 2) / (MIXED + 1))
    return air.samples() + 1e-4 * white_noise(rng, air.sample_count)


def mixed(model, options):
    """Of the recordings that are right alone, how many keep their family among ten others.

    Where a rate has too few recordings, others fill the band as if they had that rate too.
    """
    rng, by_rate = np.random.default_rng(options.seed), defaultdict(list)
    for row in labelled_rows(options.folder):
        samples, rate_hz = read_capture(options.folder, row)
        samples = loudest_stretch(samples)
        family = answer(results_for(model, samples, rate_hz), "family")
        if family in RIGHT_FAMILIES.get(row["family"], [row["family"]]):
            by_rate[rate_hz].append((samples, row["path"], family))
    everyone, kept = [samples for group in by_rate.values() for samples, _, _ in group], []
    for rate_hz, group in by_rate.items():
        rng.shuffle(group)
        for first in range(0, len(group), MIXED):
            judged, places = group[first : first + MIXED], rng.permutation(MIXED)
            band = [everyone[index] for index in rng.choice(len(everyone), MIXED, replace=False)]
            for place, (samples, _, _) in zip(places, judged, strict=False):
                band[place] = samples
            results = results_for(model, in_one_band(rng, band), (MIXED + 1) * rate_hz)
            for place, (_, path, family) in zip(places, judged, strict=False):
                own = [
                    r
                    for r in results
                    if round(r.emission.offset_hz / rate_hz) == place - MIXED // 2
                ]
                kept.append(answer(own, "family") == family)
                if options.list and not kept[-1]:
                    print(f"{path}: {family} became {answer(own, 'family')}")
    return {"recordings": len(kept), "family_kept": np.mean(kept)}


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
    checks = {c.__name__: c for c in (scenes, noise, robustness, mixed, gnuradio, strangers)}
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
