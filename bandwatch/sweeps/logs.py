"""Sweep logs of any kind, plain or gzipped, from a file or a pipe."""

import codecs
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from bandwatch.sweeps.sweep import Sweep, SweepError, gather_sweeps

GZIP_MAGIC = b"\x1f\x8b"
MAX_LINE_BYTES = 2**27
MAX_TITLE_LINES = 20
_PIECE_BYTES = 2**22
_CSV_ROW = re.compile(rb'[ "]*\w[\w ./-]{4,20}"?([,;\t|])[ "]*\d\d?:\d\d')
_FFTW_ROW = re.compile(rb"[ \t]*\d[\d.]{2,}(?:e\+?\d+)?[ \t]+[\w.#()+-]+\s*$|# Acquisition start")
_NOT_A_LOG = "not a log of rtl_power, hackrf_sweep, soapy_power or rtl_power_fftw"


def is_text(head: bytes) -> bool:
    """Whether the first bytes of a file or a pipe, gzipped or not, are text rather than samples."""
    if head.startswith(GZIP_MAGIC):
        try:
            head = next(_unzipped([head]), b"")
        except SweepError:
            return False
    text = head[:4096].decode(errors="replace")
    has_words = any(letter in text for letter in ", \t;")
    return has_words and "".join(text.split()).isprintable() and text.count("\ufffd") < 16


def read_sweeps(chunks: Iterable[bytes]) -> Iterator[Sweep]:
    """Read a log from its bytes, chunked in any way, holding only a little of it at a time."""
    from bandwatch.sweeps.csv_log import quoted, read_csv_hops
    from bandwatch.sweeps.fftw_log import read_fftw_hops

    pieces = _whole_lines(_unzipped(chunks))
    titles: list[str] = []
    for number, text in pieces:
        at = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
        while at < len(text) and len(titles) <= MAX_TITLE_LINES:
            end = text.find(b"\n", at) + 1 or len(text)
            line = text[at:end]
            if (row := _CSV_ROW.match(line)) or _FFTW_ROW.match(line):
                rest = chain([(number, text[at:])], pieces)
                yield from gather_sweeps(
                    read_csv_hops(rest, row[1]) if row else read_fftw_hops(rest)
                )
                return
            if line.strip(b' \t\r\n,;"'):
                titles.append(f"line {number}: {_NOT_A_LOG}: {quoted(line)}")
            at, number = end, number + 1
        if len(titles) > MAX_TITLE_LINES:
            break
    raise SweepError(titles[0] if titles else "the log is empty")


def _unzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Unlike the gzip module, this gives a live pipe's bytes as they come, and a cut stream's."""
    chunks, head = iter(chunks), b""
    while len(head) < len(GZIP_MAGIC) and (chunk := next(chunks, None)) is not None:
        head += chunk
    if not head.startswith(GZIP_MAGIC):
        yield from chain([head], chunks)
        return
    member = zlib.decompressobj(wbits=31)
    for chunk in chain([head], chunks):
        while chunk:
            if member.eof:
                member = zlib.decompressobj(wbits=31)
            try:
                yield member.decompress(chunk, _PIECE_BYTES)
            except zlib.error as error:
                raise SweepError(f"the gzip stream is damaged: {error}") from None
            chunk = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield (number of the first line, lines). A last line without its newline comes alone."""
    held, number = bytearray(), 1
    for chunk in chunks:
        if b"\n" not in chunk and chunk.count(b"\r") > 1:  # as a Mac's spreadsheet ends lines
            chunk = chunk.replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        if end:
            text = bytes(held) + chunk[:end]
            held.clear()
            yield number, text
            number += text.count(b"\n")
        held += chunk[end:]
        if len(held) > MAX_LINE_BYTES:
            raise SweepError(f"line {number} is longer than {MAX_LINE_BYTES >> 20} MB")
    if held:
        yield number, bytes(held)
