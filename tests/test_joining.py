from dataclasses import replace

import numpy as np
import pytest

from bandwatch.blocks import Stream, cut_blocks
from bandwatch.emissions import find_emissions
from bandwatch.joining import join_results
from bandwatch.results import Cut, Result
from tests.dsp.signals import RATE_HZ, flat_band, gate, noise

COUNT = 300_000


@pytest.fixture(scope="module")
def pieces():
    """A long burst across four seams, and two short ones at another frequency."""
    air = flat_band(0.2, 0.05, 20, 1, COUNT) * gate(30_000, 280_000, COUNT)
    bursts = gate(60_000, 70_000, COUNT) | gate(140_000, 160_000, COUNT)
    air += flat_band(-0.1, 0.05, 20, 2, COUNT) * bursts + noise(count=COUNT)
    stream = Stream("a", "b", "cf32", RATE_HZ, 100e6, start_unix_ns=10**18)
    return [
        Result(emission, "QPSK", "PSK", 0.9, "model")
        for block in cut_blocks(stream, [air.astype(np.complex64).tobytes()])
        for emission, _ in find_emissions(block, 2.5)
    ]


def test_pieces_join_into_the_bursts_that_were_sent(pieces):
    assert len({piece.emission.id for piece in pieces}) == len(pieces) == 8
    wholes = [result.emission for result in join_results(reversed(pieces))]
    spans = np.array([(whole.start_s, whole.end_s) for whole in wholes]) * RATE_HZ
    assert spans.ravel() == pytest.approx([30e3, 280e3, 60e3, 70e3, 140e3, 160e3], abs=250)
    centres_hz = [whole.center_hz for whole in wholes]
    assert centres_hz == pytest.approx([100.05e6, 99.975e6, 99.975e6], abs=1000)
    assert all(whole.cut == Cut.NONE for whole in wholes)
    assert wholes[0].time_unix_ns - 10**18 == pytest.approx(0.12e9, abs=1e6)


def test_the_longest_answer_names_the_whole(pieces):
    first, *rest = pieces
    assert join_results([replace(first, label="AM", family="AM"), *rest])[0].label == "QPSK"


def test_streams_never_join(pieces):
    apart = [
        replace(piece, emission=replace(piece.emission, stream_id=str(index)))
        for index, piece in enumerate(pieces)
    ]
    assert len(join_results(apart)) == len(pieces)
