import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.blocks import MAX_BLOCK_SAMPLES, BlockError, IqBlock, Stream, cut_blocks

STREAM = Stream("a", "b", "cu8", 48e3)


@given(st.integers(0, 140_000), st.integers(1000, 90_000))
def test_cores_tile_the_stream_however_it_is_chunked(byte_count, chunk):
    data = np.random.default_rng(0).bytes(byte_count)
    blocks = list(cut_blocks(STREAM, (data[i : i + chunk] for i in range(0, byte_count, chunk))))
    assert blocks == list(cut_blocks(STREAM, [data]))
    assert sum(block.core_samples for block in blocks) == byte_count // 2
    position = 0
    for block in blocks:
        assert block.first_sample == position
        assert block.data == data[2 * (position - block.lead_samples) :][: len(block.data)]
        position += block.core_samples


@pytest.mark.parametrize(
    ("form", "data", "core", "cause"),
    [
        ("cu8", b"", 1, "not whole"),
        ("cs16", bytes(6), 1, "not whole"),
        ("cu8", bytes(8), 5, "do not fit"),
        ("cu8", bytes(2 * MAX_BLOCK_SAMPLES + 2), 1, "at most"),
        ("cf32", np.float32([0, np.nan]).tobytes(), 1, "NaN"),
    ],
    ids=["empty", "ragged", "core", "oversized", "nan"],
)
def test_a_malformed_block_names_its_fault(form, data, core, cause):
    with pytest.raises(BlockError, match=cause):
        IqBlock(Stream("a", "b", form, 1e6), 0, data, 0, core)


@pytest.mark.parametrize("rate_hz", [0, -1, float("nan"), float("inf")])
def test_an_impossible_rate_is_refused(rate_hz):
    with pytest.raises(BlockError, match="sample rate"):
        Stream("a", "b", "cu8", rate_hz)
