"""Results as a table for the terminal."""

from collections.abc import Iterable

from rich import box
from rich.table import Table
from rich.text import Text

from bandwatch.output.text import format_share, printable
from bandwatch.results import UNKNOWN, Emission, Result
from bandwatch.units import format_hz


def results_table(
    results: Iterable[Result], title: str | None = None, show_source: bool = False
) -> Table:
    """One row for each result, in the order given. Join them first."""
    table = Table(
        title=title and Text(printable(title), "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    if show_source:
        table.add_column("Source", overflow="fold")
    for heading in ("Start", "Duration", "Frequency", "Bandwidth", "SNR", "On"):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column("Label", overflow="fold")
    table.add_column("Confidence", justify="right", overflow="fold")
    for result in results:
        emission = result.emission
        cells = [
            *[emission.source] * show_source,
            f"{emission.start_s:.3f} s",
            format_duration(emission.duration_s),
            format_frequency(emission),
            format_hz(emission.bandwidth_hz, 3),
            f"{emission.snr_db:.0f} dB",
            format_share(emission.occupancy),
            emission.artefact or result.label,
            "artefact" if emission.artefact else f"{result.confidence:.0%}",
        ]
        style = "dim" if result.label == UNKNOWN else None
        table.add_row(*(Text(printable(cell)) for cell in cells), style=style)
    return table


def format_duration(duration_s: float) -> str:
    if duration_s >= 0.9995:
        return f"{duration_s:.2f} s"
    return f"{duration_s * 1e3:.3g} ms"


def format_frequency(emission: Emission) -> str:
    """With the tuning unknown, a signed offset from it."""
    if emission.center_hz is not None:
        return format_hz(emission.center_hz)
    return "+" * (emission.offset_hz >= 0) + format_hz(round(emission.offset_hz), 4)
