"""One pass over a sweep log, feeding every output that was asked for."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from bandwatch.output.lines import print_json_lines
from bandwatch.output.omissions import omissions, warn_of_overflow
from bandwatch.output.progress import with_progress
from bandwatch.output.text import format_counts, format_share, printable
from bandwatch.results import UNKNOWN, Result, Tally
from bandwatch.sweeps.blocks import PsdBlock
from bandwatch.sweeps.lasting import Tracker
from bandwatch.sweeps.waterfall import Waterfall
from bandwatch.units import format_hz

MIN_UNKNOWN_OCCUPANCY = 0.01
MOST_UNKNOWN_ROWS = 100


def report_on_log(
    name: str,
    blocks: Iterable[PsdBlock],
    classifier: Callable[[Iterable[PsdBlock], Tally], Iterable[Result]],
    as_json: bool,
    plot: Path | None,
) -> None:
    """If the pass fails or is interrupted, what was found until then is printed and drawn."""
    tracker, tally, waterfall = Tracker(), Tally(), Waterfall()
    watched_s, last_window, is_complete = 0.0, -1, False

    def watch(blocks: Iterable[PsdBlock]) -> Iterator[PsdBlock]:
        nonlocal watched_s, last_window
        for block in blocks:
            if block.first_sweep != last_window:
                watched_s += block.times_s[-1] - block.times_s[0]
                last_window = block.first_sweep
            if plot:
                waterfall.add(block)
            yield block

    under_bar = with_progress(blocks, name, None)
    watched = watch(blocks if as_json and sys.stdout.isatty() else under_bar)
    try:
        for result in classifier(watched, tally):
            if as_json:
                print_json_lines([result])
            if plot or not as_json:
                tracker.add(result)
        is_complete = True
    finally:
        under_bar.close()
        lasting = tracker.lasting()
        if as_json:
            warn_of_overflow(name, tally)
        elif is_complete or lasting:
            _print_table(name, lasting, watched_s, tally)
        if plot and waterfall.levels_db.size:
            from bandwatch.sweeps.plot import draw_waterfall  # Matplotlib is slow to import

            draw_waterfall(plot, name, waterfall, worth_showing(lasting, watched_s))


def worth_showing(lasting: list[Result], watched_s: float) -> list[Result]:
    """Everything named, and the strongest of the unknown emissions that were more than a blip."""
    unknown = [
        result
        for result in lasting
        if result.label == UNKNOWN and result.emission.on_s >= MIN_UNKNOWN_OCCUPANCY * watched_s
    ]
    unknown.sort(key=lambda result: -result.emission.snr_db)
    shown_ids = {result.emission.id for result in unknown[:MOST_UNKNOWN_ROWS]}
    return [r for r in lasting if r.label != UNKNOWN or r.emission.id in shown_ids]


def _print_table(name: str, lasting: list[Result], watched_s: float, tally: Tally) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(printable(name), style="bold", soft_wrap=True)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in ("Frequency", "Bandwidth", "SNR", "Start", "Occupancy", "Label", "Confidence"):
        table.add_column(
            heading, justify="left" if heading == "Label" else "right", overflow="fold"
        )
    shown = worth_showing(lasting, watched_s)
    for result in shown:
        emission = result.emission
        table.add_row(
            format_hz(round(emission.center_hz or 0, -2)),
            format_hz(emission.bandwidth_hz, 3),
            f"{round(emission.snr_db)} dB",
            _clock(emission.start_s),
            format_share(min(emission.on_s / watched_s, 1)),
            printable(result.label) + ", out of band" * result.out_of_band,
            f"{result.confidence:.0%}",
            style="dim" if result.label == UNKNOWN else None,
        )
    if shown:
        console.print(table)
    counts = Counter(result.label for result in lasting)
    summary = f"{len(lasting):,} emission{'s' * (len(lasting) != 1)} in {_clock(watched_s)}"
    summary += ": " * bool(counts) + format_counts(counts) + "."
    if hidden := len(lasting) - len(shown):
        summary += f" Of the unknown, {hidden:,} weak or brief are left out; --json gives all."
    lines = summary, *omissions(tally)
    console.print("\n".join(map(printable, lines)), end="\n\n", soft_wrap=True)


def _clock(time_s: float) -> str:
    minutes, seconds = divmod(round(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
