"""Signs that bytes are being read as something that they are not.

Each is something that no receiver produces, so that clipping, coarse steps, DC and any scale of
floats all pass. Arrays are (n, 2): I and Q.
"""

import numpy as np

from bandwatch.arrays import Array
from bandwatch.recordings.encodings import Encoding

_SEGMENT_SAMPLES = 256
_HALVES = "I and Q are the halves of one wider number"
_REAL_ONLY = "they are real, with no separate I and Q"


def find_symptom(probe: bytes, encoding: Encoding) -> str | None:
    """What is wrong with `probe` read as `encoding`, in words, if anything is."""
    values = encoding.components(probe)
    if encoding.kind == "f":
        if _are_wild(values):
            return "their sizes are absurd"
        if _are_float_halves(values):
            return _HALVES
        return _REAL_ONLY if values[:, 1].any() and _are_real(values) else None
    if _are_floats(probe, 4) or _are_floats(probe, 8):
        return "they are floating-point numbers"
    bits = 8 * values.itemsize
    signed = values.astype(np.int64) - (encoding.kind == "u") * (1 << (bits - 1))
    # Synthetic BPSK, AM or OOK at 0 Hz has a Q of zero, which if unsigned lies between two steps.
    if not signed[:, 1].any() or (encoding.kind == "u" and (signed[:, 1] == -1).all()):
        return None
    if _are_real(signed):
        return _REAL_ONLY
    if _are_small_halves(signed, bits) or _are_large_halves(signed, bits) or _are_tied(signed):
        return _HALVES
    if bits > 8 and _are_two_numbers(signed, bits):
        return "each value is two narrower numbers"
    scaled = ((signed + 0.5) / (1 << (bits - 1))).astype(np.float32)
    if _wrap_around(scaled) or _flicker(signed, bits) or _are_clipped_at_zero(signed, scaled):
        return f"they are {'signed' if encoding.kind == 'u' else 'unsigned'}"
    if _are_random(signed, bits):
        return "they are evenly random"
    return None


