"""The noise floor, through roll-off, receive filters, gain steps and a band that is nearly full."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bandwatch.arrays import Array, Floats
from bandwatch.detection.iq.gaussianity import MIN_SHARE, Shares, signal_shares
from bandwatch.dsp.baseband import basebands
from bandwatch.dsp.spectra import column_sums, noise_quantile, order_statistic, row_sums, runs
from bandwatch.dsp.stft import LONG_FRAMES_PER_BLOCK, Box, Stft

DYNAMIC_RANGE = 1e-7  # under the strongest bin lie only rounding and the window's leakage
STEADY_SHARE, USUAL_SHARE = 0.2, 0.7  # quantiles over time: nearly always there, and often there
LASTING_LEVEL = 2.2  # over the floor; the steady spectrum of noise stays under 1.9
_POOLED_ROWS = 2  # at least; their mean bridges the spaces of on-off keying
_SMOOTHING_SHARE, _MIN_SMOOTHING = 1 / 128, 5  # of the band, and columns: no floor is steeper
MIN_PLATEAU = 1 / 24  # of the band; narrower humps are never floor
_PLATEAU_WIDTHS = (1 / 2, 1 / 4, 1 / 10, MIN_PLATEAU)
_STEP = 1.6  # a plateau or a gain step that is lower than this needs no test
ON_TOP = 2.5  # over a plateau, what stands higher is notched out of its test
_MASKING = 3.0  # the power of what is on top, over that of the rest
_BROAD = 0.25  # of the band: a receive filter passes more
_SQUASHING = 0.02  # the share of samples on the rails from which the noise is squashed
_TEST_SAMPLES = 2**15  # in which a cyclic prefix shows at 0 dB
_STOP_BAND = 0.1  # of the usual floor: what lies lower is behind a filter, and shows no gain
_ROW_SHARE = 0.3  # the quantile of a row that is still noise when most of the band is busy
_GUARD_BANDS = 0.03  # of the band: a packet leaves at least this much, and a gain step nothing
_STEP_ROWS, _STEP_CELLS = 5, 128  # over which a step is smoothed, in time and then in all
_MAX_SHARE = 0.9  # where no noise shows at all, the SNR is given as 10 dB


@dataclass(frozen=True)
class Floor:
    """Spectra are (bins,) of the long spectrogram."""

    noise: Floats
    plateau: Floats  # the noise, with the wideband signals on it
    steady: Floats
    usual: Floats
    mean: Floats
    gain: Floats  # (rows,) by which the noise is higher for a while
    wideband: list[Box]  # signals that last through the block and would pass for the floor
    raised: list[Box]  # narrower stretches of noise that were taken into the floor
    stepped: list[Box]  # where `gain` is above 1

    def under(self, box: Box) -> Floats:
        """What a signal stands on: a narrow one may stand on a wideband one."""
        is_on_top = any(
            wide.low <= box.low and box.high <= wide.high and 3 * box.width < wide.width
            for wide in self.wideband
        )
        return self.plateau if is_on_top else self.noise


def estimate_floor(stft: Stft, clipped: Array) -> Floor:
    """`clipped` (rows,) is the share of each long row's samples that lie on the rails."""
    power, is_clipped = stft.long.power, clipped > _SQUASHING
    steady, usual = quantiles_over_time(power, is_clipped)
    mean = column_sums(power) / len(power)
    least = np.float32(DYNAMIC_RANGE * max(usual.max(), mean.max()) + 1e-30)
    smoothing = max(int(_SMOOTHING_SHARE * stft.bins), _MIN_SMOOTHING)
    smooth = ndimage.uniform_filter1d(steady, smoothing, mode="wrap").clip(0) + least
    mean = ndimage.uniform_filter1d(mean, 3, mode="wrap").clip(0) + least
    plateaus = _Plateaus(stft, smooth, mean, clipped)
    for share in _PLATEAU_WIDTHS:
        plateaus.search(int(share * stft.bins))
    plateaus.keep_bare_noise()
    noise, plateau = plateaus.noise, np.maximum(plateaus.signals, plateaus.noise)
    gain, stepped = _gain_steps(stft, np.maximum(plateau, smooth), clipped)
    boxes = plateaus.wideband, plateaus.raised, stepped
    return Floor(noise, plateau, steady, usual, mean, gain, *boxes)


