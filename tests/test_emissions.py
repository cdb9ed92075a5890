import numpy as np
import pytest

from bandwatch.blocks import FrameBlock, Stream
from bandwatch.emissions import frame_emissions


@pytest.mark.parametrize("level", [1e-30, 0.5, 3e38])
def test_a_frame_has_its_power_at_any_level(level):
    data = np.full(256, level, np.float32).tobytes()
    (emission,) = frame_emissions(FrameBlock(Stream("a", "s", "cf32", 1e6), 0, data, 128))
    assert emission.power_dbfs == pytest.approx(10 * np.log10(2 * level**2))
