"""A bundle, ready to answer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.measures import BASIC_COUNT, MEASURE_COUNT
from bandwatch.dsp.transforms import TRANSFORMS
from bandwatch.errors import BandwatchError
from bandwatch.models.bundle import (
    FRAME_GRAPH,
    HEAD_GRAPH,
    LESSONS,
    TRANSFORM_GRAPH,
    Bundle,
    BundleError,
)
from bandwatch.models.graph import GraphError, OnnxGraph
from bandwatch.models.lessons import Lessons, Trait, joined, traits_of
from bandwatch.models.probes import probe_frames
from bandwatch.models.runtimes import Runtime, chosen_runtime, fastest
from bandwatch.models.trial import try_graphs
from bandwatch.results import UNKNOWN

BATCH_BYTES = 192 * 1024  # of features: a network's activations then stay in the processor's cache
PASS_BYTES = 3 * 2**20  # for the steps around the network, which drives their code out of it
PROBE_SAMPLES = 2**15
MIN_PROBES = 32
NOVELTY_STEEPNESS = 12.0


class ModelInputError(BandwatchError, ValueError):
    """An argument that a model cannot take."""


def softmax(logits: Floats) -> Floats:
    highest = np.maximum.reduce(logits.T.copy()).T  # quicker than along a short last axis
    odds: Floats = np.exp(logits - highest[..., None])
    odds /= np.add.reduce(odds, axis=-1, keepdims=True)
    return odds


class Model:
    """Making one runs each graph once, so a bundle that cannot answer raises `BundleError` here.

    `runtime` is as for `bandwatch.load_model`. The attribute `runtime` says what then runs the
    frame network: "fused-int16", "fused-float32" or "onnxruntime".
    """

    def __init__(self, bundle: Bundle, runtime: Runtime | None = None) -> None:
        allowed = chosen_runtime(runtime)
        self.id = bundle.id
        self.manifest = bundle.manifest
        self.labels = list(bundle.manifest.labels)
        self.frame_length = bundle.manifest.framing.frame_length
        self._is_complex = bundle.manifest.transform != "psd"
        self._dtype = np.complex64 if self._is_complex else np.float32
        try:
            files = dict(bundle.graphs)
            stored = files.pop(LESSONS, None)
            self.lessons = None if stored is None else Lessons.from_bytes(stored, self.manifest)
            added = self.lessons.added_classes if self.lessons else 0
            self._graph_labels = self.manifest.labels[: len(self.labels) - added]
            graphs = {name: OnnxGraph(name, graph) for name, graph in files.items()}
            of_graphs = replace(self.manifest, labels=self._graph_labels)
            sizes = try_graphs(of_graphs, graphs, self._dtype)
            self._learned_transform = graphs.get(TRANSFORM_GRAPH)
            self.runtime, self._frame_network = fastest(
                allowed, files[FRAME_GRAPH], graphs[FRAME_GRAPH], self._probes
            )
        except GraphError as error:
            raise BundleError(f"the model {self.id} cannot be used: {error}") from None
        self.feature_shape, self._embedding_width, self.measure_count = sizes
        self._head = graphs.get(HEAD_GRAPH)
        blank = np.zeros((1, *self.feature_shape), np.float32)
        self._batch_size = max(1, BATCH_BYTES // blank.nbytes)
        # Lessons and a learned transform take many times their features' memory.
        is_light = self.lessons is None and self._learned_transform is None
        self._pass_size = max(1, (PASS_BYTES if is_light else BATCH_BYTES) // blank.nbytes)
        if self.runtime != "onnxruntime":
            self._frame_network(blank)  # compiles now, not while a caller waits for an answer

    def predict(self, frames: ArrayLike) -> Floats:
        """From complex frames (n, frame_length), or real spectra, to probabilities (n, classes)."""

        def answer(batch: Array) -> list[Floats]:
            if batch.dtype != self._dtype or not batch.flags.c_contiguous:
                with np.errstate(over="ignore"):
                    batch = np.ascontiguousarray(batch, self._dtype)
            if not np.isfinite(batch.view(np.float32)).all():
                raise ModelInputError("the frames hold NaN, or values too large for float32")
            return [self.probabilities(self._features(batch)[0][:, None], None)]

        return _in_batches(answer, self._as_frames(frames), self._pass_size, (len(self.labels),))[0]

    def transform(self, frames: Array) -> Floats:
        """From frames (n, frame_length) to the network's features (n, *feature_shape)."""
        return _in_batches(self._features, frames, self._batch_size, self.feature_shape)[0]

    def probabilities(self, features: Floats, measures: Floats | None) -> Floats:
        """Pool each emission's features (n, frames, ...) and measures (n, m) into (n, classes).

        Ready-cut frames have no measures, and are judged by the frame network alone.
        """
        if len(features) == 0:
            return np.empty((0, len(self.labels)), np.float32)
        if self.lessons is None:
            return self._pooled(*self._per_frame(features), measures)
        probabilities, parts = self.study(features, measures)
        if (traits := joined(parts)).shape[1] != len(self.lessons.centre):
            raise BundleError(f"the lessons of {self.id} do not fit this front end; refit again")
        return self.lessons.revise(probabilities, self.lessons.remoteness(traits))

    def takes_measures(self, count: int) -> bool:
        """A model of the first front end takes the basic ones, which come first."""
        is_older = (self.measure_count, count) == (BASIC_COUNT, MEASURE_COUNT)
        return is_older or self.measure_count in (None, count)

    def study(self, features: Floats, measures: Floats | None) -> tuple[Floats, list[Trait]]:
        """What lessons start from: the probabilities of the graphs alone, and the traits."""
        logits, embeddings = self._per_frame(features)
        probabilities = self._pooled(logits, embeddings, measures)
        return probabilities, traits_of(self.manifest, features, embeddings, measures)

    def _per_frame(self, features: Floats) -> tuple[Floats, Floats]:
        """Logits (n, frames, classes) and embeddings (n, frames, width)."""
        logits, embeddings = _in_batches(
            self._frame_network,
            features.reshape(-1, *features.shape[2:]),
            self._batch_size,
            (len(self._graph_labels),),
            (self._embedding_width,),
        )
        return logits.reshape(*features.shape[:2], -1), embeddings.reshape(*features.shape[:2], -1)

    def _pooled(self, logits: Floats, embeddings: Floats, measures: Floats | None) -> Floats:
        calibration = self.manifest.calibration
        if self._head is None or measures is None:
            count = logits.shape[1]
            total = logits.sum(axis=1) if count > 1 else logits[:, 0]
            return softmax(total / np.float32(count * calibration.frame_temperature))
        if not self.takes_measures(measures.shape[1]):
            raise BundleError(
                f"the model {self.id} takes {self.measure_count} measures of an emission, and this "
                f"Bandwatch makes {measures.shape[1]}; train it again"
            )
        logits, novelty = self._head(embeddings, measures[:, : self.measure_count].copy())
        probabilities = softmax(logits / np.float32(calibration.emission_temperature))
        if calibration.novelty_limit is not None:
            excess = np.minimum(novelty / calibration.novelty_limit, 100)
            familiar = 1 / (1 + excess**NOVELTY_STEEPNESS)
            probabilities *= familiar[:, None]
            probabilities[:, self.labels.index(UNKNOWN)] += 1 - familiar
        return probabilities

    def _as_frames(self, frames: ArrayLike) -> Array:
        kind, dtype_kinds = ("complex", "c") if self._is_complex else ("real", "fiu")
        expected = f"{self.id} takes {kind} frames of shape (n, {self.frame_length})"
        try:
            array = np.asarray(frames)
        except ValueError:
            raise ModelInputError(f"{expected}, and these differ in length") from None
        if array.shape[1:] != (self.frame_length,) or array.dtype.kind not in dtype_kinds:
            raise ModelInputError(f"{expected}, not {array.dtype} of shape {array.shape}")
        return array

    def _features(self, frames: Array) -> list[Floats]:
        features = TRANSFORMS[self.manifest.transform](frames)
        return self._learned_transform(features) if self._learned_transform else [features]

    def _probes(self) -> Floats:
        count = max(PROBE_SAMPLES // self.frame_length, MIN_PROBES)
        return self._features(probe_frames(self.manifest, count))[0]


def _in_batches(
    function: Callable[[Array], list[Floats]], rows: Array, size: int, *shapes: tuple[int, ...]
) -> list[Floats]:
    """Gather `function`'s outputs, whose rows have `shapes`, from `size` of `rows` at a time."""
    if 0 < len(rows) <= size:
        return function(rows)
    outputs = [np.empty((len(rows), *shape), np.float32) for shape in shapes]
    for start in range(0, len(rows), size):
        batch = slice(start, start + size)
        for output, part in zip(outputs, function(rows[batch]), strict=True):
            output[batch] = part
    return outputs
