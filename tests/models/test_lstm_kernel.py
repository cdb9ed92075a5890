import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bandwatch
from bandwatch.models.graph import OnnxGraph
from bandwatch.models.lstm_graph import fuse
from bandwatch.models.lstm_kernel import FLOAT32, INT16, PRECISIONS, Layer, LstmStack
from tests.models.graphs import lstm_graph, noise

# Prints how often the kernel came from the cache, having checked it against ONNX Runtime.
CHECK = """
import sys
from bandwatch.models import lstm_kernel
from tests.models.test_lstm_kernel import assert_matches_onnx_runtime, lstm_graph, noise
for precision in lstm_kernel.PRECISIONS[: int(sys.argv[1])]:
    assert_matches_onnx_runtime(lstm_graph(), noise(31, 2, 64), precision)
print(lstm_kernel.LANES, sum(lstm_kernel._run.stats.cache_hits.values()))
"""


each_precision = pytest.mark.parametrize("precision", PRECISIONS, ids=lambda p: p.number.__name__)
needs_int16 = pytest.mark.skipif(INT16 not in PRECISIONS, reason="int16 is for x86 alone")


def assert_matches_onnx_runtime(graph, features, precision):
    expected, found = OnnxGraph("plain", graph)(features), fuse(graph, precision)(features)
    tolerance = 1e-5 if precision is FLOAT32 else 2e-3
    np.testing.assert_allclose(found[1], expected[1], atol=tolerance)
    np.testing.assert_allclose(found[0], expected[0], atol=5 * tolerance)


def check_in_new_process(folder=None, precisions=1, **environment):
    root = Path(__file__).parents[2]
    inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    done = subprocess.run(
        [sys.executable, "-c", CHECK, str(precisions)],
        cwd=folder or root,
        env=inherited | {"PYTHONPATH": str(root)} | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return tuple(map(int, done.stdout.split()))


@each_precision
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("steps", [128, 1024, 2000])
def test_the_dae_matches_onnx_runtime(channels, steps, precision):
    assert_matches_onnx_runtime(lstm_graph(channels), noise(7, channels, steps), precision)


@each_precision
@given(
    channels=st.integers(1, 20),
    units=st.sampled_from([16, 32, 48, 64]),
    layers=st.integers(1, 3),
    count=st.integers(1, 55),
    steps=st.integers(1, 9),
)
def test_any_size_matches_onnx_runtime(precision, channels, units, layers, count, steps):
    assert_matches_onnx_runtime(
        lstm_graph(channels, units, layers), noise(count, channels, steps), precision
    )


@each_precision
def test_a_frame_gets_the_same_bits_whatever_shares_its_batch(precision):
    run, features = fuse(lstm_graph(), precision), noise(53, 2, 128)
    alone = np.concatenate([run(frame[None])[1] for frame in features])
    np.testing.assert_array_equal(run(features)[1], alone)
    features[::2] = np.nan
    np.testing.assert_array_equal(run(features[::-1])[1][1::2], alone[::-1][1::2])


@each_precision
def test_gates_are_right_from_tiny_sums_to_huge_ones(precision):
    sums = np.geomspace(1e-6, 1e30, 2000)
    sums = np.float32([*sums, *-sums, *np.linspace(-20, 20, 4001)])
    stack = LstmStack([Layer(np.ones((64, 1)), np.zeros((64, 16)), np.zeros(64))], precision)
    sigmoid = 0.5 + np.tanh(np.float64(sums) / 2) / 2
    expected = sigmoid * np.tanh(sigmoid * np.tanh(np.float64(sums)))
    found = stack.last_state(sums[:, None, None])[:, 0]
    np.testing.assert_allclose(found, expected, rtol=0, atol=4e-7 if precision is FLOAT32 else 6e-5)


@needs_int16
@pytest.mark.parametrize("size", [1e-20, 1, -1, 1e20])
@pytest.mark.parametrize("spread", [1, 64])
def test_no_sum_of_int16_overflows(size, spread):
    """States that all reach 1 meet weights of one sign, in one column or in all of them."""
    weights = np.zeros((256, 64))
    weights[:, :spread] = size
    saturated = Layer(np.zeros((256, 1)), np.zeros((256, 64)), np.full(256, 30.0))
    layers = [saturated, Layer(weights, weights, np.full(256, 0.5))]
    rounded, exact = (LstmStack(layers, p).last_state(noise(1, 1, 20)) for p in (INT16, FLOAT32))
    np.testing.assert_allclose(rounded, exact, atol=2e-4)


def test_features_of_another_width_are_refused():
    with pytest.raises(ValueError, match=r"expected \(n, 2, steps\)"):
        fuse(lstm_graph(), FLOAT32)(noise(1, 3, 128))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="narrows an x86 processor")
@pytest.mark.slow
def test_it_is_right_without_avx_or_fused_multiply_add(tmp_path):
    narrowed = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert check_in_new_process(precisions=2, **narrowed) == (4, 0)


@pytest.fixture
def unwritable_package(tmp_path):
    """A copy of the package where no cache folder can be made, even by root."""
    package = tmp_path / "bandwatch"
    ignored = shutil.ignore_patterns("__pycache__", "shipped")
    shutil.copytree(Path(bandwatch.__file__).parent, package, ignore=ignored)
    (package / "models" / "__pycache__").touch()
    return tmp_path


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache by XDG_CACHE_HOME")
def test_a_read_only_install_compiles_once_into_the_users_cache(unwritable_package):
    cache = str(unwritable_package / "cache")
    hits = [check_in_new_process(unwritable_package, XDG_CACHE_HOME=cache)[1] for _ in range(2)]
    assert hits == [0, 1]


@pytest.mark.slow
def test_it_runs_where_nothing_can_be_written(unwritable_package):
    assert check_in_new_process(unwritable_package, XDG_CACHE_HOME=os.devnull)[1] == 0


@needs_int16
def test_a_long_memory_fades_at_its_true_rate_in_int16():
    """An error of 1e-5 in the forget gate would be 2 % of the cell after 2,000 steps."""
    biases = np.zeros((4, 16))
    biases[2] = np.linspace(5, 14, 16)
    weights = np.repeat([0.0, 0, 0, 1], 16)[:, None]
    stack = LstmStack([Layer(weights, np.zeros((64, 16)), biases.ravel())], INT16)
    impulse = np.eye(1, 2000, dtype=np.float32)[None]
    cell = np.tanh(1) / 2 * (1 + np.exp(-biases[2])) ** -1999
    np.testing.assert_allclose(stack.last_state(impulse)[0], np.tanh(cell) / 2, atol=2e-4)
