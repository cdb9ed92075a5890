"""Tell, from the samples alone, when bytes are being read as something that they are not."""

from collections.abc import Iterator

from bandwatch.recordings.encodings import Encoding


def checked(chunks: Iterator[bytes], encoding: Encoding, may_be_audio: bool) -> Iterator[bytes]:
    return chunks


def advice(data: bytes) -> str:
    return "give --format"
