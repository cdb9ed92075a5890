import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from bandwatch.blocks import Stream, cut_blocks
from bandwatch.emissions import find_emissions
from bandwatch.sensor.squelch import squelched
from bandwatch.simulation.air import amplitude_for
from bandwatch.simulation.receiver import receive, to_cu8
from bandwatch.simulation.scenes import centred_signal
from bandwatch.simulation.shaping import phasor

RATE_HZ, CORE = 250e3, 2**16


def blocks_of(data):
    return list(cut_blocks(Stream("roof", "0", "cu8", RATE_HZ, 433.92e6), [data]))


def on_air(rng, block_count, signals):
    """Signals are (label, first sample, samples, width, offset), at 10 dB."""
    air = np.zeros(block_count * CORE, np.complex64)
    for label, start, count, width, offset in signals:
        samples, middle, occupied = centred_signal(rng, label, count, width)
        samples *= phasor((offset - middle) * np.arange(count)) * amplitude_for(
            10, max(width, occupied)
        )
        air[start : start + count] += samples
    return air


def heard(seed, block_count, signals=()):
    rng = np.random.default_rng(seed)
    return to_cu8(receive(rng, on_air(rng, block_count, signals), 1, 30))


def is_sent(data):
    """For each sample. The blocks that are sent must be true parts of the stream."""
    passed, mask = list(squelched(blocks_of(data))), np.zeros(len(data) // 2, bool)
    for block in passed:
        assert data[2 * (block.first_sample - block.lead_samples) :].startswith(block.data)
        assert block.stream.stream_id != "0"
        mask[block.first_sample :][: block.core_samples] = True
    assert all(a.first_sample + a.core_samples <= b.first_sample for a, b in pairwise(passed))
    return mask


@pytest.mark.parametrize("seed", range(6))
def test_noise_and_a_receivers_own_faults_stay_off_the_uplink(seed):
    assert is_sent(heard(seed, 12))[2 * CORE :].mean() < 0.02


def test_it_spares_a_sensor_the_memory_of_a_compiler():
    script = """
import sys
from bandwatch.blocks import Stream, cut_blocks
from bandwatch.sensor.squelch import squelched
blocks = list(cut_blocks(Stream("roof", "0", "cu8", 250e3), [sys.stdin.buffer.read()]))
print(len(list(squelched(blocks))) < len(blocks), "llvmlite.binding" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], input=heard(0, 6), capture_output=True)
    assert done.stdout.split() == [b"True", b"False"], done.stderr


def test_bursts_at_10_db_are_sent_whole_with_little_else():
    signals = [
        ("PULSE", 3 * CORE, 4000, 0.3, 0.1),
        ("QPSK", 5 * CORE - 200, 500, 0.6, 0.0),
        ("OOK", 7 * CORE + 9000, 20_000, 0.02, 0.0),
        ("2FSK", 9 * CORE - 12_000, 25_000, 0.01, -0.3),
    ]
    mask = is_sent(heard(1, 12, signals))
    power = np.abs(on_air(np.random.default_rng(1), 12, signals)) ** 2
    for _, start, count, _, _ in signals:  # a long pause need not be sent
        assert np.average(mask[start:][:count], weights=power[start:][:count]) > 0.95
    assert mask[2 * CORE :].mean() < 0.2


@pytest.mark.parametrize("first_block", [0, 3])
@pytest.mark.parametrize(("label", "width"), [("OFDM", 1.0), ("QPSK", 0.7), ("NBFM", 0.03)])
def test_a_signal_that_never_stops_is_never_learned_as_the_floor(label, width, first_block):
    start = first_block * CORE
    data = heard(2, 28, [(label, start, 28 * CORE - start, width, 0.2 * (width < 0.1))])
    assert find_emissions(blocks_of(data)[-2], 2.5), "the server would find it"
    power = np.square(np.diff(np.frombuffer(data, np.uint8).reshape(-1, 512, 2) / 1, axis=1))
    power = power.mean(axis=(1, 2))[start // 512 :]
    is_on = power > np.quantile(power, 0.9) / 3  # some OFDM has pauses
    assert is_sent(data)[start + 256 :: 512][is_on].all()


def test_it_follows_the_gain_down_at_once_and_up_within_seconds():
    rng = np.random.default_rng(0)
    levels = np.repeat([8, 2, 2, 2, 2, 2, 8, 8, 8, 8, 8, 8], 4 * CORE)
    samples = (rng.normal(size=(len(levels), 2)) * levels[:, None]).view(complex)[:, 0]
    burst = slice(6 * CORE, 6 * CORE + 5000)
    samples[burst] += 2 * np.exp(1j * np.arange(5000))
    mask = is_sent(to_cu8((samples / 128).astype(np.complex64)))
    assert mask[burst].all() and not mask[-2 * CORE :].any()
