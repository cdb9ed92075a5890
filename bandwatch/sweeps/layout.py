"""The three forms in which a model takes a band. A model's frame length says which is its own."""

import numpy as np

from bandwatch.arrays import Floats

LEVEL, RIPPLE, FLICKER, SEAM, BLIND = range(ROW_COUNT := 5)
CELL_COUNT = 64  # one form: the row of levels, with the measures left to the emission head
MEASURE_COUNT = 10
FULL_LENGTH = ROW_COUNT * CELL_COUNT + MEASURE_COUNT  # another: every row, then the measures
PAPER_LENGTH = 2000  # this, or any other length: `own_bins`
DB_PER_UNIT = 10.0


def arrange(cells: Floats, measures: Floats, frame_length: int) -> tuple[Floats, Floats | None]:
    """From cells (n, ROW_COUNT, CELL_COUNT) to frames (n, frame_length) and the head's measures."""
    if frame_length == FULL_LENGTH:
        return np.concatenate([cells.reshape(len(cells), -1), measures], axis=1), None
    return cells[:, LEVEL], measures


def own_bins(level_db: Floats, frame_length: int) -> Floats:
    """The paper's frame: a band's own bins above their lowest, padded with zeros.

    A band with more bins than fit is averaged down.
    """
    starts = np.arange(0, level_db.size, -(-level_db.size // frame_length))
    bins_db = np.add.reduceat(level_db, starts) / np.diff(starts, append=level_db.size)
    frame = np.zeros(frame_length, np.float32)
    frame[: bins_db.size] = (bins_db - bins_db.min()) / DB_PER_UNIT
    return frame