def _are_wild(floats: Array) -> bool:
    """Other bytes, read as floats, have random exponents. A few NaNs are another matter."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(floats).max(axis=1)
    nan_patterns = np.unique(floats[np.isnan(floats)].view(f"u{floats.itemsize}"))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if len(sizes) < 2:
        return len(nan_patterns) > 8
    if np.mean(sizes > 1e16) > 0.01 or np.mean(sizes < 1e-18) > 0.9:
        return True
    # Resampling leaves rounding errors where there were zeros; they are no jumps.
    jumps_octaves = np.abs(np.diff(np.log2(sizes[sizes > 1e-6 * sizes.max()])))
    return len(jumps_octaves) > 64 and bool(np.mean(jumps_octaves > 4) > 0.4)


def _are_float_halves(floats: Array) -> bool:
    """The high half of a double reads as a number near 1, and its low half as anything at all."""
    with np.errstate(invalid="ignore"):
        low, high = np.abs(floats[(floats != 0).all(axis=1)]).T
        is_near_one, is_alike = (high > 0.1) & (high < 30), (low > 1e-5) & (low < 1e5)
    return len(high) > 64 and bool(is_near_one.mean() > 0.99 and is_alike.mean() < 0.8)


def _are_floats(probe: bytes, width: int) -> bool:
    """Integers, read as floats, do not keep to a sane range, unless they stay near half scale."""
    floats = np.frombuffer(probe, f"<f{width}")
    with np.errstate(invalid="ignore"):
        sizes = np.abs(floats[floats != 0])
        if len(sizes) < 64 or np.mean((sizes > 1e-12) & (sizes < 1e13)) < 0.99:
            return False
    # Then their neighbours vary as much as they do, which a mantissa and an exponent do not.
    words = floats[floats != 0].view("<i2").reshape(-1, width // 2)[:, -2:]
    lower, upper = np.abs(words.astype(np.float32)).T
    if np.array_equal(lower, upper):  # as in noiseless QPSK, where neither varies
        return False
    return not upper.std() / 1.25 < lower.std() < upper.std() * 1.25


def _are_real(values: Array) -> bool:
    i, q = values.T
    is_degenerate = (i == i[0]).all() or (q == q[0]).all() or (i == q).all()
    return bool(is_degenerate) and len(np.unique(values)) > 8


def _are_small_halves(signed: Array, bits: int) -> bool:
    """In a small number, the high half only repeats the sign of the low half."""
    low, high = signed.T
    is_small = ((high == 0) | (high == -1)) & (np.abs(low) < 1 << (bits - 2))
    low, high = low[is_small], high[is_small]
    if len(low) < len(signed) / 20 or len(np.unique(low)) < 6:
        return False
    agrees = (low < 0) == (high < 0)
    return all(agrees[side].sum() > 0.8 * side.sum() > 0 for side in (low < -1, low > 0))


def _are_large_halves(signed: Array, bits: int) -> bool:
    """In a large number, the low half is white noise, and spreads far wider than the high half."""
    low, high = signed.T
    low_spread = _circular_spread(low, bits)
    if low_spread < 0.2 or low_spread < 2 * _circular_spread(high, bits):
        return False
    return bool(abs(np.corrcoef(low[1:], low[:-1])[0, 1]) < 0.4)


def _are_tied(signed: Array) -> bool:
    """In a number that was scaled up from a narrower one, the high half decides the low half."""
    low, high = signed.T
    levels, first, level_of = np.unique(high, return_index=True, return_inverse=True)
    if len(levels) <= 16 or (low != low[first][level_of]).any():
        return False
    # So it may in a noiseless tone, but there each level also decides the next.
    return len(np.unique(level_of[1:] * len(levels) + level_of[:-1])) > 4 * len(levels)


def _circular_spread(values: Array, bits: int) -> float:
    """From 0 for a constant to 1 for uniform values, whatever their DC or signedness."""
    angles = values.astype(np.float32) * np.float32(2 * np.pi / 2**bits)
    return 1 - float(np.hypot(np.cos(angles).mean(dtype=float), np.sin(angles).mean(dtype=float)))


def _are_two_numbers(signed: Array, bits: int) -> bool:
    """The low half of a busy number is uniform, or follows from the high half: never its like."""
    half = bits // 2
    column = signed[:, 0]
    column = column[(column > column.min()) & (column < column.max())]  # without clipping
    high, low = column >> half, column & ((1 << half) - 1)
    busy_low = low[1:][np.abs(np.diff(high)) > 1]
    if len(busy_low) < 256 or _is_uniform(busy_low, half, tolerance=0.15):
        return False
    distinct = np.unique(column)  # a noiseless signal comes back to a few of them again and again
    if len(distinct) <= 2 * len(np.unique(high)) or _is_uniform(distinct, half, tolerance=0.15):
        return False
    # Histograms are sorted, and spreads circular, so that DC makes no difference.
    low_counts, high_counts = (
        np.sort(np.bincount(part & ((1 << half) - 1), minlength=1 << half)) for part in (low, high)
    )
    low_spread, high_spread = _circular_spread(low, half), _circular_spread(high, half)
    is_same_shape = np.abs(low_counts - high_counts).sum() < 0.5 * len(column)
    return bool(is_same_shape) and high_spread / 2 < low_spread < high_spread * 2


def _wrap_around(scaled: Array) -> bool:
    """With the wrong signedness, crossing zero is a leap from rail to rail.

    So values crowd both rails without piling up on them, as clipped ones would, and the other
    signedness gives a far more predictable signal. Segments vote, since bursts come and go.
    """
    lowest, highest = scaled.min(), scaled.max()
    if lowest > -0.97 or highest < 0.97:
        return False
    segments = _segments(scaled)
    pinned = ((segments == lowest) | (segments == highest)).mean(axis=1)
    outer, outer_and_next = ((np.abs(segments) > level).mean(axis=1) for level in (0.96, 0.88))
    is_level_to_the_rail = (outer > 2 * pinned) & (outer > outer_and_next / 5)
    is_faint_noise = (outer > 0.98) & (outer > pinned + 0.01)
    gain = _log_innovation(segments) - _log_innovation(segments - np.sign(segments))
    votes_for = ((is_level_to_the_rail | is_faint_noise) & (gain > 0.4)).sum()
    votes_against = (gain < -0.4).sum()
    return bool(votes_for >= max(2, (outer > 0).sum() / 50) and votes_for > votes_against / 10)


def _flicker(signed: Array, bits: int) -> bool:
    """Noise of less than one step, with the wrong signedness, is white and at the very rails."""
    segments = _segments(signed)
    is_pinned = ((segments == -(1 << (bits - 1))) | (segments == (1 << (bits - 1)) - 1)).all(axis=1)
    if is_pinned.sum() <= len(segments) / 4:
        return False
    signs = np.sign(segments[is_pinned]).astype(np.float32).view(np.complex64)
    signs -= signs.mean(axis=1, keepdims=True)
    power = (np.abs(signs) ** 2).mean(axis=1)
    coherent = np.abs((signs[:, 1:] * signs[:, :-1].conj()).mean(axis=1))
    return bool(np.mean(coherent < 0.3 * power) > 0.5)


def _segments(values: Array) -> Array:
    """(segments, I and Q of each sample in turn)"""
    count = len(values) // _SEGMENT_SAMPLES
    return values[: count * _SEGMENT_SAMPLES].reshape(count, 2 * _SEGMENT_SAMPLES)


def _log_innovation(segments: Array) -> Array:
    """The log of the power that no linear predictor could foresee (Kolmogorov and Szegő)."""
    window = np.hanning(_SEGMENT_SAMPLES)
    spectra = np.fft.fft(np.ascontiguousarray(segments).view(np.complex64) * window)
    innovation: Array = np.log(np.abs(spectra) ** 2 + 1e-20).mean(axis=1)
    return innovation


def _are_clipped_at_zero(signed: Array, scaled: Array) -> bool:
    """With the wrong signedness, the rails are 0 and -1, where one of I and Q always sits."""
    strong = signed[np.abs(scaled).max(axis=1) > 0.25]
    if len(strong) < 256 or np.abs(scaled).max() < 0.97:
        return False
    return all((np.mean(strong == rail, axis=0) > 0.08).all() for rail in (0, -1))


def _are_random(signed: Array, bits: int) -> bool:
    """Compressed data is uniform. So is the low half of a wider number, where that is unclipped."""
    i, q = signed.T
    unclipped_i = i[(q > q.min()) & (q < q.max())]
    parts = [i, q, unclipped_i] if len(unclipped_i) > len(i) / 4 else [i, q]
    return any(_is_uniform(part, bits, tolerance=0.04) for part in parts)


def _is_uniform(values: Array, bits: int, tolerance: float) -> bool:
    shares = np.bincount(values >> (bits - 4) & 15, minlength=16) / len(values)
    return bool(np.abs(shares - 1 / 16).sum() < tolerance + 4 / np.sqrt(len(values)))
