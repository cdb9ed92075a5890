"""What the squelch saves and loses, on simulated bands that are busy 5 % of the time.

    python -m benchmarks.squelch [--sites 12] [--seconds 14] [--rate 2.4e6] [--seed 1]

Each site is one receiver, with its own spurs, roll-off and DC offset. Its bursts are of every kind
that the simulator has, at 10 to 30 dB, and are short, middling or long by turns. One is `lost` if
half of its time is not sent. `found` and `named` count those that the pipeline finds, and gives
the right family, without and with the squelch. It exits with 1 past a fifth of the bytes or 1 %.
"""

import argparse
import sys
import time
from collections import Counter

import numpy as np

from bandwatch import load_model
from bandwatch.analysis import analyse
from bandwatch.blocks import Stream, core_samples_for, cut_blocks
from bandwatch.joining import join_results
from bandwatch.messaging.codec import encode_block
from bandwatch.sensor.squelch import squelched
from bandwatch.simulation.air import Truth, amplitude_for
from bandwatch.simulation.matching import audit, match
from bandwatch.simulation.receiver import receive, to_cu8
from bandwatch.simulation.scenes import SIGNAL_LABELS, centred_signal
from bandwatch.simulation.shaping import log_uniform, phasor

BUSY_SHARE = 0.05
BURSTS_S = {"1-10 ms": (1e-3, 0.01), "10-50 ms": (0.01, 0.05), "50-300 ms": (0.05, 0.3)}
MIN_SYMBOLS = 250  # as in the simulator's own scenes
PEAK = 48.0  # times the noise


def site(seed, rate_hz, seconds, bursts_s):
    """cu8 bytes, and the truth. It is made in turns, which all get the same receiver and noise."""
    rng = np.random.default_rng(seed)
    turn = 8 * core_samples_for(rate_hz)
    air = np.zeros(turn * max(round(seconds * rate_hz / turn), 1), np.complex64)
    counts = []
    while sum(counts) < BUSY_SHARE * len(air):
        counts.append(max(int(log_uniform(rng, *bursts_s) * rate_hz), 2 * MIN_SYMBOLS))
    pauses = rng.dirichlet(np.ones(len(counts) + 1)) * (len(air) - sum(counts))
    truths, start = [], 0
    for count, pause in zip(counts, pauses, strict=False):
        start += int(pause)
        label, snr_db = rng.choice(SIGNAL_LABELS), rng.uniform(10, 30)
        width = log_uniform(rng, max(MIN_SYMBOLS / count, 0.002), 0.7)
        samples, middle, width = centred_signal(rng, label, count, width)
        offset = rng.uniform(-1, 1) * max(0.42 - width / 2, 0)
        samples *= phasor((offset - middle) * np.arange(count)) * amplitude_for(snr_db, width)
        air[start : start + count] = samples
        where = start / rate_hz, count / rate_hz, offset * rate_hz, width * rate_hz
        truths.append(Truth(str(label), *where, snr_db))
        start += count
    heard = (receive(np.random.default_rng(seed), part, 1, PEAK) for part in air.reshape(-1, turn))
    return b"".join(map(to_cu8, heard)), truths


def found_and_named(blocks, truths, model):
    wholes = join_results([result for block in blocks for result in analyse(block, model)])
    missed, _ = audit([whole.emission for whole in wholes], truths)
    pairs = ((match(whole.emission, truths), whole.family) for whole in wholes)
    named = {truth for truth, family in pairs if truth and truth.family == family}
    return len(truths) - len(missed), len(named)


def measure(data, truths, rate_hz, model):
    blocks = list(cut_blocks(Stream("site", "0", "cu8", rate_hz, 433.92e6), [data]))
    started_s = time.process_time()
    passed = list(squelched(blocks))
    tally = Counter(cpu_s=time.process_time() - started_s, air_s=len(data) / 2 / rate_hz)
    is_sent = np.zeros(len(data) // 2, bool)
    for block in passed:
        is_sent[block.first_sample :][: block.core_samples] = True
    for truth in truths:
        span = is_sent[round(truth.start_s * rate_hz) :][: round(truth.duration_s * rate_hz)]
        tally.update(emissions=1, lost=int(span.mean() < 0.5), busy_s=truth.duration_s)
    for name, chosen in ("all", blocks), ("squelched", passed):
        tally[name, "bytes"] = sum(len(encode_block(block)) for block in chosen)
        tally[name, "found"], tally[name, "named"] = found_and_named(chosen, truths, model)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sites", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=14)
    parser.add_argument("--rate", type=float, default=2.4e6)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    model = load_model("compact")
    tallies = {name: Counter() for name in (*BURSTS_S, "all")}
    for index in range(options.sites):
        name = list(BURSTS_S)[index % len(BURSTS_S)]
        made = site((options.seed, index), options.rate, options.seconds, BURSTS_S[name])
        tally = measure(*made, options.rate, model)
        tallies[name].update(tally)
        tallies["all"].update(tally)
    print("Bursts      Busy  Bytes  Emissions  Lost       Found       Named  Of a core")
    for name, t in ((name, tally) for name, tally in tallies.items() if tally):
        found, named = (f"{t['all', key]} > {t['squelched', key]}" for key in ("found", "named"))
        share = t["squelched", "bytes"] / t["all", "bytes"]
        print(
            f"{name:<10}{t['busy_s'] / t['air_s']:>6.1%}{share:>7.1%}{t['emissions']:>11}"
            f"{t['lost']:>6}{found:>12}{named:>12}{t['cpu_s'] / t['air_s']:>11.1%}"
        )
    total = tallies["all"]
    missed = max(total["lost"], total["all", "found"] - total["squelched", "found"])
    return int(share > 0.2 or missed >= 0.01 * total["emissions"])


if __name__ == "__main__":
    sys.exit(main())
