"""Draw a spectrogram, with a labelled box round each emission."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from bandwatch.output.digest import Digest, energy
from bandwatch.output.spectrogram import Spectrogram
from bandwatch.output.text import printable
from bandwatch.results import UNKNOWN, Result
from bandwatch.units import format_hz

_MAX_CAPTIONS = 120
_WIDTH_IN, _MIN_HEIGHT_IN, _MAX_HEIGHT_IN = 13, 7, 26
_CHANNEL_IN = 0.13  # the height of a caption
_MIN_CROWD = 10  # channels; fewer can be told apart however close they are
_MIN_RANGE_DB, _MAX_RANGE_DB = 25, 70
_MIN_BOX_IN = 0.05  # so that the smallest box still shows
_UNKNOWN_COLOUR, _ARTEFACT_COLOUR = "#d9d9d9", "#8c8c8c"

Colour = str | tuple[float, float, float, float]


def draw_plot(path: Path, title: str, spectrogram: Spectrogram, digest: Digest) -> None:
    layout = ConstrainedLayoutEngine()
    size_in = _WIDTH_IN, _height_in(digest.shown, spectrogram.rate_hz)
    figure = Figure(figsize=size_in, dpi=120, layout=layout)
    FigureCanvasAgg(figure)  # or each measuring of text makes, and keeps, a canvas of its own
    axes = figure.subplots()
    axes.set_title(printable(title), loc="left", parse_math=False)
    _draw_levels(figure, axes, spectrogram)
    colours = _choose_colours(digest)
    boxes = [
        (result, _draw_box(axes, result, colours, size_in))
        for results in (digest.shown, digest.artefacts)
        for result in sorted(results, key=energy, reverse=True)
    ]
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
    _draw_captions(axes, boxes[:_MAX_CAPTIONS], is_crowded=size_in[1] > _MIN_HEIGHT_IN)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _height_in(results: list[Result], rate_hz: float) -> float:
    """Tall enough to give each channel of a crowded band a line of its own."""
    bands = sorted((r.emission.offset_hz, r.emission.bandwidth_hz) for r in results)
    steps_hz = [
        above_hz - below_hz
        for (below_hz, width_hz), (above_hz, _) in pairwise(bands)
        if above_hz - below_hz > width_hz / 2
    ]
    if len(steps_hz) < _MIN_CROWD:
        return _MIN_HEIGHT_IN
    return float(
        np.clip(_CHANNEL_IN * rate_hz / np.median(steps_hz), _MIN_HEIGHT_IN, _MAX_HEIGHT_IN)
    )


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
    figure.colorbar(
        image, label="Power in a bin (dBFS)", pad=0.01, aspect=3 * figure.get_figheight()
    )
    axes.set(xlabel="Time (s)", xlim=(0, spectrogram.sample_count / rate_hz))
    centers_hz = spectrogram.centers_hz
    center_hz = next(iter(centers_hz)) if len(centers_hz) == 1 else None
    origin_hz = center_hz or 0.0
    axis = axes.secondary_yaxis(
        "left", (lambda hz: np.add(hz, origin_hz), lambda hz: np.subtract(hz, origin_hz))
    )
    axis.yaxis.set_major_locator(MaxNLocator(round(figure.get_figheight()), steps=[1, 2, 5, 10]))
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


def _draw_box(
    axes: Axes, result: Result, colours: dict[str, Colour], size_in: tuple[float, float]
) -> Rectangle:
    emission = result.emission
    width_s = max(emission.duration_s, _MIN_BOX_IN / size_in[0] * np.ptp(axes.get_xlim()))
    height_hz = max(emission.bandwidth_hz, _MIN_BOX_IN / size_in[1] * np.ptp(axes.get_ylim()))
    corner = (
        emission.start_s + (emission.duration_s - width_s) / 2,
        emission.offset_hz - height_hz / 2,
    )
    colour = _ARTEFACT_COLOUR if emission.artefact else colours[result.label]
    style = "--" if result.label == UNKNOWN else "-"
    box = Rectangle(corner, width_s, height_hz, fill=False, edgecolor=colour, linestyle=style)
    box.set_in_layout(False)
    axes.add_artist(box)
    return box


def _draw_captions(axes: Axes, boxes: list[tuple[Result, Rectangle]], is_crowded: bool) -> None:
    """Each goes above its box, or on it in a crowded band, and as far to the left as those before
    it allow. One that finds no room along its box is left out."""
    taken: list[Bbox] = []
    frame = axes.get_window_extent()
    for result, box in boxes:
        caption = axes.annotate(
            printable(result.emission.artefact or f"{result.label} {result.confidence:.0%}"),
            (0, 0),
            xycoords="axes fraction",
            fontsize=8,
            va="bottom",
            parse_math=False,
            in_layout=False,
            bbox={"facecolor": box.get_edgecolor(), "linewidth": 0, "pad": 1},
        )
        (width, height), extent = caption.get_window_extent().size, box.get_window_extent()
        left, y = min(max(extent.x0, frame.x0) + 2, frame.x1 - width - 2), extent.y1 + 2
        if is_crowded:
            y = (extent.y0 + extent.y1 - height) / 2
        y = min(y, frame.y1 - height - 2)
        for x in np.arange(left, max(extent.x1 - width, left + 1), width / 4):
            place = Bbox.from_bounds(x, y, width, height).padded(2)
            if not place.count_overlaps(taken):
                caption.xyann = ((x - frame.x0) / frame.width, (y - frame.y0) / frame.height)
                taken.append(place)
                break
        else:
            caption.remove()
