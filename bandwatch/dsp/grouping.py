"""Decide which pieces are one transmitter, and which are only a receiver's ghosts of another."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.channel import pass_band, synthesise
from bandwatch.dsp.pieces import THRESHOLD
from bandwatch.dsp.spectra import power_of, row_sums
from bandwatch.dsp.spectrogram import Box, Spectrogram
from bandwatch.dsp.stft_kernel import FRAMES_PER_ROW

MAX_PIECES = 96
_PEER = 0.2  # a clipped signal's strongest harmonic has 0.11 of its power
_SIDEBAND = 0.003
_IMAGE, _SKIRT = 0.004, 0.02
_FAINT_LEVEL = 9.0
_NARROW_BINS, _FEW_BINS, _BRIEF_ROWS, _LONG_ROWS = 48, 512, 20, 16
_TONE_LEVELS = 8.0  # the most by which the tones of one signal differ in height
_SHIFTS = (0.13, 0.29, 0.41, 0.57, 0.71, 0.88)  # of an envelope's length


@dataclass(frozen=True)
class Piece:
    view: Spectrogram
    box: Box
    levels: Floats  # its own cells, over the floor
    course: Floats  # (rows,): its columns' power above the floor, through the whole block
    _envelopes: dict[tuple[int, int, int], Array] = field(default_factory=dict)

    @cached_property
    def energy(self) -> float:
        return float(self.course[self.box.rows].sum())

    @cached_property
    def peak(self) -> float:
        return float(self.course[self.box.rows].max())

    @cached_property
    def size(self) -> int:
        """The samples a frame that its band needs, as a power of two."""
        return 1 << (len(pass_band(self.view, self.box)[1]) - 1).bit_length()

    @cached_property
    def height(self) -> float:
        return float(self.levels.max())

    @property
    def is_faint(self) -> bool:
        return self.height < _FAINT_LEVEL

    @property
    def is_substantial(self) -> bool:
        """More than a few faint specks that happen to lie in line."""
        lit = self.levels > THRESHOLD
        return not self.is_faint or bool(lit.sum() > 30 and lit.any(axis=1).mean() > 0.5)

    def envelope(self, first: int, count: int, size: int) -> Array:
        """Its standardised power through `count` frames, at `size` (at most its own) a frame."""
        if (first, count, size) not in self._envelopes:
            if size == self.size:
                low, gains = pass_band(self.view, self.box)
                frames = slice(first, first + count)
                power = power_of(synthesise(self.view, frames, low, gains, size))
            else:
                fine, ratio = self.envelope(first, count, self.size), self.size // size
                centred = np.concatenate([fine[: ratio // 2], fine[: -ratio // 2]])
                power = row_sums(centred.reshape(-1, ratio))
            self._envelopes[first, count, size] = _standardised(power)
        return self._envelopes[first, count, size]


def group_pieces(view: Spectrogram, floor: Floats, levels: Floats, boxes: list[Box]) -> list[Box]:
    """One box for each transmitter, the strongest first."""
    pieces = [
        Piece(
            view,
            box,
            levels[box.rows, box.columns],
            row_sums(view.power[:, box.columns]) - floor[box.columns].sum(),
        )
        for box in boxes
    ]
    groups: list[tuple[Box, list[Piece]]] = []
    ghosts = set()
    for piece in sorted(pieces, key=lambda piece: -piece.energy)[:MAX_PIECES]:
        for index, (whole, members) in enumerate(groups):
            if whole.shared_rows(piece.box) < -1:
                continue
            if piece.box.share_within(whole) > 0.6 or _is_harmonic(piece, whole, members[0]):
                break
            if _is_partner(piece, whole, members):
                joined = whole | piece.box
                groups[index] = (joined, [*members, piece])
                # What moves as one on both sides of a stronger signal is a product of that signal.
                if any(stronger.share_within(joined) > 0.5 for stronger, _ in groups[:index]):
                    ghosts.add(index)
                break
        else:
            if not any(_is_ghost(piece, whole, members) for whole, members in groups):
                groups.append((piece.box, [piece]))
    return [
        whole
        for index, (whole, members) in enumerate(groups)
        if members[0].is_substantial and index not in ghosts
    ]


def _standardised(values: Array) -> Array:
    """Less their mean, at unit length: the dot product of two such is their correlation."""
    centred = values.astype(np.float64)  # the squares of faint powers are too small for float32
    centred -= row_sums(centred) / len(centred)
    centred *= 1 / math.sqrt(centred.dot(centred) + 1e-300)
    return centred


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
    is_cheap = widest <= _NARROW_BINS or a.view.bins <= _FEW_BINS
    if not is_cheap and stop - start >= _LONG_ROWS and a.box.shared_columns(b.box) < -narrowest:
        # Even fast keying leaves a trace from row to row, which costs far less to look for.
        slow, other_slow = (_standardised(piece.course[start:stop]) for piece in (a, b))
        if abs(slow @ other_slow) < 0.3:
            return 0
    count = min((stop - start) * FRAMES_PER_ROW, 128 if is_cheap else 24)
    first = stop * FRAMES_PER_ROW - count
    one, other = (piece.envelope(first, count, min(a.size, b.size)) for piece in (a, b))
    correlation = float(one @ other)
    if abs(correlation) < min(max(0.2, 4 / math.sqrt(count * narrowest / 2)), 0.9):
        return 0
    if correlation < -0.35 and np.count_nonzero(np.diff(one > 0)) > 100:
        return correlation  # too many turns for chance, though a pattern repeats under shifts
    # Slow envelopes agree by chance more often; shifting one against the other shows how often.
    twice = np.concatenate([other, other])
    shifted = (twice[len(other) - int(shift * len(other)) :][: len(other)] for shift in _SHIFTS)
    by_chance = math.hypot(*map(one.dot, shifted)) / math.sqrt(len(_SHIFTS))
    return correlation if abs(correlation) > min(3.5 * by_chance, 0.75) else 0


def _is_harmonic(piece: Piece, whole: Box, lead: Piece) -> bool:
    """Clipping I and Q repeats a signal at -3 and 5 times its frequency."""
    view, box = piece.view, piece.box
    is_during = whole.shared_rows(box) >= 0.8 * box.length - 2
    if not (view.is_clipped and is_during and piece.peak < _PEER * lead.peak):
        return False
    here, there = (view.frequency((b.low + b.high - 1) / 2) for b in (box, whole))
    return any(
        abs((here - order * there + 0.5) % 1 - 0.5) * view.bins < abs(order) * whole.width / 2
        for order in (-3, 5)
    )


def _is_partner(piece: Piece, whole: Box, members: list[Piece]) -> bool:
    """Another tone of the same FSK signal, or a sideband or lobe of the same signal."""
    lead = members[0]
    strength = piece.peak / lead.peak
    gap = -whole.shared_columns(piece.box)
    adjacent = gap <= max(2, min(whole.width, piece.box.width) // 2)
    if strength < (_SIDEBAND if adjacent else _PEER / 5):
        return False
    if not adjacent and piece.is_faint and lead.height > _TONE_LEVELS * piece.height:
        return False
    inside = whole.shared_rows(piece.box) >= 0.8 * min(piece.box.length, whole.length)
    if not inside:
        return gap <= 0 and strength > _PEER
    is_in_step = _keyed_together(whole, piece.box, len(piece.course)) and (
        adjacent or strength > 2 * _PEER
    )
    if is_in_step and (adjacent or piece.box.length < _BRIEF_ROWS):  # too brief to show turns
        return True
    # Clipping squashes whatever else is on, which would pass for taking turns with it.
    if whole.shared_rows(piece.box) < 0.8 * piece.box.length - 2 and strength < 2 * _PEER:
        return False
    # The tones of FSK are keyed alike, so they are about as wide as each other.
    alike = [
        member
        for member in members[:3]
        if adjacent or is_in_step or 1 / 2.5 < piece.box.width / member.box.width < 2.5
    ]
    takes_turns = False
    for member in alike:
        if (correlation := _envelope_correlation(piece, member)) > 0:
            return adjacent or strength > 2 * _PEER
        takes_turns |= correlation < 0
    return takes_turns


def _is_ghost(piece: Piece, whole: Box, members: list[Piece]) -> bool:
    """An IQ image, a harmonic from clipping, or splatter, of a stronger signal."""
    view, box, lead = piece.view, piece.box, members[0]
    strength = piece.peak / lead.peak
    if strength > 2 * _PEER or whole.shared_rows(box) < 0.8 * box.length - 2:
        return False
    # Too faint to show an envelope of its own: no more than a blip while the other is on.
    if piece.energy < 1e-3 * lead.energy and box.length <= 8:
        return True
    if piece.is_faint and strength < 4 * _SKIRT:
        return True
    if not any(_follows(piece, member) for member in members):
        return False
    mirror = (-(box.low + box.high - 1) / 2 - 2 * view.first_bin) % view.bins
    if strength < _IMAGE and whole.low - 1 <= mirror <= whole.high:
        return True
    touches = -whole.shared_columns(box) <= 1 + 3 * piece.is_faint
    if touches and strength < (_PEER / 2 if box.width < 0.7 * whole.width else _SKIRT):
        return True
    has_same_ends = abs(box.start - whole.start) <= 1 and abs(box.stop - whole.stop) <= 1
    rows = len(piece.course)
    if _keyed_together(whole, box, rows) or (has_same_ends and box.length < rows - 5):
        return True
    may_be_in_step = strength < _PEER and (piece.is_faint or abs(box.length - whole.length) <= 4)
    if may_be_in_step and _standardised(piece.course) @ _standardised(lead.course) > 0.9:
        return True
    return any(_envelope_correlation(piece, member) for member in members[:2])


def _follows(piece: Piece, lead: Piece) -> bool:
    """False if `piece` is silent for a while in which `lead` is as loud as ever."""
    during = slice(max(piece.box.start - 1, 0), piece.box.stop + 1)
    loudness = lead.course[piece.box.rows].sum() / piece.box.length
    otherwise = lead.course > 0.6 * loudness
    otherwise[during] = False
    others = piece.course[otherwise]
    return len(others) < 4 or others.sum() / len(others) > 0.1 * piece.energy / piece.box.length
