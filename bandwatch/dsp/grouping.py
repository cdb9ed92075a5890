"""Decide which pieces are one transmitter, and which are only a receiver's ghosts of another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.channel import pass_band, synthesise
from bandwatch.dsp.spectra import power_of
from bandwatch.dsp.spectrogram import FRAMES_PER_ROW, Box, Spectrogram

MAX_PIECES = 96
_PEER = 0.2  # a clipped signal's strongest harmonic has 0.11 of its power
_SIDEBAND = 0.003
_IMAGE = 0.02
_FAINT_LEVEL = 9.0
_ENVELOPE_SAMPLES = 4096


@dataclass(frozen=True)
class Piece:
    view: Spectrogram
    box: Box
    is_faint: bool
    course: Floats  # (rows,): its columns' power above the floor, through the whole block

    @cached_property
    def energy(self) -> float:
        return float(self.course[self.box.rows].sum())

    @cached_property
    def peak(self) -> float:
        return float(self.course[self.box.rows].max())

    def envelope(self, frames: slice, size: int) -> Array:
        low, gains = pass_band(self.view, self.box)
        return power_of(synthesise(self.view, frames, low, gains, max(size, 2)))


def group_pieces(view: Spectrogram, floor: Floats, levels: Floats, boxes: list[Box]) -> list[Box]:
    """One box for each transmitter, the strongest first."""
    pieces = [
        Piece(
            view,
            box,
            bool(levels[box.rows, box.columns].max() < _FAINT_LEVEL),
            view.power[:, box.columns].sum(axis=1) - floor[box.columns].sum(),
        )
        for box in boxes
    ]
    groups: list[tuple[Box, list[Piece]]] = []
    for piece in sorted(pieces, key=lambda piece: -piece.energy)[:MAX_PIECES]:
        for index, (whole, members) in enumerate(groups):
            if whole.shared_rows(piece.box) < -1:
                continue
            if _lies_within(piece.box, whole):
                break
            if _is_partner(piece, whole, members):
                groups[index] = (whole | piece.box, [*members, piece])
                break
        else:
            if not any(_is_ghost(piece, whole, members) for whole, members in groups):
                groups.append((piece.box, [piece]))
    wholes: list[Box] = []
    for whole, _ in groups:
        if not any(_lies_within(whole, stronger) for stronger in wholes):
            wholes.append(whole)
    return wholes


def _lies_within(inner: Box, outer: Box) -> bool:
    return (
        inner.shared_rows(outer) >= 0.7 * inner.length
        and inner.shared_columns(outer) >= 0.7 * inner.width
    )


def _correlation(a: Array, b: Array) -> float:
    a, b = a - a.mean(), b - b.mean()
    a, b = a / (np.abs(a).max() + 1e-37), b / (np.abs(b).max() + 1e-37)
    return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-30))


def _keyed_together(a: Box, b: Box, rows: int) -> bool:
    """Both start and stop at once, and not merely because the block does."""
    together = abs(a.start - b.start) <= 2 and abs(a.stop - b.stop) <= 2
    return together and (max(a.start, b.start) > 2 and min(a.stop, b.stop) < rows - 2)


def _envelope_correlation(a: Piece, b: Piece) -> float:
    """How their powers move together while both are on; 0 if chance could explain it."""
    start, stop = max(a.box.start, b.box.start), min(a.box.stop, b.box.stop)
    if stop - start >= 5:  # their ends say nothing new
        start, stop = start + 1, stop - 1
    if stop <= start:
        return 0
    narrowest, widest = sorted((a.box.width, b.box.width))
    size = 1 << (len(pass_band(a.view, Box(0, 0, 0, widest))[1]) - 1).bit_length()
    count = min((stop - start) * FRAMES_PER_ROW, max(2 * _ENVELOPE_SAMPLES // size, 16))
    frames = slice(stop * FRAMES_PER_ROW - count, stop * FRAMES_PER_ROW)
    first, second = a.envelope(frames, size), b.envelope(frames, size)
    correlation = _correlation(first, second)
    # Slow envelopes agree by chance more often; shifting one against the other shows how often.
    shifts = (np.array([0.13, 0.29, 0.41, 0.57, 0.71, 0.88]) * len(first)).astype(int)
    by_chance = np.sqrt(np.mean([_correlation(first, np.roll(second, s)) ** 2 for s in shifts]))
    least = max(0.2, min(3.5 * by_chance, 0.75), 4 / np.sqrt(count * narrowest / 2))
    return correlation if abs(correlation) > min(least, 0.9) else 0


def _is_partner(piece: Piece, whole: Box, members: list[Piece]) -> bool:
    """Another tone of the same FSK signal, or a sideband or lobe of the same signal."""
    lead = members[0]
    strength = piece.peak / lead.peak
    gap = -whole.shared_columns(piece.box)
    adjacent = gap <= max(2, min(whole.width, piece.box.width) // 2)
    if strength < (_SIDEBAND if adjacent else _PEER / 5):
        return False
    inside = whole.shared_rows(piece.box) >= 0.8 * min(piece.box.length, whole.length)
    if not inside:
        return gap <= 0 and strength > _PEER
    if _keyed_together(whole, piece.box, len(piece.course)) and (adjacent or strength > 2 * _PEER):
        return True
    # Clipping squashes whatever else is on, which would pass for taking turns with it.
    if whole.shared_rows(piece.box) < 0.8 * piece.box.length - 2 and strength < 2 * _PEER:
        return False
    correlations = [_envelope_correlation(piece, member) for member in members[:3]]
    if max(correlations) > 0:
        return adjacent or strength > 2 * _PEER
    return min(correlations) < 0


def _is_ghost(piece: Piece, whole: Box, members: list[Piece]) -> bool:
    """An IQ image, a harmonic from clipping, or splatter, of a stronger signal."""
    view, box, lead = piece.view, piece.box, members[0]
    strength = piece.peak / lead.peak
    if strength > 2 * _PEER or whole.shared_rows(box) < 0.8 * box.length - 2:
        return False
    # Too faint to show an envelope of its own: no more than a blip while the other is on.
    if piece.energy < 1e-3 * lead.energy and box.length <= 8:
        return True
    if piece.is_faint and strength < 2 * _IMAGE:
        return True
    if not any(_follows(piece, member) for member in members):
        return False
    mirror = (-(box.low + box.high - 1) / 2 - 2 * view.first_bin) % view.bins
    if strength < _IMAGE and whole.low - 1 <= mirror <= whole.high:
        return True
    if strength < _IMAGE and -whole.shared_columns(box) <= 1:
        return True
    if _keyed_together(whole, box, len(piece.course)):
        return True
    in_step = _correlation(piece.course, lead.course) > 0.9
    if in_step and strength < _PEER and (piece.is_faint or abs(box.length - whole.length) <= 4):
        return True
    return any(_envelope_correlation(piece, member) for member in members[:2])


def _follows(piece: Piece, lead: Piece) -> bool:
    """False if `piece` is silent for a while in which `lead` is as loud as ever."""
    during = slice(max(piece.box.start - 1, 0), piece.box.stop + 1)
    loudness = lead.course[piece.box.rows].mean()
    otherwise = lead.course > 0.6 * loudness
    otherwise[during] = False
    return bool(
        otherwise.sum() < 4
        or piece.course[otherwise].mean() > 0.1 * piece.course[piece.box.rows].mean()
    )
