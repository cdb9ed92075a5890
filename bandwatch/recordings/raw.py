"""Bare samples, described only by their name and the options."""

from collections.abc import Iterator

from bandwatch.recordings.encodings import ENCODINGS, Encoding
from bandwatch.recordings.errors import RecordingError
from bandwatch.recordings.inputs import CHUNK_BYTES, Input, read_chunks
from bandwatch.recordings.misreads import advice
from bandwatch.recordings.names import read_name
from bandwatch.recordings.options import ReaderOptions
from bandwatch.recordings.recording import Capture, Recording

_REAL_EXTENSIONS = {".f32", ".f64", ".s16", ".s8", ".u8"}
_FOREIGN_SIGNATURES = {
    (b"\x1f\x8b\x08", b"PK\x03\x04", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): (
        "compressed; unpack it first"
    ),
    (b"MATLAB ", b"\x89HDF"): "a MATLAB or HDF5 file; save its samples as .npy or cf32 first",
    (b"fLaC", b"OggS", b"ID3\x03", b"ID3\x04"): "compressed audio, not IQ samples",
    (b"\x89PNG", b"\xff\xd8\xff\xe0", b"\xff\xd8\xff\xe1", b"GIF89a", b"%PDF"): (
        "a picture or a document, not IQ samples"
    ),
    (b"\x7fELF", b"SQLite format"): "a program or a database, not IQ samples",
}


def open_raw(source: Input, options: ReaderOptions) -> Recording:
    _refuse_other_files(source.head)
    name = read_name(source.path)
    encoding = options.encoding or name.encoding or _unnamed_encoding(source)

    def read() -> Iterator[bytes]:
        with source.open() as file:
            yield from read_chunks(file)

    rate_hz = options.choose_rate_hz(name.rate_hz)
    capture = Capture(
        read,
        encoding,
        rate_hz,
        options.choose_center_hz(name.center_hz(rate_hz)),
        source.size and source.size // encoding.sample_bytes,
        name.unix_ns,
    )
    return Recording([capture], options.swap_iq)


def _unnamed_encoding(source: Input) -> Encoding:
    if source.is_standard_input:
        return ENCODINGS["cu8"]  # what rtl_sdr writes
    if source.path.suffix.lower() in _REAL_EXTENSIONS:
        raise RecordingError(
            f"{source.path.suffix} means real samples, not IQ; if they are IQ, give --format"
        )
    with source.open() as file:
        probe = file.read(CHUNK_BYTES)
    raise RecordingError(f"its name does not say how the samples are stored; {advice(probe)}")


def _refuse_other_files(head: bytes) -> None:
    for signatures, description in _FOREIGN_SIGNATURES.items():
        if head.startswith(signatures):
            raise RecordingError(f"it is {description}")
    if _is_text(head):
        raise RecordingError("it is text, not IQ samples")


def _is_text(head: bytes) -> bool:
    """Quiet cu8 may be all `z{|}~`, so text must also have words, lines or columns."""
    text = head.decode(errors="replace")
    letters = [letter for letter in text if letter.isprintable() and letter != "\ufffd"]
    breaks = sum(map(text.count, "\t\r\n"))
    is_readable = len(letters) + breaks >= 0.97 * len(text) and len(letters) > 0.3 * len(text)
    return is_readable and any(separator in text for separator in " \n,")
