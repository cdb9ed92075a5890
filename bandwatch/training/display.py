"""A training's progress on standard error: a bar on a terminal, a line an epoch in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from bandwatch.training.job import Report
from bandwatch.training.loop import Progress


@contextmanager
def show_progress() -> Iterator[Report]:
    console = Console(stderr=True, highlight=False)
    with rich.progress.Progress(console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=None)

        def report(epochs_done: float, epochs: int, progress: Progress) -> None:
            bar.update(task, completed=epochs_done, total=epochs)
            if progress.epochs_done:
                text = (
                    f"Epoch {progress.epochs_done}/{epochs}: validation {progress.accuracy:.1%}, "
                    f"best {progress.best_accuracy:.1%}"
                )
                bar.update(task, description=text)
                if not console.is_terminal and epochs_done == progress.epochs_done:
                    console.print(text)

        yield report
