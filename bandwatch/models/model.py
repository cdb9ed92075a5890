"""A bundle, ready to answer."""

import numpy as np

from bandwatch.arrays import Floats, Samples
from bandwatch.dsp.transforms import TRANSFORMS
from bandwatch.models.bundle import FRAME_GRAPH, HEAD_GRAPH, TRANSFORM_GRAPH, Bundle
from bandwatch.models.graph import load_graph
from bandwatch.results import UNKNOWN

NOVELTY_STEEPNESS = 12.0


def softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


class Model:
    def __init__(self, bundle: Bundle) -> None:
        self.id = bundle.id
        self.manifest = bundle.manifest
        self.labels = list(bundle.manifest.labels)
        self.frame_length = bundle.manifest.framing.frame_length
        graphs = {name: load_graph(graph) for name, graph in bundle.graphs.items()}
        self._frame_network = graphs[FRAME_GRAPH]
        self._head = graphs.get(HEAD_GRAPH)
        self._learned_transform = graphs.get(TRANSFORM_GRAPH)

    def predict(self, frames: Samples) -> Floats:
        """From complex frames (n, frame_length) to probabilities (n, classes)."""
        return self.probabilities(self.transform(frames)[:, None], None)

    def transform(self, frames: Samples) -> Floats:
        """From frames (n, frame_length) to the network's features (n, ...)."""
        features = TRANSFORMS[self.manifest.transform](frames)
        return self._learned_transform(features)[0] if self._learned_transform else features

    def probabilities(self, features: Floats, measures: Floats | None) -> Floats:
        """Pool each emission's features (n, frames, ...) and measures (n, m) into (n, classes).

        Ready-cut frames have no measures, and are judged by the frame network alone.
        """
        count, frames = features.shape[:2]
        calibration = self.manifest.calibration
        logits, embeddings = self._frame_network(features.reshape(-1, *features.shape[2:]))
        if self._head is None or measures is None:
            pooled = logits.reshape(count, frames, -1).mean(axis=1)
            return softmax(pooled / np.float32(calibration.frame_temperature))
        logits, novelty = self._head(embeddings.reshape(count, frames, -1), measures)
        probabilities = softmax(logits / np.float32(calibration.emission_temperature))
        if calibration.novelty_limit is not None:
            excess = np.minimum(novelty / calibration.novelty_limit, 100)
            familiar = 1 / (1 + excess**NOVELTY_STEEPNESS)
            probabilities *= familiar[:, None]
            probabilities[:, self.labels.index(UNKNOWN)] += 1 - familiar
        return probabilities
