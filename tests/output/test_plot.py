import matplotlib
import numpy as np
import pytest

from bandwatch.blocks import Stream
from bandwatch.output.digest import Digest
from bandwatch.output.plot import draw_plot
from bandwatch.output.spectrogram import MAX_COLUMNS, Spectrogram
from tests.output.results import result

STREAM = Stream("file", "0", "cf32", 1e6, 100e6)


@pytest.mark.parametrize("known_count", [None, 40 * 2**16])
def test_a_tone_lies_at_its_own_time_frequency_and_level(known_count):
    tone = (0.1 * np.exp(2j * np.pi * 0.125 * np.arange(2**16))).astype(np.complex64)
    spectrogram = Spectrogram(known_count)
    for block in range(40):
        spectrogram.add(STREAM, tone * np.float32(10 <= block < 20))
    levels = spectrogram.levels_dbfs()
    rows, columns = np.nonzero(levels > -21)
    assert levels.shape[1] <= MAX_COLUMNS
    assert levels.max() == pytest.approx(-20, abs=0.01)
    assert set(rows / len(levels) - 0.5) == {0.125}
    span_s = np.array([columns.min(), columns.max() + 1]) * spectrogram.column_s
    assert span_s == pytest.approx([0.65536, 1.31072])


def test_names_and_labels_are_drawn_as_plain_text(tmp_path):
    spectrogram, digest = Spectrogram(1000), Digest()
    spectrogram.add(STREAM, np.ones(1000, np.complex64))
    digest.add(result(0, 5e-4, 1e5, r"_$\oops$"))
    digest.finish()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw_plot(tmp_path / "plot.svg", r"$\nothing$.cu8", spectrogram, digest)
    picture = (tmp_path / "plot.svg").read_text()
    for text in (r"$\nothing$.cu8", r"_$\oops$ 90%", r"_$\oops$ (1)", "100.2 MHz"):
        assert text in picture


def test_each_of_seventy_channels_has_its_caption(tmp_path):
    spectrogram, digest = Spectrogram(1000), Digest()
    spectrogram.add(STREAM, np.ones(1000, np.complex64))
    for channel in range(70):
        digest.add(result(0, 1e-3, 6250 * channel, "NBFM"))
    digest.finish()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw_plot(tmp_path / "plot.svg", "band", spectrogram, digest)
    assert (tmp_path / "plot.svg").read_text().count("NBFM 90%") == 70
