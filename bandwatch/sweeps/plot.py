"""Draw a waterfall under its spectrum, with each lasting emission marked and named."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from bandwatch.output.text import printable
from bandwatch.results import UNKNOWN, Result
from bandwatch.sweeps.waterfall import Waterfall

_MOST_MARKED = 1500
_CAPTIONS_ACROSS = 100
_MIN_RANGE_DB = 15
_TIME_UNITS_S = {"h": 3600, "min": 60, "s": 1}


def draw_waterfall(path: Path, title: str, waterfall: Waterfall, lasting: list[Result]) -> None:
    figure = Figure(figsize=(14, 8), dpi=120, layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 3))
    above.set_title(printable(title), loc="left", parse_math=False)
    times, frequencies = waterfall.times_s, waterfall.frequencies_hz
    unit = next((name for name, s in _TIME_UNITS_S.items() if times.end >= 3 * s), "s")
    unit_s = _TIME_UNITS_S[unit]
    levels_db = np.ma.masked_invalid(waterfall.levels_db)
    low_db, high_db = np.percentile(levels_db.compressed() if levels_db.count() else 0, [2, 99.9])
    image = below.imshow(
        levels_db,
        "magma",
        aspect="auto",
        extent=(frequencies.start / 1e6, frequencies.end / 1e6, times.end / unit_s, 0),
        vmin=low_db,
        vmax=max(high_db, low_db + _MIN_RANGE_DB),
    )
    figure.colorbar(image, label="Highest level (dB)", pad=0.01)
    below.set(xlabel="Frequency (MHz)", ylabel=f"Time ({unit})")
    below.ticklabel_format(axis="x", useOffset=False)
    centres_mhz = (frequencies.edges()[:-1] + frequencies.step / 2) / 1e6
    above.plot(centres_mhz, levels_db.mean(axis=0), color="black", linewidth=0.6)
    above.set_ylabel("Mean level (dB)")
    bottom_db, top_db = above.get_ylim()
    above.set_ylim(bottom_db, top_db + 0.3 * (top_db - bottom_db))  # room for the captions

    labels = sorted({result.label for result in lasting} - {UNKNOWN})
    colours = {
        label: colormaps["tab10"]((0, 1, 2, 3, 4, 9, 8, 6)[i % 8]) for i, label in enumerate(labels)
    }
    colours[UNKNOWN] = (0.75, 0.75, 0.75, 1)
    by_weight = sorted(lasting, key=lambda r: (r.label == UNKNOWN, -r.emission.power_dbfs))
    captioned_mhz: list[float] = []
    for result in by_weight[:_MOST_MARKED]:
        _mark(above, below, result, colours[result.label], unit_s, captioned_mhz)
    if lasting:
        legend = figure.legend(
            [Patch(color=colour) for colour in colours.values()],
            [
                f" {printable(label)} ({sum(r.label == label for r in lasting):,})"
                for label in colours
            ],
            loc="outside lower center",
            ncols=min(len(colours), 8),
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _mark(
    above: Axes,
    below: Axes,
    result: Result,
    colour: tuple[float, float, float, float],
    unit_s: float,
    captioned_mhz: list[float],
) -> None:
    emission = result.emission
    center_mhz, width_mhz = (emission.center_hz or 0) / 1e6, emission.bandwidth_hz / 1e6
    low_mhz, is_named = center_mhz - width_mhz / 2, result.label != UNKNOWN
    shade = Rectangle((low_mhz, 0), width_mhz, 1, color=colour, alpha=0.4, linewidth=is_named * 0.8)
    shade.set(transform=above.get_xaxis_transform(), in_layout=False, zorder=0.5 + is_named / 4)
    above.add_artist(shade)
    if not is_named:
        return
    room_mhz = np.ptp(below.get_xlim()) / _CAPTIONS_ACROSS
    if width_mhz > room_mhz / 3:  # a narrower box would hide what it marks
        corner, height = (low_mhz, emission.start_s / unit_s), emission.duration_s / unit_s
        box = Rectangle(corner, width_mhz, height, fill=False, edgecolor=colour, linewidth=0.6)
        below.add_artist(box).set_in_layout(False)
    if all(abs(center_mhz - other) > room_mhz for other in captioned_mhz):
        captioned_mhz.append(center_mhz)
        above.text(
            center_mhz,
            0.98,
            printable(result.label) + " (out of band)" * result.out_of_band,
            transform=above.get_xaxis_transform(),
            rotation=90,
            ha="center",
            va="top",
            fontsize=8,
            parse_math=False,
            in_layout=False,
        )
