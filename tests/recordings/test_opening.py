import io
import struct
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandwatch.blocks import FrameBlock
from bandwatch.errors import BandwatchError
from bandwatch.recordings import ReaderOptions, open_recording
from tests.recordings.files import (
    CENTER_HZ,
    NAME,
    RATE_HZ,
    chunk,
    fsk_burst,
    pairs,
    read_all,
    save_in_every_format,
    stored,
    wav_bytes,
)

SIGNAL = fsk_burst()
CU8_DC = (1 + 1j) / 256  # its zero lies between two steps


@pytest.fixture(scope="module")
def every_format(tmp_path_factory):
    return save_in_every_format(tmp_path_factory.mktemp("formats"), SIGNAL)


def pipe_in(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(bytes(data))))


def test_every_format_gives_the_same_samples_rate_and_frequency(every_format):
    for path in every_format:
        recording = open_recording(path)
        (capture,) = recording.captures
        assert (capture.rate_hz, capture.center_hz) == (RATE_HZ, CENTER_HZ), path.name
        assert recording.duration_s == pytest.approx(len(SIGNAL) / RATE_HZ, rel=1e-3), path.name
        expected = SIGNAL + CU8_DC * (capture.encoding.name == "cu8")
        assert np.array_equal(read_all(path), expected), path.name


def test_swapping_i_and_q_mirrors_every_format(every_format):
    for path in every_format:
        assert np.array_equal(read_all(path, swap_iq=True), 1j * read_all(path).conj()), path.name


def test_options_override_every_format(every_format):
    for path in every_format:
        (capture,) = open_recording(path, ReaderOptions(1e6, 100e6)).captures
        assert (capture.rate_hz, capture.center_hz) == (1e6, 100e6), path.name


def test_a_file_cut_mid_sample_is_read_up_to_the_cut(every_format, tmp_path):
    kinds = ("*.cs16", "*.cf64", "*.cu8", "WAV-*", "RF64-*", "*_iq.wav", "array0*", "array4*")
    for path in (path for path in every_format if any(map(path.match, kinds))):
        (cut := tmp_path / path.name).write_bytes(path.read_bytes()[:-1])
        assert np.array_equal(read_all(cut), read_all(path)[:-1]), path.name


@settings(max_examples=300)
@given(data=st.data())
def test_a_damaged_header_is_read_or_refused_in_one_line(every_format, tmp_path_factory, data):
    kinds = ("*.wav", "*.npy", "*.sigmf", "packed.*")
    path = data.draw(st.sampled_from([p for p in every_format if any(map(p.match, kinds))]))
    content = bytearray(path.read_bytes()[: data.draw(st.sampled_from([3, 30, 100, 9000, None]))])
    for at, byte in data.draw(
        st.lists(st.tuples(st.integers(0, 140), st.integers(0, 255)), max_size=4)
    ):
        content[at % len(content)] = byte
    (damaged := tmp_path_factory.getbasetemp() / path.name).write_bytes(content)
    try:
        assert len(read_all(damaged)) > 0
    except (BandwatchError, OSError) as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (stored(SIGNAL, "<i2"), {"format": "cs16", "rate_hz": RATE_HZ}),
        (wav_bytes(chunk(b"data", bytes(stored(SIGNAL, "<i2")), 0)), {}),
        (wav_bytes(chunk(b"data", bytes(stored(SIGNAL, "<i2"))), chunk(b"LIST", b"tags")), {}),
    ],
    ids=["raw", "wav of no length", "wav with tags"],
)
def test_standard_input(monkeypatch, data, options):
    pipe_in(monkeypatch, data)
    assert np.array_equal(read_all("-", **options), SIGNAL)


def test_standard_input_is_cu8_unless_told_otherwise(monkeypatch):
    pipe_in(monkeypatch, stored(SIGNAL, "u1"))
    assert np.array_equal(read_all("-", rate_hz=RATE_HZ), SIGNAL + CU8_DC)


@pytest.mark.parametrize(
    "arrange",
    [lambda z: z, np.asfortranarray, pairs, lambda z: pairs(z).transpose(0, 2, 1).copy()],
    ids=["complex", "fortran", "iq last", "radioml"],
)
def test_rows_of_an_array_are_ready_cut_frames(tmp_path, arrange):
    np.save(tmp_path / "frames.npy", arrange(SIGNAL.reshape(-1, 128)))
    blocks = list(open_recording(tmp_path / "frames.npy").blocks("test", "0"))
    assert all(isinstance(block, FrameBlock) and block.frame_length == 128 for block in blocks)
    assert [b.first_sample for b in blocks[1:]] == np.cumsum(
        [b.sample_count for b in blocks[:-1]]
    ).tolist()
    assert np.array_equal(read_all(tmp_path / "frames.npy"), SIGNAL)


