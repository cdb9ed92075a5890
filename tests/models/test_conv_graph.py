import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.models.conv_graph import fuse
from bandwatch.models.conv_kernel import Convolution, WinogradConvolution, rounded
from bandwatch.models.graph import OnnxGraph
from tests.models.graphs import graph, noise
from tests.models.test_lstm_kernel import needs_int16

pytestmark = needs_int16

BLOCK = """
    block (float[n, 128, 6] features) => (float[n, 128] means) {
        one = Constant <value = int64[1] {0}> ()
        columns = Transpose <perm = [1, 2, 0]> (features)
        image = Unsqueeze (columns, one)
        wide = Conv <kernel_shape = [3, 1], pads = [1, 0, 1, 0]> (image, weights, bias)
        positive = Relu (wide)
        both = Add (positive, image)
        pooled = ReduceMean <axes = [0, 2], keepdims = 0> (both)
        means = Transpose (pooled)
    }
"""
PADS = "pads = [1, 0, 1, 0]"
DIFFERENT = {
    "dilated": [(PADS, "pads = [2, 0, 2, 0], dilations = [2, 1]")],
    "padded on one side": [(PADS, "pads = [2, 0, 0, 0]")],
    "padded by rule": [(PADS, 'auto_pad = "SAME_UPPER"')],
    "no bias": [("weights, bias", "weights")],
    "a value that leaves early": [
        ("pooled =", "odd = Sub (both, wide) pooled ="),
        ("(both)", "(odd)"),
    ],
    "a batch of images": [
        ("{0}", "{3}"),
        ("[1, 2, 0]", "[0, 1, 2]"),
        ("[0, 2]", "[2, 3]"),
        ("Transpose (pooled)", "Identity (pooled)"),
    ],
}


def block(edits=()):
    text = BLOCK
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return graph(text, weights=noise(128, 128, 3, 1) / 20, bias=noise(128))


def by_definition(image, weights, bias, stride, padding):
    padded = np.pad(np.float64(image), ((padding, padding), (0, 0), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2], axis=0)[::stride]
    return np.einsum("pnit,oit->pno", windows, weights) + bias


@given(
    length=st.integers(7, 12),
    count=st.integers(1, 13),
    taps=st.integers(1, 7),
    stride=st.integers(1, 3),
    is_padded=st.booleans(),
)
def test_a_convolution_of_any_size_is_right(length, count, taps, stride, is_padded):
    layer = noise(64, 10, taps) / np.sqrt(10 * taps), noise(64), stride, is_padded * (taps // 2)
    image = noise(length, count, 10)
    np.testing.assert_allclose(
        Convolution(*layer)(rounded(image)), by_definition(image, *layer), atol=1e-3
    )


@pytest.mark.parametrize("length", [1, 2, 4, 5, 8, 11])
def test_winograds_convolution_is_right(length):
    layer, image = (noise(64, 10, 3) / np.sqrt(30), noise(64)), noise(length, 3, 10)
    expected = by_definition(image, *layer, 1, 1)
    np.testing.assert_allclose(WinogradConvolution(*layer)(image), expected, atol=2e-3)


@pytest.mark.parametrize("size", [0, 1e-15, 1e15])
@pytest.mark.parametrize(("taps", "spread"), [(1, 1), (4, 1), (4, 512), (9, 512)])
def test_no_sum_overflows(size, taps, spread):
    """The worst case: inputs in proportion to their weights."""
    image, weights = np.zeros((taps, 1, 512), np.float32), np.zeros((64, 512, taps), np.float32)
    image[..., :spread], weights[:, :spread] = size, -1
    found = Convolution(weights, np.zeros(64, np.float32), 1, 0)(rounded(image))
    np.testing.assert_allclose(found, -size * taps * spread, rtol=2e-3)


def test_a_residual_block_matches_onnx_runtime_whatever_shares_its_batch():
    run, features = fuse(block()), noise(7, 128, 6)
    np.testing.assert_allclose(run(features), OnnxGraph("plain", block())(features), atol=1e-3)
    alone = run(features[3:4])[0][0]
    features[::2] *= 1000
    np.testing.assert_allclose(run(features)[0][3], alone, atol=1e-6)


@pytest.mark.parametrize("case", DIFFERENT)
def test_any_other_computation_stays_on_onnx_runtime(case):
    other = block(DIFFERENT[case])
    assert OnnxGraph("plain", other)(noise(2, 128, 6))[0].shape == (2, 128)
    assert fuse(other) is None
