"""Joining, on pieces that are made up here and owe nothing to the detector."""

import random
from dataclasses import replace

import pytest

from bandwatch import joining
from bandwatch.joining import join_results
from bandwatch.results import Cut, Emission, Result

BLOCK_S = 0.25


def pieces(bands_hz, first_block=0, label="NBFM", cut=Cut.NONE, **fields):
    """One emission, from its (offset, bandwidth) in each block. `cut` leaves its ends open."""
    for place, (offset_hz, width_hz) in enumerate(bands_hz):
        own_cut = cut | Cut(Cut.START * (place > 0) | Cut.END * (place < len(bands_hz) - 1))
        block = first_block + place
        when = block * BLOCK_S, BLOCK_S, None
        where = 1e8 + offset_hz, offset_hz, width_hz
        emission = Emission(f"{block}/{offset_hz}", "f", "s", *when, *where, 20, -30, own_cut)
        yield Result(replace(emission, **fields), label, label, 0.9, "model")


def bands(*emissions):
    wholes = join_results(piece for emission in emissions for piece in emission)
    return [(whole.emission.offset_hz, whole.emission.bandwidth_hz) for whole in wholes]


@pytest.mark.parametrize("step_hz", [-200, -50, 50, 150])
def test_a_drifting_carrier_is_one_emission_beside_a_steady_one(step_hz):
    drifting = pieces([(8000 + block * step_hz, 50) for block in range(30)], label="CARRIER")
    steady = pieces([(16_000, 50)] * 30, label="CARRIER")
    assert bands(drifting, steady) == [(8000 + 14.5 * step_hz, 29 * abs(step_hz) + 50), (16e3, 50)]


@pytest.mark.parametrize("step_hz", [300, 3e3, 12.5e3, -40e3])
@pytest.mark.parametrize(("label", "count"), [("CHIRP", 2), ("unknown", 3), ("CARRIER", 12)])
def test_a_slow_chirp_has_the_band_of_its_whole_sweep(step_hz, label, count):
    chirp = pieces([(block * step_hz, abs(step_hz)) for block in range(count)], label=label)
    assert bands(chirp) == [((count - 1) * step_hz / 2, count * abs(step_hz))]


def test_a_sweep_that_turns_back_is_one_emission():
    assert bands(pieces([(5e3 * step, 5e3) for step in (0, 1, 2, 3, 2, 1, 0)])) == [(7500, 20e3)]


def test_slow_fsk_has_the_band_of_both_its_tones():
    mark, space, both = (5000, 100), (-5000, 100), (0, 10_100)
    assert bands(pieces([mark] * 9 + [both, space, space, both, mark])) == [both]


@pytest.mark.parametrize(
    ("label", "spoken", "expected"),
    [("FM", 5, "FM"), ("AM", 5, "AM"), ("FM", 2, "CARRIER"), ("OFDM", 5, "CARRIER")],
)
def test_the_pauses_of_speech_do_not_make_it_a_carrier(label, spoken, expected):
    found = list(pieces([(20, 50)] * 9 + [(0, 8e3)] * spoken + [(-20, 50)] * 26, label="CARRIER"))
    found[9:-26] = [replace(piece, label=label, family=label) for piece in found[9:-26]]
    (whole,) = join_results(found)
    assert (whole.label, whole.emission.bandwidth_hz) == (expected, 8e3)


def test_a_few_wild_pieces_do_not_widen_a_long_emission():
    rng = random.Random(0)
    steady = [(rng.gauss(0, 50), 40e3 if block % 100 == 7 else 10e3) for block in range(5000)]
    ((offset_hz, width_hz),) = bands(pieces(steady))
    assert (offset_hz, width_hz) == pytest.approx((0, 10.2e3), abs=100)


def test_a_very_long_drift_keeps_its_band():
    ((offset_hz, width_hz),) = bands(pieces([(block, 50) for block in range(10_000)]))
    assert (offset_hz, width_hz) == pytest.approx((5000, 9550), rel=0.02)


@pytest.mark.parametrize(("raster_hz", "width_hz"), [(1500, 1000), (12.5e3, 8e3), (12.5e3, 16e3)])
@pytest.mark.parametrize("blocks", [1, 3])
def test_the_next_channel_taking_over_at_a_seam_is_another_emission(raster_hz, width_hz, blocks):
    first = pieces([(0, width_hz)] * 2, cut=Cut.END)
    second = pieces([(raster_hz, width_hz)] * blocks, 2, cut=Cut.START | Cut.END)
    back = pieces([(0, width_hz)] * 2, 2 + blocks, cut=Cut.START)
    assert bands(first, second, back) == [(0, width_hz), (raster_hz, width_hz), (0, width_hz)]


def traffic(channels, rng):
    """(channel, first block, blocks) of calls on a raster, and their pieces, all cut at seams."""
    calls, found = [], []
    for channel in range(channels):
        block = rng.randrange(3)
        while block < 20:
            count = rng.randrange(2, 7)
            own = [
                (12.5e3 * channel + rng.gauss(0, 400), rng.uniform(3e3, 15e3)) for _ in range(count)
            ]
            calls.append((channel, block, count))
            found += pieces(own, block, cut=Cut.START | Cut.END)
            block += count + rng.randrange(1, 3)
    rng.shuffle(found)
    return sorted(calls), found


@pytest.mark.parametrize("seed", range(5))
def test_calls_on_a_full_raster_come_out_as_they_were_made(seed):
    calls, found = traffic(70, random.Random(seed))
    wholes = [whole.emission for whole in join_results(found)]
    assert calls == sorted(
        (round(one.offset_hz / 12.5e3), one.start_s / BLOCK_S, one.duration_s / BLOCK_S)
        for one in wholes
    )


def test_the_comparisons_of_a_piece_do_not_grow_with_the_crowd(monkeypatch):
    compared, compare = [], joining._is_in_band
    monkeypatch.setattr(joining, "_is_in_band", lambda *pair: compared.append(1) or compare(*pair))
    _, found = traffic(512, random.Random(0))
    join_results(found)
    assert len(found) < len(compared) < 10 * len(found)


def test_occupancy_is_weighed_by_duration_and_power_by_time_on():
    first, second = pieces([(0, 1e4)] * 2, occupancy=1.0)
    first = replace(first, emission=replace(first.emission, start_s=0.2, duration_s=0.05))
    second = replace(second, emission=replace(second.emission, occupancy=0.2, power_dbfs=-300))
    (whole,) = join_results([first, second])
    assert whole.emission.occupancy == pytest.approx(1 / 3)
    assert whole.emission.power_dbfs == pytest.approx(-33, abs=0.02)
    assert join_results(pieces([(0, 1e4)] * 2))[0].emission.occupancy is None


def test_an_artefact_joins_only_its_like():
    real = pieces([(0, 1e4)], cut=Cut.END)
    image = pieces([(0, 1e4)] * 2, 1, "unknown", Cut.START | Cut.END, artefact="IQ image")
    spur = pieces([(0, 1e4)], 3, "unknown", Cut.START, artefact="spur")
    wholes = [whole.emission for whole in join_results([*real, *image, *spur])]
    expected = [(None, 0.25), ("IQ image", 0.5), ("spur", 0.25)]
    assert [(whole.artefact, whole.duration_s) for whole in wholes] == expected
