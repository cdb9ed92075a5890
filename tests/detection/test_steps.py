"""Each step of the IQ detector by itself."""

import numpy as np
import pytest
from scipy import stats

from bandwatch.detection.iq.association import ARTEFACT, IMAGE, SAME, associate
from bandwatch.detection.iq.cfar import cfar
from bandwatch.detection.iq.components import find_components
from bandwatch.detection.iq.floor import estimate_floor
from bandwatch.detection.iq.gaussianity import MIN_SHARE, signal_shares
from bandwatch.detection.iq.pairs import ORDERS, pair_table
from bandwatch.detection.iq.receiver import clipped_shares, dc_offset
from bandwatch.dsp.spectra import noise_quantile
from tests.dsp.signals import COUNT, RATE_HZ, bits, clipped, flat_band, fsk, gate, noise, ofdm, tone
from tests.dsp.test_stft import column_of, view_of

FREQUENCIES = np.fft.fftfreq(COUNT)


def shaped(samples, gains):
    return np.fft.ifft(np.fft.fft(samples) * gains)


def floor_of(samples):
    view = view_of(samples)
    return view, estimate_floor(view, np.zeros(len(view.frames)))


def table_of(samples):
    view, floor = floor_of(samples)

    def measure(boxes):
        return pair_table(view, floor, boxes, np.zeros(len(view.frames)), RATE_HZ)

    return view, find_components(view, floor), measure


@pytest.mark.parametrize("cells", [4, 30, 500])
@pytest.mark.parametrize("share", [0.2, 0.99, 1 - 1e-8])
def test_the_quantiles_of_noise_are_the_gamma_distributions(cells, share):
    assert noise_quantile(cells, share) == pytest.approx(
        stats.gamma.ppf(share, cells) / cells, 0.07
    )


def test_cfar_passes_no_noise_and_finds_what_only_a_large_window_shows():
    windows, ones = [(1, 1), (2, 2), (4, 16)], np.ones(1024, np.float32)
    for seed in range(20):
        power = view_of(noise(seed)).long.power
        assert not cfar(power, ones, ones[: len(power)], windows).any()
    power[40:60, 200:400] *= 2.5
    mask = cfar(power, ones, ones[: len(power)], windows)
    assert mask[20:30, 100:200].mean() > 0.95 and mask.sum() < 1.7 * 10 * 100


def test_a_strong_signal_does_not_light_the_large_windows_around_it():
    power = np.ones((64, 512), np.float32)
    power[30:32, 250:252] = 1e6
    assert cfar(power, power[0], power[:, 0], [(1, 1), (8, 64)]).sum() == 1


@pytest.mark.parametrize(
    "gains",
    [
        np.ones(COUNT),
        np.interp(np.abs(FREQUENCIES), [0.3, 0.5], [1, 0.1]),
        np.where(np.abs(FREQUENCIES - 0.1) < 0.15, 1, 0.01),
    ],
    ids=["flat", "roll-off", "a filter that keeps 30 %"],
)
def test_the_floor_follows_the_noise_under_a_signal(gains):
    view, floor = floor_of(shaped(noise() + 3 * fsk(0.1, 0.004, 100), gains))
    at = [column_of(view, frequency) for frequency in (0, 0.1, 0.2)]
    assert 10 * np.log10(floor.noise[at]) == pytest.approx(0, abs=1.2)
    assert not floor.wideband


def test_the_floor_survives_a_band_that_is_80_percent_full():
    centres = np.arange(-0.39, 0.4, 0.02)
    air = sum(fsk(centre, 0.004, 100, seed=seed) for seed, centre in enumerate(centres))
    _, floor = floor_of(2 * air + noise())
    assert np.median(10 * np.log10(floor.noise)) == pytest.approx(0, abs=2)


def test_a_step_in_gain_goes_into_the_floor_and_a_packet_does_not():
    _, stepped = floor_of(noise() * np.where(gate(40_000, COUNT), 3, 1))
    assert stepped.gain[[10, -10]] == pytest.approx([1, 9], rel=0.3)
    _, packet = floor_of(noise() + 3 * ofdm() * gate(40_000, COUNT))
    assert packet.gain.max() == 1


@pytest.mark.parametrize(
    "signal",
    [1.5 * bits(300), fsk(0, 0.2, 3), ofdm(), 2 * bits(1) - 1],
    ids=["pulses", "FSK", "OFDM", "BPSK"],
)
def test_signals_at_0_db_are_told_from_noise(signal):
    assert max(signal_shares(noise().astype(np.complex64), 1)) < MIN_SHARE
    assert max(signal_shares((signal + noise()).astype(np.complex64), 1)) > 2 * MIN_SHARE


