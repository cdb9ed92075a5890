"""A folder of immutable bundles, each under its id, that the workers of a deployment share."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

import numpy as np

from bandwatch.dsp.measures import MEASURE_COUNT
from bandwatch.models.bundle import MANIFEST, Bundle, BundleError, open_bundle, write_bundle
from bandwatch.models.model import Model
from bandwatch.sweeps import DEFAULT_SWEEP_MODEL

DEFAULT_MODELS = {"iq": "compact", "psd": DEFAULT_SWEEP_MODEL}  # by input kind
_MODELS_KEPT_LOADED = 4


class ModelStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.load = lru_cache(_MODELS_KEPT_LOADED)(self._load)

    def _folder_of(self, model_id: str) -> Path:
        return self._folder / quote(model_id, safe="")

    def add(self, bundle: Bundle) -> None:
        """The bundle appears whole or not at all, however many workers add it at once."""
        target = self._folder_of(bundle.id)
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            write_bundle(bundle, target)
        except (BundleError, OSError):
            if not (target / MANIFEST).is_file():  # else it is there already
                raise

    def _load(self, model_id: str) -> Model:
        folder = self._folder_of(model_id)
        if not folder.is_dir():
            raise BundleError(f"the model store {self._folder} has no model {model_id!r}")
        return Model(replace(open_bundle(folder), id=model_id))

    def go_live(self, names_or_dirs: Iterable[str]) -> dict[str, Model]:
        """Store and load `choose_bundles`: the live model of each input kind."""
        chosen = choose_bundles(names_or_dirs)
        for bundle in chosen.values():
            self.add(bundle)
        return {kind: self.load(bundle.id) for kind, bundle in chosen.items()}


def choose_bundles(names_or_dirs: Iterable[str]) -> dict[str, Bundle]:
    """The named bundle of each input kind, or else that kind's default."""
    chosen: dict[str, Bundle] = {}
    for bundle in map(open_bundle, names_or_dirs):
        _try_out(bundle)
        kind = bundle.manifest.input_kind
        if chosen.setdefault(kind, bundle).id != bundle.id:
            raise BundleError(f"{chosen[kind].id} and {bundle.id} both take {kind}; choose one")
    return {
        kind: open_bundle(name) for kind, name in DEFAULT_MODELS.items() if kind not in chosen
    } | chosen


def _try_out(bundle: Bundle) -> None:
    """Raise now what would otherwise stop classify at the first emission, and at every restart."""
    model = Model(bundle, "onnxruntime")
    if bundle.manifest.input_kind == "iq":
        shape = 1, bundle.manifest.framing.frame_count, *model.feature_shape
        model.probabilities(np.zeros(shape, np.float32), np.zeros((1, MEASURE_COUNT), np.float32))
