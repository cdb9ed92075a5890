import numpy as np
import pytest
import sigmf

from bandwatch.blocks import Stream
from bandwatch.errors import BandwatchError
from bandwatch.output.sigmf import SigmfWriter, write_sigmf
from bandwatch.recordings import Annotation, open_recording
from tests.recordings.files import fsk_burst

SIGNAL = fsk_burst()
NOTES = [
    Annotation(0.08, 0.22, 40e3, 25e3, "2FSK", 'a "burst"'),
    Annotation(0, 0.01, None, None, "é"),
]


@pytest.mark.parametrize("center_hz", [None, 433.92e6])
def test_the_reference_library_accepts_what_is_written(tmp_path, center_hz):
    path = write_sigmf(tmp_path / "at_433.92M", SIGNAL, 250e3, center_hz, NOTES)
    assert path.name == "at_433.92M.sigmf-meta"
    theirs = sigmf.fromfile(path)
    theirs.validate()
    assert np.array_equal(theirs.read_samples(), SIGNAL)
    burst = theirs.get_annotations()[1]
    assert (burst["core:sample_start"], burst["core:sample_count"]) == (20_000, 55_000)
    assert burst["core:freq_lower_edge"] == (center_hz or 0) + 27.5e3
    assert open_recording(path).annotations == NOTES[::-1]


@pytest.mark.parametrize("existing", ["a.sigmf-meta", "a.sigmf-data"])
def test_nothing_is_overwritten(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(BandwatchError, match="never overwritten"):
        write_sigmf(tmp_path / "a", SIGNAL, 250e3, None, NOTES)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failure_leaves_no_half_written_pair(tmp_path):
    with (
        pytest.raises(BandwatchError, match="two rates"),
        SigmfWriter(tmp_path / "a", {}) as writer,
    ):
        writer.write(Stream("", "0", "cu8", 1e6), bytes(100))
        writer.write(Stream("", "1", "cu8", 2e6), bytes(100))
    assert not list(tmp_path.iterdir())
