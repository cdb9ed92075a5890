import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.analysis import analyse
from bandwatch.console.pictures import band_picture
from bandwatch.console.recordings import recordings_among, survey
from bandwatch.output.sigmf import write_sigmf
from bandwatch.recordings import ReaderOptions
from tests.console.test_pictures import places, unpacked
from tests.labels.devices import RATE_HZ, TYRE
from tests.sweeps.logs import write_log


def surveyed(path, model_name):
    """What the page gets, and the results that it was made from."""
    model, results = load_model(model_name), []

    def classifier(blocks, tally):
        results.extend(result for block in blocks for result in analyse(block, model, None, tally))
        return results

    return survey(path, ReaderOptions(), False, classifier), results


def assert_the_box_is_on_the_signal(scene):
    (mark,) = scene["marks"]
    shades = unpacked(scene["picture"]["z"])
    row, column = np.unravel_index(shades.argmax(), shades.shape)
    assert (
        abs(places(scene["picture"], "x", column) - mark["frequency_hz"]) < mark["bandwidth_hz"] / 2
    )
    assert 0 <= places(scene["picture"], "y", row) - mark["time_s"] <= mark["duration_s"]


def test_a_sigmf_pair_is_one_recording(tmp_path):
    samples = (np.frombuffer(TYRE.samples(0), np.uint8) - np.float32(127.5)).view(np.complex64)
    write_sigmf(tmp_path / "tyre", samples / 128, RATE_HZ, 868e6, [])
    (path,) = recordings_among(list(tmp_path.iterdir()))
    found, _ = surveyed(path, "compact")
    assert [row["family"] for row in found["rows"]] == ["FSK"]
    assert found["map"]["band_hz"] == [868e6 - RATE_HZ / 2, 868e6 + RATE_HZ / 2]
    assert_the_box_is_on_the_signal(found["map"])


def test_a_sweep_log_has_a_map_and_each_result_a_spectrum(tmp_path):
    found, results = surveyed(write_log(tmp_path, 88, [("WFM", 95.5)]), "bandnet")
    assert found["counts"] == [("WFM", 1)]
    assert_the_box_is_on_the_signal(found["map"])
    emission = results[0].emission
    offsets_khz, levels_db = map(unpacked, band_picture(emission).values())
    widths = abs(offsets_khz * 1e3 / emission.bandwidth_hz)
    assert levels_db[widths < 0.5].max() - np.median(levels_db[widths > 2]) == pytest.approx(
        25, abs=6
    )


def test_what_was_left_out_is_counted(tmp_path):
    def classifier(blocks, tally):
        tally.artefacts["spur"] += len(list(blocks))
        tally.overflow += 7
        return []

    found = survey(write_log(tmp_path, 88, []), ReaderOptions(), False, classifier)
    artefacts, overflow = found["omissions"]
    assert " spur." in artefacts
    assert ": 7 of the weakest" in overflow