def test_components_part_neighbours_in_frequency_and_bursts_in_time():
    air = sum(3 * fsk(0.1 + 0.02 * place, 0.004, 100, seed=place) for place in range(3))
    air += flat_band(-0.2, 0.1, 20) * (gate(5000, 15_000) | gate(40_000, 50_000))
    view, boxes, _ = table_of(air + noise())
    expected = [(10_000, -0.2), (45_000, -0.2), (30_000, 0.1), (30_000, 0.12), (30_000, 0.14)]
    start, stop, low, high = boxes.T
    holds = np.array(
        [
            (start < time) & (time < stop) & (low - 5 < column) & (column < high + 5)
            for time, column in ((time, column_of(view, at)) for time, at in expected)
        ]
    )
    assert holds.any(axis=1).all() and holds.sum(axis=0).max() == 1


def coherence_at(samples, frequency):
    """Of the strongest component at `frequency` with any stronger one, by order."""
    _, boxes, measure = table_of(samples)
    pairs = measure(boxes)
    child = np.flatnonzero(np.abs(pairs.centre - frequency) < 0.01)[0]
    return dict(zip(ORDERS, pairs.coherence[pairs.child == child].max(axis=0), strict=True))


def test_an_image_is_coherent_with_its_source_and_a_twin_at_its_frequency_is_not():
    source = 30 * fsk(0.1, 0.002, 100)
    assert coherence_at(source + 0.05j * source.conj() + noise(), -0.1)[-1] > 0.9
    assert coherence_at(source + 1.5 * fsk(-0.1, 0.002, 100, seed=5) + noise(), -0.1)[-1] < 0.1


@pytest.mark.parametrize("order", [-3, 5])
def test_a_clipping_product_is_coherent_with_a_power_of_its_source(order):
    samples = clipped(300 * fsk(0.0713, 0.001, 200, smoothing=0.2) + noise(), 60)
    assert coherence_at(samples, order * 0.0713)[order] > 0.5


def test_a_fragment_joins_one_neighbour_and_never_chains_two():
    air = 10 * tone(0.1) + 0.6 * tone(0.13) + 8 * tone(0.16)
    _, boxes, measure = table_of(air + noise())

    def scorer(pairs):
        logits = np.full((len(pairs.child), 2), -9.0)
        logits[pairs.child == 2, SAME] = 9
        return logits

    pairs, reasons = associate(boxes, measure, scorer)
    assert len(boxes) == 3 and len(pairs.boxes) == 2 and reasons == [None, None]


def test_an_artefact_is_kept_and_named_by_its_coherence():
    source = 30 * fsk(0.1, 0.002, 100)
    _, boxes, measure = table_of(source + 0.05 * source.conj() + noise())
    logits = np.where(np.arange(2) == ARTEFACT, 9.0, -9.0)
    pairs, reasons = associate(boxes, measure, lambda pairs: np.tile(logits, (len(pairs.child), 1)))
    assert reasons[0] is None and reasons[np.flatnonzero(pairs.centre < 0)[0]] == IMAGE


def test_clipping_is_judged_against_the_rails_and_not_the_blocks_own_peak():
    square = clipped(5 * tone(0.01) * gate(0, COUNT // 2), 1).astype(np.complex64)
    shares = clipped_shares(square, 512)
    assert shares[5:60].mean() == pytest.approx(0.87, abs=0.03) and not shares[70:].any()
    assert not clipped_shares(square / 2, 512).any()
    assert not clipped_shares(square * 500, 512).any()


def test_the_dc_offset_ignores_a_burst_at_0_hz():
    samples = 3 - 2j + noise() + 20 * gate(10_000, 30_000)
    assert dc_offset(samples.astype(np.complex64)) == pytest.approx(3 - 2j, abs=0.15)


@pytest.mark.parametrize(
    "signal",
    [
        np.exp(0.4j * flat_band(0.05, 0.08, 14).real),
        tone(0.4 / COUNT) * (1 - 0.85 * gate(9000, 15_000)),
    ],
    ids=["narrow FM", "a time signal, almost tuned"],
)
def test_the_carrier_of_a_signal_that_is_tuned_to_0_hz_is_no_offset(signal):
    assert dc_offset((20 * signal + noise()).astype(np.complex64)) == 0
