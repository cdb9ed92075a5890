import pytest

from bandwatch.joining import join_results
from bandwatch.results import Emission, Result


def piece(window, label="WFM", center_hz=100e6, width_hz=150e3, occupancy=1.0):
    place = window * 10.0, 10.0, None, center_hz, 0.0, width_hz
    name = f"{window}/{center_hz}"
    emission = Emission(name, "log", "0", *place, 20, -30, occupancy=occupancy, kind="psd")
    return Result(emission, label, label, 0.9, "model")


def test_a_channel_that_comes_and_goes_is_one_emission_with_its_occupancy():
    (whole,) = join_results([piece(9, occupancy=0.5), piece(0), piece(4, center_hz=100.01e6)])
    assert (whole.emission.id, whole.emission.duration_s) == (piece(0).emission.id, 100)
    assert whole.emission.occupancy == pytest.approx(0.25)


def test_adjacent_channels_stay_apart():
    pieces = [piece(n, "DVB", mhz * 1e6, 8e6) for n in range(3) for mhz in (474, 482, 490)]
    assert [whole.emission.center_hz for whole in join_results(pieces)] == [474e6, 482e6, 490e6]


def test_the_usual_reading_of_a_band_wins():
    usual = [piece(window, "DAB", 220e6, 1.5e6) for window in range(9)]
    lobes = [piece(9, "GSM", 219.6e6), piece(9, "unknown", 220.3e6, 400e3)]
    assert [whole.label for whole in join_results(usual + lobes)] == ["DAB"]
    fluke = [piece(window, "unknown") for window in range(9)] + [piece(9)]
    assert [whole.label for whole in join_results(fluke)] == ["unknown"]
