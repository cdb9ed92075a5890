"""Results as a table without end: its columns are fixed, so each row is printed as it comes."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from bandwatch.joining import join_results
from bandwatch.output.table import format_duration, format_frequency
from bandwatch.output.text import format_share, printable
from bandwatch.results import Result
from bandwatch.units import format_hz

_ROW = "{:<10} {:>19} {:>8} {:>12} {:>9} {:>6} {:>4}  {:<8} {:>5}\n"
_HEADINGS = "Sensor", "Start", "Duration", "Frequency", "Bandwidth", "SNR", "On", "Label", "Conf."
_JOINED_AT_ONCE = 50_000


def whole_emissions(pages: Iterable[list[Result]]) -> Iterator[list[Result]]:
    """Join pieces, stream by stream, in bounded memory: at the bound, an emission may stay cut."""
    results = itertools.chain.from_iterable(pages)
    while batch := list(itertools.islice(results, _JOINED_AT_ONCE)):
        streams = defaultdict(list)
        for result in batch:
            streams[result.emission.source, result.emission.stream_id].append(result)
        yield from map(join_results, streams.values())


def print_listing(pages: Iterable[list[Result]]) -> int:
    """Return how many rows there were. With none, not even the headings are printed."""
    count = 0
    for page in pages:
        if page and not count:
            sys.stdout.write(_ROW.format(*_HEADINGS))
        sys.stdout.writelines(map(_row, page))
        sys.stdout.flush()
        count += len(page)
    return count


def _row(result: Result) -> str:
    emission = result.emission
    start = f"{emission.start_s:.3f} s"
    if emission.time_unix_ns is not None:
        start = f"{datetime.fromtimestamp(emission.time_unix_ns / 1e9):%Y-%m-%d %H:%M:%S}"
    return _ROW.format(
        printable(emission.source),
        start,
        format_duration(emission.duration_s),
        format_frequency(emission),
        format_hz(emission.bandwidth_hz, 3),
        f"{emission.snr_db:.0f} dB",
        format_share(emission.occupancy),
        printable(result.label),
        f"{result.confidence:.0%}",
    )
