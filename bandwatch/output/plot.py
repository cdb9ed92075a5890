"""Draw a spectrogram, with a labelled box round each emission."""

import heapq
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import Bbox

from bandwatch.output.digest import Digest, energy
from bandwatch.output.spectrogram import Spectrogram
from bandwatch.output.text import printable
from bandwatch.results import UNKNOWN, Result
from bandwatch.units import format_hz

_MAX_CAPTIONS = 60
_MIN_RANGE_DB, _MAX_RANGE_DB = 25, 70
_MIN_BOX_SHARE = 0.004  # of each axis, so that the smallest box still shows
_UNKNOWN_COLOUR = "#d9d9d9"

Colour = str | tuple[float, float, float, float]


def draw_plot(path: Path, title: str, spectrogram: Spectrogram, digest: Digest) -> None:
    layout = ConstrainedLayoutEngine()
    figure = Figure(figsize=(13, 7), dpi=120, layout=layout)
    FigureCanvasAgg(figure)  # or each measuring of text makes, and keeps, a canvas of its own
    axes = figure.subplots()
    axes.set_title(printable(title), loc="left", parse_math=False)
    _draw_levels(figure, axes, spectrogram)
    colours = _choose_colours(digest)
    boxes = [(result, _draw_box(axes, result, colours[result.label])) for result in digest.shown]
    if colours:
        legend = figure.legend(
            [Patch(facecolor=colour, edgecolor="black") for colour in colours.values()],
            [f" {printable(label)} ({digest.label_counts[label]:,})" for label in colours],
            loc="outside lower center",
            ncols=min(len(colours), 8),
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    layout.execute(figure)  # now, so that captions can be measured
    _draw_captions(axes, heapq.nlargest(_MAX_CAPTIONS, boxes, key=lambda box: energy(box[0])))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _draw_levels(figure: Figure, axes: Axes, spectrogram: Spectrogram) -> None:
    """The frequency axis is in offsets, and is labelled with the tuning where there is just one."""
    levels = spectrogram.levels_dbfs()
    bins, columns = levels.shape
    rate_hz = spectrogram.rate_hz
    low_hz = -rate_hz / 2 - rate_hz / bins / 2
    peak_db = float(levels.max())
    floor_db = max(float(np.percentile(levels, 20)), peak_db - _MAX_RANGE_DB)
    image = axes.imshow(
        levels,
        "magma",
        aspect="auto",
        interpolation_stage="data",  # resampling colours instead takes hundreds of megabytes
        origin="lower",
        extent=(0, columns * spectrogram.column_s, low_hz, low_hz + rate_hz),
        vmin=floor_db,
        vmax=max(peak_db, floor_db + _MIN_RANGE_DB),
    )
    figure.colorbar(image, label="Power in a bin (dBFS)", pad=0.01)
    axes.set(xlabel="Time (s)", xlim=(0, spectrogram.sample_count / rate_hz))
    centers_hz = spectrogram.centers_hz
    center_hz = next(iter(centers_hz)) if len(centers_hz) == 1 else None
    origin_hz = center_hz or 0.0
    axis = axes.secondary_yaxis(
        "left", (lambda hz: np.add(hz, origin_hz), lambda hz: np.subtract(hz, origin_hz))
    )
    axis.yaxis.set_major_formatter(lambda hz, _: format_hz(round(hz), 10))
    axis.set_ylabel("Frequency" if center_hz else "Offset from the tuned frequency")
    axes.set_yticks([])


def _choose_colours(digest: Digest) -> dict[str, Colour]:
    """The light halves of tab20 stand out against the dark spectrogram."""
    palette = [colormaps["tab20"](i) for i in (19, 5, 17, 1, 3, 9, 13, 7, 18, 4, 16, 0, 2, 8, 12)]
    return {
        label: _UNKNOWN_COLOUR if label == UNKNOWN else palette[rank % len(palette)]
        for rank, (label, _) in enumerate(digest.label_counts.most_common())
    }


def _draw_box(axes: Axes, result: Result, colour: Colour) -> Rectangle:
    emission = result.emission
    width_s = max(emission.duration_s, _MIN_BOX_SHARE * np.ptp(axes.get_xlim()))
    height_hz = max(emission.bandwidth_hz, 2 * _MIN_BOX_SHARE * np.ptp(axes.get_ylim()))
    corner = (
        emission.start_s + (emission.duration_s - width_s) / 2,
        emission.offset_hz - height_hz / 2,
    )
    style = "--" if result.label == UNKNOWN else "-"
    box = Rectangle(corner, width_s, height_hz, fill=False, edgecolor=colour, linestyle=style)
    box.set_in_layout(False)
    axes.add_artist(box)
    return box


def _draw_captions(axes: Axes, boxes: list[tuple[Result, Rectangle]]) -> None:
    """Each goes above its box, inside the axes, unless a stronger emission's is there already."""
    taken: list[Bbox] = []
    frame = axes.get_window_extent()
    for result, box in boxes:
        caption = axes.annotate(
            f"{printable(result.label)} {result.confidence:.0%}",
            (0, 0),
            xycoords="axes fraction",
            fontsize=8,
            va="bottom",
            parse_math=False,
            in_layout=False,
            bbox={"facecolor": box.get_edgecolor(), "linewidth": 0, "pad": 1},
        )
        size, corner = caption.get_window_extent(), box.get_window_extent()
        x = min(max(corner.x0, frame.x0) + 2, frame.x1 - size.width - 2)
        y = min(corner.y1 + 2, frame.y1 - size.height - 2)
        place = Bbox.from_bounds(x, y, size.width, size.height).padded(2)
        if place.count_overlaps(taken):
            caption.remove()
        else:
            caption.xyann = ((x - frame.x0) / frame.width, (y - frame.y0) / frame.height)
            taken.append(place)
