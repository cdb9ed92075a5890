"""Give broad signals back the width that they hide by lifting the floor under themselves."""

from dataclasses import replace

import numpy as np

from bandwatch.arrays import Floats
from bandwatch.dsp.pieces import SKIRT_DEPTH
from bandwatch.dsp.sliding import sliding_means
from bandwatch.dsp.spectrogram import Box, Spectrogram

_SPECK = 0.005  # of the energy of a signal, on whose slopes it lies


def widened(view: Spectrogram, floor: Floats, boxes: list[Box]) -> dict[Box, float]:
    """Each box at its full width, with the noise in one of its cells. Some then prove to be one."""
    noises: dict[Box, float] = {}
    for box in boxes:
        noise = float(floor[box.columns].sum()) / box.width
        if box.width > view.bins / 7:
            box, noise = _down_its_slopes(view, box, noise)
        around = (stronger for stronger in noises if box.share_within(stronger) > 0.6)
        if any(view.energy(box) < _SPECK * view.energy(stronger) for stronger in around):
            continue
        if half := next((other for other in noises if _fill_the_band(view, box, other)), None):
            box, noise = box | half, min(noise, noises.pop(half))
        noises[box] = noise
    return noises


def _fill_the_band(view: Spectrogram, a: Box, b: Box) -> bool:
    """Side by side and at once, as the halves of a cell do around its unused middle."""
    are_wide = min(a.width, b.width) > 0.28 * view.bins and (a | b).width > 0.7 * view.bins
    is_during = a.shared_rows(b) >= 0.3 * min(a.length, b.length)
    return are_wide and is_during and -a.shared_columns(b) <= view.bins / 32


def _down_its_slopes(view: Spectrogram, box: Box, noise: float) -> tuple[Box, float]:
    """Widen a hump to where it stops falling."""
    step = view.bins // 32
    padded = np.pad(view.power[box.rows].mean(axis=0), (step // 2, step // 2 - 1), "symmetric")
    spectrum = sliding_means(padded, step)
    least = spectrum[box.columns].max() / SKIRT_DEPTH

    def foot(column: int, step: int) -> int:
        while (
            0 <= column + step < view.bins
            and spectrum[column] > least
            and spectrum[column + step] < 0.8 * spectrum[column]
        ):
            column += step
        return column

    low, high = foot(box.low, -step), foot(box.high - 1, step)
    return replace(box, low=low, high=high + 1), min(noise, float(spectrum[[low, high]].mean()))
