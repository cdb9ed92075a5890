import numpy as np
import pytest
from scipy import ndimage

from bandwatch.dsp.sliding import sliding_extremes, sliding_means, wrapped


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 28, 57, 64])
def test_windows_around_a_circle_agree_with_scipy(width):
    values = np.random.default_rng(width).random(64, np.float32)
    circle = wrapped(values, width - 1)
    means = ndimage.uniform_filter1d(values, width, mode="wrap")
    assert sliding_means(circle, width) == pytest.approx(means, abs=1e-6)
    maxima = ndimage.maximum_filter1d(values, width, mode="wrap")
    assert np.array_equal(sliding_extremes(np.maximum, circle, width), maxima)
