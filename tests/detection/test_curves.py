"""Seeded curves of detection. Each names the point from which nearly every trial must succeed."""

import numpy as np
import pytest

from bandwatch.blocks import core_samples_for
from tests.dsp.signals import emissions, fsk, gate, noise

TRIALS = 8


def share_found(rate_hz, signals, trials=TRIALS):
    """Signals are (offset_hz, width_hz, snr_db, seconds) of GMSK-like FSK, centred in a block."""
    count, hits = core_samples_for(rate_hz), []
    for seed in range(trials):
        air, shift_hz = noise(seed, count), rate_hz * 0.003 * seed
        for place, (offset_hz, width_hz, snr_db, seconds) in enumerate(signals):
            width, length = width_hz / rate_hz, min(seconds * rate_hz, count)
            centre, bit = (offset_hz + shift_hz) / rate_hz, round(1.1 / width)
            wave = fsk(centre, 0.25 / bit, bit, count, 10 * seed + place, smoothing=0.3)
            on = gate((count - length) / 2, (count + length) / 2, count)
            air += wave * on * np.sqrt(10 ** (snr_db / 10) * width)
        found = emissions(air, rate_hz)
        hits += [
            any(
                abs(one.offset_hz - offset_hz - shift_hz) < width_hz / 2
                and one.bandwidth_hz < 2 * width_hz
                for one in found
            )
            for offset_hz, width_hz, _, _ in signals
        ]
    return np.mean(hits)


def assert_rises(curve, sure_from):
    """It starts low, so the curve can fail, and is at 85 % or more from the stated point on."""
    shares = list(curve.values())
    assert shares[0] < 0.6, curve
    assert min(shares[list(curve).index(sure_from) :]) >= 0.85, curve


@pytest.mark.parametrize(("seconds", "sure_from"), [(1, 4), (0.02, 7)])
def test_against_snr(seconds, sure_from):
    levels_db = (-6, 4, 7, 20, 45, 70)
    assert_rises(
        {db: share_found(250e3, [(40e3, 10e3, db, seconds)]) for db in levels_db}, sure_from
    )


@pytest.mark.parametrize(
    ("rate_hz", "width_hz", "spacings_hz"),
    [(2.4e6, 7e3, (4e3, 12.5e3, 25e3)), (192e3, 400, (200, 1.5e3, 3e3))],
)
def test_against_spacing(rate_hz, width_hz, spacings_hz):
    def row(spacing_hz):
        return [(rate_hz / 8 + place * spacing_hz, width_hz, 25, 1) for place in range(5)]

    assert_rises({hz: share_found(rate_hz, row(hz), 3) for hz in spacings_hz}, spacings_hz[1])


@pytest.mark.parametrize(("apart_hz", "most_db"), [(12.5e3, 20), (50e3, 40)])
def test_against_the_power_of_a_neighbour(apart_hz, most_db):
    def weak_share(ratio_db):
        pair = [(20e3, 7e3, 15 + ratio_db, 1), (20e3 + apart_hz, 7e3, 15, 1)]
        return 2 * share_found(250e3, pair) - 1

    assert_rises({db: weak_share(db) for db in (90, most_db, 10, 0)}, most_db)


def test_against_burst_length():
    lengths_s = (1e-6, 30e-6, 150e-6, 1e-3)
    assert_rises({s: share_found(20e6, [(3e6, 1e6, 12, s)], 4) for s in lengths_s}, 30e-6)
