"""A progress bar on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Generator, Iterable, Iterator
from typing import TypeVar

from bandwatch.blocks import SampleRun
from bandwatch.output.text import printable
from bandwatch.sweeps.blocks import PsdBlock

PATIENCE_S = 1.0
AnyBlock = TypeVar("AnyBlock", bound=SampleRun | PsdBlock)


def with_progress(
    blocks: Iterable[AnyBlock], name: str, duration_s: float | None
) -> Generator[AnyBlock, None, None]:
    """Pass the blocks on. The bar appears only on a terminal, and only after a second."""
    remaining = iter(blocks)
    deadline = time.monotonic() + PATIENCE_S
    is_terminal = sys.stderr.isatty()
    for block in remaining:
        yield block
        if is_terminal and time.monotonic() > deadline:
            yield from _under_bar(remaining, name, duration_s)


def _under_bar(
    blocks: Iterator[AnyBlock], name: str, duration_s: float | None
) -> Iterator[AnyBlock]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(text_format_no_percentage="{task.completed:.0f} s"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(printable(name), total=duration_s)
        for block in blocks:
            bar.update(task, completed=block.start_s)
            yield block
