import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from bandwatch.models.bundle import HEAD_GRAPH, LESSONS, TRANSFORM_GRAPH, BundleError, write_bundle
from bandwatch.models.lessons import Lessons, joined
from bandwatch.models.model import Model, ModelInputError
from bandwatch.models.runtimes import RUNTIMES
from tests.models.graphs import LABELS, bundle, graph, lstm_graph, noise, noise_frames

MEAN = """
    mean (float[n, 2, 128] features) => (float[n, 4] logits, float[n, 2] embedding) {
        embedding = ReduceMean <axes = [2], keepdims = 0> (features)
        logits = MatMul (embedding, dense)
    }
"""
HEAD = """
    head (float[n, 18, 2] embeddings, float[n, 3] measures)
    => (float[n, 4] logits, float[n] novelty) {
        pooled = ReduceMean <axes = [1], keepdims = 0> (embeddings)
        logits = MatMul (pooled, dense)
        novelty = ReduceMax <axes = [1], keepdims = 0> (measures)
    }
"""
DENSE = noise(2, 4)


def mean_bundle(text=MEAN, dense=DENSE, head=None, **manifest):
    others = {HEAD_GRAPH: graph(head, dense=DENSE)} if head else {}
    return bundle(graph(text, dense=dense), **{"transform": "iq", "others": others} | manifest)


@pytest.fixture(scope="module", params=RUNTIMES)
def model(request):
    return Model(bundle(lstm_graph()), request.param)


def test_predict_is_the_softmax_of_the_network_on_frames_of_unit_power():
    frames = noise_frames(500)
    means = (frames / np.sqrt(np.mean(np.abs(frames) ** 2, axis=1, keepdims=True))).mean(axis=1)
    odds = np.exp(np.column_stack([means.real, means.imag]) @ DENSE)
    found = Model(mean_bundle()).predict(1000 * frames)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, odds / odds.sum(axis=1, keepdims=True), atol=1e-6)


def test_no_answer_depends_on_its_batch(model):
    frames = noise_frames(401)
    together = model.predict(frames)
    for row in (0, 191, 192, 400):
        np.testing.assert_allclose(model.predict(frames[row, None])[0], together[row], atol=1e-6)
    by_halves = model.probabilities(model.transform(frames)[:, None], None)
    np.testing.assert_allclose(by_halves, together, atol=1e-6)


@pytest.mark.parametrize(
    "spell",
    [np.complex128, np.ndarray.tolist, np.asfortranarray, lambda frames: frames.astype(">c8")],
)
def test_any_array_of_complex_values_will_do(model, spell):
    frames = noise_frames(3)
    np.testing.assert_array_equal(model.predict(spell(frames)), model.predict(frames))


def test_no_frames_give_no_rows(model):
    assert model.predict(noise_frames(0)).shape == (0, 4)
    features = model.transform(noise_frames(0))
    assert features.shape == (0, 2, 128)
    assert model.probabilities(features[:, None], None).shape == (0, 4)


def test_silence_gets_probabilities(model):
    assert model.predict(np.zeros((1, 128), np.complex64)).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (noise_frames(2, 100), r"shape \(n, 128\), not complex64 of shape \(2, 100\)"),
        (noise_frames(1)[0], r"not complex64 of shape \(128,\)"),
        (noise(2, 2, 128), r"takes complex frames .* not float32 of shape \(2, 2, 128\)"),
        (noise(2, 128), "takes complex frames .* not float32"),
        (None, "not object"),
        ([[1j] * 128, [1j]], "differ in length"),
        (np.vstack([noise_frames(400), np.full(128, complex(0, np.nan))]), "NaN"),
        (np.full((1, 128), 1e200j), "too large"),
    ],
)
def test_bad_frames_are_refused_by_cause(model, frames, message):
    with pytest.raises(ModelInputError, match=message):
        model.predict(frames)


