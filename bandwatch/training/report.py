"""One self-contained HTML page that compares evaluations."""

import base64
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bandwatch.training.evaluation import missing_note, summary

Figures = dict[str, Any]
MIN_EXAMPLES_IN_BIN = 10  # fewer give a point that is mostly noise


def write_report(evaluations: Sequence[Figures], folder: Path, snrs_db: Sequence[float]) -> Path:
    first = evaluations[0]
    plots = [_plot(_reliability, "Calibration", evaluations)]
    if first["by_snr"]:
        plots.insert(0, _plot(_accuracy_by_snr, "Accuracy by SNR", evaluations))
    part = "the test split" if first["split"] == "test" else "all"
    page = Template(Path(__file__).with_suffix(".html").read_text()).substitute(
        title=escape(f"Evaluation on {part} of {first['data']}"),
        summary=_summary_table(evaluations),
        notes=escape(" ".join(map(missing_note, evaluations))),
        plots="".join(plots),
        confusions="".join(_confusions(figures, snrs_db) for figures in evaluations),
    )
    (folder / "evaluation.json").write_text(json.dumps(evaluations) + "\n")
    path = folder / "evaluation.html"
    path.write_text(page, "utf-8", "replace")
    return path


def _row(heading: str, cells: Iterable[str]) -> str:
    return f'<tr><th scope="row">{escape(heading)}</th>{"".join(cells)}</tr>\n'


def _heading_row(headings: Iterable[str]) -> str:
    return _row("", (f'<th scope="col"><span>{escape(text)}</span></th>' for text in headings))


def _summary_table(evaluations: Sequence[Figures]) -> str:
    rows = (
        _row(figures["model"], (f"<td>{text}</td>" for text in summary(figures).values()))
        for figures in evaluations
    )
    return f'<table class="summary">{_heading_row(summary(evaluations[0]))}{"".join(rows)}</table>'


def _plot(draw: Callable[[Axes, Figures], None], title: str, evaluations: Sequence[Figures]) -> str:
    image = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure((6, 4), layout="constrained")
        axes = figure.add_subplot(title=title, ylabel="Accuracy", ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
        for figures in evaluations:
            draw(axes, figures)
        axes.legend(axes.lines, [figures["model"] for figures in evaluations], fontsize="small")
        figure.savefig(image, format="svg")
    encoded = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{encoded}">'


def _draw(axes: Axes, points: list[Figures], x: str) -> None:
    axes.plot([p[x] for p in points], [p["accuracy"] for p in points], marker="o", markersize=3)


def _accuracy_by_snr(axes: Axes, figures: Figures) -> None:
    _draw(axes, figures["by_snr"], "snr_db")
    axes.set_xlabel("SNR, dB")


def _reliability(axes: Axes, figures: Figures) -> None:
    points = [p for p in figures["reliability"] if p["examples"] >= MIN_EXAMPLES_IN_BIN]
    _draw(axes, points, "confidence")
    axes.add_collection(LineCollection([[(0, 0), (1, 1)]], colors="grey", linestyles="dotted"))
    axes.set(xlabel="Confidence", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _confusions(figures: Figures, snrs_db: Sequence[float]) -> str:
    """Overall, and at the levels in the data that are nearest to those asked for."""
    matrices = {"All examples": figures["confusion"]}
    for asked_db in snrs_db if figures["by_snr"] else ():
        level = min(figures["by_snr"], key=lambda level: abs(level["snr_db"] - asked_db))
        matrices[f"{level['snr_db']:g} dB"] = level["confusion"]
    tables = (
        f'<table class="confusion"><caption>{caption}</caption>'
        f"{_heading_row(figures['model_labels'])}"
        f"{''.join(map(_row, figures['true_labels'], map(_shaded_cells, matrix)))}</table>"
        for caption, matrix in matrices.items()
    )
    return (
        f"<h2>Confusion of {escape(figures['model'])}</h2>"
        "<p>Each row is a true class; its cells give the percentage that got each answer.</p>"
        f'<div class="row">{"".join(tables)}</div>'
    )


def _shaded_cells(counts: list[int]) -> Iterator[str]:
    total = sum(counts)
    for count in counts:
        share = count / max(total, 1)
        style = f"background:rgb(21 82 161/{share:.0%})" + ";color:#fff" * (share > 0.6)
        text = round(100 * share) or ""
        yield f'<td style="{style}" title="{count} of {total}">{text}</td>'