class _Plateaus:
    """Raises the floor to each plateau of the steady spectrum that tests as noise."""

    def __init__(self, stft: Stft, steady: Floats, mean: Floats, clipped: Array) -> None:
        self._stft, self._steady, self._mean, self._clipped = stft, steady, mean, clipped
        self._tested_in = _unclipped(stft, clipped > _SQUASHING)
        self.noise = np.full(stft.bins, _lower_envelope(steady, stft.bins).min())
        self.signals = np.zeros_like(self.noise)  # the level of those that are not noise
        self.wideband: list[Box] = []
        self.raised: list[Box] = []
        self._bare: list[tuple[Box, Floats]] = []  # raised, with nothing on top; and the old floor

    def search(self, width: int) -> None:
        """For those of `width` columns or more. The wider ones must have been sought before."""
        envelope, bins = _lower_envelope(self._steady, width), self._stft.bins
        is_clear = self._mean < ON_TOP * _lower_envelope(self._mean, width)
        is_free, is_high = self.signals == 0, envelope > _STEP * self.noise
        humps = [span for span in runs(is_high & is_free) if span[1] - span[0] >= width]
        if width >= bins // 2 and not humps:  # a flat band may be one signal too
            humps = [(0, bins)]
        self.noise = np.where(is_free & ~is_high, np.maximum(self.noise, envelope), self.noise)
        for low, high in humps:
            if is_clear[low:high].mean() >= 0.5:  # else narrower signals crowd it
                self._judge(Box(0, self._stft.sample_count, low, high), envelope, is_clear)

    def _judge(self, box: Box, envelope: Floats, is_clear: Array) -> None:
        band, mean, bins = slice(box.low, box.high), self._mean, self._stft.bins
        tested = self._tested_in._replace(low=box.low, high=box.high)
        shares = _signal_shares(self._stft, tested, is_clear, mean, self._clipped)
        share, level, is_broad = max(shares), np.median(envelope[band]), box.width > _BROAD * bins
        # The splatter of a far stronger signal, or its clipping, gives the noise its pattern.
        is_masked = (
            box.width > bins // 2 and mean[~is_clear].sum() > _MASKING * mean[is_clear].sum()
        )
        if share >= MIN_SHARE and not is_masked:
            # What lies beside it may be a filter's stop band, and no measure of its noise.
            is_alone = level < _STEP * np.median(self.noise[band])
            if is_alone or share < 0.5 or (is_broad and share == shares.pulsed):
                self.noise[band] = envelope[band] * (1 - min(share, _MAX_SHARE))
            self.signals[band] = envelope[band]
            self.wideband.append(box)
            return
        if not is_broad:
            self.raised.append(box)
            around = self.noise[~self._is_raised()].max(initial=0)
            if is_clear[band].all() and level > ON_TOP * around:
                self._bare.append((box, self.noise[band].copy()))
        self.noise[band] = envelope[band]

    def keep_bare_noise(self) -> None:
        """A little noise by itself is an emission. Much of it is the floor of other receivers."""
        for box, below in reversed(self._bare) if self._is_raised().mean() < _BROAD else ():
            band = slice(box.low, box.high)
            self.signals[band], self.noise[band] = np.maximum(self.signals, self.noise)[band], below
            self.raised.remove(box)
            self.wideband.append(box)

    def _is_raised(self) -> Array:
        is_raised = np.zeros(self._stft.bins, bool)
        for box in self.raised:
            is_raised[box.low : box.high] = True
        return is_raised


def _unclipped(stft: Stft, is_clipped: Array) -> Box:
    """The longest stretch in which no clipping makes the noise pulse, if it is long enough."""
    first, last = max(runs(~is_clipped), key=np.ptp, default=(0, 0))
    is_enough = last - first > STEADY_SHARE * len(is_clipped)
    return (
        stft.long.box(slice(first, last), slice(0, stft.bins), stft.whole)
        if is_enough
        else stft.whole
    )