def test_a_psd_model_takes_real_spectra():
    model = Model(bundle(lstm_graph(channels=1), "psd"))
    assert model.predict(np.ones((3, 128), int)).shape == (3, 4)
    with pytest.raises(ModelInputError, match="takes real frames"):
        model.predict(noise_frames(3))


def peak_bytes(model, frames):
    tracemalloc.start()
    try:
        model.predict(frames)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_large_features_are_never_all_in_memory():
    text = MEAN.replace("2, 128]", "2, 256, 256]").replace("[2]", "[2, 3]")
    model, frames = Model(mean_bundle(text, transform="stft", length=1024)), noise_frames(256, 1024)
    assert peak_bytes(model, frames) < 20e6  # all the features would be 134 MB


def test_few_frames_at_a_time_are_compared_with_exemplars():
    plain, count = mean_bundle(), 2000
    width = joined(Model(plain).study(noise(1, 1, 2, 128), None)[1]).shape[1]
    scaling = np.zeros(width, "f4"), np.ones(width, "f4")
    exemplars = noise(count, width + 1), np.ones(count, "f4"), np.zeros(count, int)
    lessons = Lessons(*scaling, *exemplars, 4.0, 0, np.zeros((0, 2), np.uint64))
    model = Model(mean_bundle(others={LESSONS: lessons.to_bytes()}))
    assert peak_bytes(model, noise_frames(4096)) < 10e6  # all the distances would be 33 MB


def test_a_learned_transform_runs_before_the_network():
    negate = graph("negate (float[n, 2, 128] x) => (float[n, 2, 128] y) { y = Neg (x) }")
    model, frames = Model(mean_bundle(others={TRANSFORM_GRAPH: negate})), noise_frames(3)
    np.testing.assert_allclose(model.predict(frames), Model(mean_bundle()).predict(-frames))


def test_a_head_made_for_other_measures_says_so():
    model, features = Model(mean_bundle(head=HEAD)), noise(20, 18, 2, 128)
    assert model.probabilities(features, noise(20, 3)).shape == (20, 4)
    with pytest.raises(BundleError, match=r"takes 3 measures .* makes 5"):
        model.probabilities(features, noise(20, 5))


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        (bundle(b""), "frame.onnx does not load"),
        (bundle(lstm_graph()[:5000]), "frame.onnx does not load"),
        (mean_bundle(MEAN.replace("MatMul", "Invented")), "frame.onnx does not load"),
        (mean_bundle(length=64), r"frame.onnx does not run on \(2, 2, 64\)"),
        (mean_bundle(length=2, transform="stft"), "too short for stft"),
        (bundle(lstm_graph(channels=1)), "frame.onnx does not run"),
        (mean_bundle(labels=LABELS[:3]), r"logits of shape \(2, 4\), not \(2, 3\)"),
        (mean_bundle(MEAN.replace("[n,", "[2,")), "fixed batch size"),
        (mean_bundle(MEAN.replace(", float[n, 2] embedding", "")), "logits and embedding"),
        (mean_bundle(dense=DENSE * np.nan), "not finite"),
        (mean_bundle(head=HEAD.replace("18", "12")), "head.onnx does not run"),
        (mean_bundle(head=HEAD.replace("[n, 3]", "[n, m]")), "fixed number of measures"),
    ],
)
def test_graphs_that_do_not_fit_are_refused_in_one_line(damaged, message, capfd):
    with pytest.raises(BundleError, match=message) as raised:
        Model(damaged)
    assert "\n" not in str(raised.value)
    assert capfd.readouterr() == ("", "")


def test_a_model_without_lstms_loads_neither_numba_nor_onnx(tmp_path):
    write_bundle(mean_bundle(), tmp_path / "mean")
    script = "import sys, bandwatch; bandwatch.load_model(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "mean"], text=True)
    assert {"numba", "onnx", "onnxruntime"} & set(loaded.split()) == {"onnxruntime"}