def test_a_wav_length_that_wrapped_past_4_gib_is_repaired(tmp_path):
    length = 2**32 + 4000
    with (path := tmp_path / "long.wav").open("wb") as file:
        file.write(wav_bytes(chunk(b"data", b"", length % 2**32)))
        file.seek(length, io.SEEK_CUR)  # sparse
        file.write(chunk(b"LIST", bytes(400)))
    assert open_recording(path).sample_count == length // 4


def test_24_bit_values_padded_to_four_bytes(tmp_path):
    form = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 2, RATE_HZ, 8 * RATE_HZ, 8, 24))
    data = chunk(b"data", bytes(stored(SIGNAL, "<i4")))
    (path := tmp_path / "padded.wav").write_bytes(b"RIFF\0\0\0\0WAVE" + form + data)
    assert np.array_equal(read_all(path), SIGNAL)


def test_a_rate_of_zero_is_refused_for_every_format(every_format):
    for path in every_format:
        with pytest.raises(BandwatchError, match=r"outside .* --rate"):
            open_recording(path, ReaderOptions(rate_hz=0))


def test_memory_does_not_grow_with_the_file(tmp_path):
    with (path := tmp_path / f"{NAME}.cs32").open("wb") as file:
        file.truncate(2**27)
    tracemalloc.start()
    covered = sum(block.core_samples for block in open_recording(path).blocks("test", "0"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert covered == 2**24
    assert peak_bytes < 2**23


def npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a_250k.cu8", b"", "empty"),
        ("a_250k.cf32", b"\1\2\3", "no samples"),
        ("a.cu8", stored(SIGNAL, "u1"), "--rate"),
        ("a_5sps.cu8", stored(SIGNAL, "u1"), "outside .* --rate"),
        ("a_250k.bin", stored(SIGNAL, "i1"), "--format cs8"),
        ("a_250k.f32", SIGNAL, "real samples.*--format"),
        ("a_250k.cf32", np.where(np.arange(80_000) == 70_000, np.nan, SIGNAL), "NaN"),
        ("a_250k.cf32", np.full(9000, np.nan, "f4"), "NaN"),
        ("a_250k.cu8", "naïve text, with a comma\n".encode() * 500, "text"),
        ("a_250k.cu8", "text from Windows\r\n".encode("utf-16") * 500, "not cu8 IQ"),
        ("a_250k.cu8", b"\x1f\x8b\x08" + bytes(99), "unpack"),
        ("a.mat", b"MATLAB 5.0 MAT-file" + bytes(200), "MATLAB"),
        ("a.wav", stored(SIGNAL, "u1"), "no WAV header.*--format"),
        ("a.wav", wav_bytes()[:30], "cut short"),
        ("a.wav", wav_bytes(chunk(b"data", b"")), "no samples"),
        ("a.wav", wav_bytes(chunk(b"data", bytes(400)), channels=1), "audio, not IQ"),
        ("a.wav", wav_bytes(chunk(b"data", bytes(400)), rate_hz=0), "--rate"),
        ("HDSDR_20180225_174354Z_7255kHz_AF.wav", wav_bytes(chunk(b"data", bytes(400))), "audio"),
        ("a_250k.npy", npy_bytes(SIGNAL.real), "not IQ"),
        ("a_250k.npy", npy_bytes(np.array([{}])), "object values"),
        ("a_250k.npy", npy_bytes(SIGNAL[:0]), "no samples"),
        ("a.npy", npy_bytes(SIGNAL), "--rate"),
        ("a.sigmf", b"not a tar" * 99, "archive"),
        ("a.sigmf-data", SIGNAL, "a.sigmf-meta is missing.*--format and --rate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(bytes(content))
    with pytest.raises(BandwatchError, match=words):
        read_all(tmp_path / name)


def test_real_kiwisdr_files_are_read_past_their_first_chunk(shared_data):
    paths = sorted((shared_data / "captures" / "kiwisdr").glob("*.wav"))
    assert paths
    for path in paths:
        assert len(read_all(path)) == 512 * path.read_bytes().count(b"kiwi\x0a\0\0\0")