def quantiles_over_time(power: Floats, is_clipped: Array | None = None) -> tuple[Floats, Floats]:
    """The steady and the usual spectrum of (rows, bins), scaled so that noise reads its mean."""
    pool = max(len(power) // LONG_FRAMES_PER_BLOCK, _POOLED_ROWS)
    count = len(power) // pool
    rows = column_sums(power[: count * pool].reshape(count, pool, -1))
    totals = row_sums(rows)
    is_heard = totals >= DYNAMIC_RANGE * totals.max()  # some recorders store pauses as zeros
    if is_heard.mean() < 0.5:
        is_heard[:] = True
    if is_clipped is not None:
        is_clean = is_heard & ~is_clipped[: count * pool].reshape(count, pool).any(axis=1)
        is_heard = is_clean if is_clean.mean() > STEADY_SHARE else is_heard
    ordered = np.sort(np.ascontiguousarray(rows[is_heard].T))
    ranks = [int(share * ordered.shape[1]) for share in (STEADY_SHARE, USUAL_SHARE)]
    medians = [(rank + 0.7) / (ordered.shape[1] + 0.4) for rank in ranks]  # Benard's, of a rank
    scales = [pool * noise_quantile(pool, share) for share in medians]
    steady, usual = (ordered[:, ranks] / np.array(scales, np.float32)).T.copy()
    return steady, usual


def _lower_envelope(spectrum: Floats, width: int) -> Floats:
    """A morphological opening, which cuts off the humps that are narrower than `width`."""
    opened = ndimage.grey_opening(spectrum, width, mode="wrap")
    # It touches the ripple's troughs; the bins near it say how far under their mean those lie.
    ratio = spectrum / opened
    return np.asarray(opened * order_statistic(ratio[ratio < _STEP], 0.5))


def _signal_shares(
    stft: Stft, box: Box, is_clear: Array, spectrum: Floats, clipped: Array
) -> Shares:
    """Of the clear columns, in the quietest stretch: it must be there when nothing else is."""
    hop, band = stft.long.hop, slice(box.low, box.high)
    is_clear = ndimage.minimum_filter1d(is_clear, 3)[band]
    first, last = -(-box.start // hop) + 1, box.stop // hop - 1  # clear of its ends
    if last <= first:
        return Shares()
    rows = min(-(-2 * _TEST_SAMPLES // box.width), last - first)
    levels = stft.long.power[first:last, band] @ is_clear.astype(np.float32)
    start = (first + int(np.convolve(levels, np.ones(rows), "valid").argmin())) * hop
    span = start, start + rows * hop
    notches = [(0, *span, box.low + low, box.low + high) for low, high in runs(~is_clear)]
    found = basebands(stft, np.array([(*span, *box[2:])]), np.array(notches, int).reshape(-1, 5))
    passed = np.where(is_clear, spectrum[band], 0).astype(np.float64)
    filled = passed.sum() ** 2 / (passed @ passed + 1e-300) * found.steps[0] / stft.bins
    return signal_shares(found[0], min(filled, 1), clipped[start // hop :][:rows].mean())


def _gain_steps(stft: Stft, background: Floats, clipped: Array) -> tuple[Floats, list[Box]]:
    """Where the whole band rises, and is still noise."""
    power, hop = stft.long.power, stft.long.hop
    passed = np.flatnonzero(background > _STOP_BAND * order_statistic(background, USUAL_SHARE))
    some = passed[:: max(len(passed) // (2 * _STEP_CELLS), 1)]
    rise = order_statistic(power[:, some] / background[some], _ROW_SHARE) / -math.log(
        1 - _ROW_SHARE
    )
    gain, stepped = np.ones(len(power), np.float32), []
    for start, stop in runs(ndimage.median_filter(rise, _STEP_ROWS, mode="nearest") > _STEP):
        level = max(float(np.median(rise[start:stop])), 1)
        smoothing = max(_STEP_CELLS // (stop - start), 3)
        spectrum = ndimage.uniform_filter1d(power[start:stop].mean(axis=0), smoothing, mode="wrap")
        ratio = spectrum / background / level
        box = Box(start * hop, min(stop * hop, stft.sample_count), 0, stft.bins)
        is_whole = order_statistic(ratio[some], _GUARD_BANDS) > 1 / ON_TOP
        is_clear = ratio < ON_TOP
        # Noise that comes and goes with nothing to cause it is a burst, and no change of gain.
        is_burst = 0 < start < stop < len(power) and is_clear[some].all()
        if is_burst or not is_whole:
            continue
        if max(_signal_shares(stft, box, is_clear, spectrum, clipped)) < MIN_SHARE:
            gain[max(start - 1, 0) : stop + 1] = level
            stepped.append(box)
    return gain, stepped
