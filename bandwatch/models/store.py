"""Immutable bundles, each under its id, in a folder or an S3 bucket that a deployment shares."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from bandwatch.disk import sync
from bandwatch.dsp import measures
from bandwatch.models.bundle import (
    FILES,
    MANIFEST,
    SHIPPED,
    Bundle,
    BundleError,
    bundle_files,
    bundle_from_files,
    open_bundle,
)
from bandwatch.models.model import Model
from bandwatch.sweeps import DEFAULT_SWEEP_MODEL, layout

DEFAULT_MODELS = {"iq": "compact", "psd": DEFAULT_SWEEP_MODEL}  # by input kind
REFIT_SUFFIX = "-refit"  # of the name of a refitted bundle, after that of its base
_MODELS_KEPT_LOADED = 4
_S3_OPTIONS = {
    "use_listings_cache": False,  # other workers add bundles
    "config_kwargs": {"retries": {"mode": "standard"}},  # three tries, within seconds
}


class ModelStore:
    """A bundle is in the store once its manifest is, so it appears whole or not at all."""

    def __init__(self, location: str | Path) -> None:
        import fsspec  # only the server extra has it, and `classify` needs this module

        self.location = str(location)
        self._is_folder = not self.location.startswith("s3://")
        if self._is_folder and "://" in self.location:
            raise BundleError(f"the model store {location} is neither a folder nor s3://BUCKET")
        self._root = Path(location).absolute() if self._is_folder else self.location.rstrip("/")
        with self._as_bundle_error():
            self._files = (
                fsspec.filesystem("file")
                if self._is_folder
                else fsspec.filesystem("s3", skip_instance_cache=True, **_S3_OPTIONS)
            )
        self.load = lru_cache(_MODELS_KEPT_LOADED)(self._load)

    def _folder_of(self, model_id: str) -> str:
        return f"{self._root}/{quote(model_id, safe='')}"

    @contextmanager
    def _as_bundle_error(self) -> Iterator[None]:
        try:
            yield
        except BundleError:
            raise
        except Exception as error:  # botocore's errors share no base with the system's
            cause = " ".join(str(error).split())
            raise BundleError(f"the model store {self.location} cannot be used: {cause}") from None

    def __contains__(self, model_id: str) -> bool:
        with self._as_bundle_error():
            return bool(self._files.exists(f"{self._folder_of(model_id)}/{MANIFEST}"))

    def ids(self) -> list[str]:
        with self._as_bundle_error():
            folders = self._files.ls(self._root) if self._files.exists(self._root) else []
        return sorted(filter(self.__contains__, (unquote(Path(path).name) for path in folders)))

    def add(self, bundle: Bundle) -> None:
        """Write whichever of its files are missing or damaged. Many workers may do so at once."""
        folder, stored = self._folder_of(bundle.id), self._read(bundle.id)
        files = bundle_files(bundle)
        with suppress(BundleError):  # another release may have spelt the same manifest otherwise
            stored = bundle_files(bundle_from_files(stored, folder))
        write = _replace_file if self._is_folder else self._files.pipe_file
        with self._as_bundle_error():
            for name in stored.keys() - files.keys():
                with suppress(FileNotFoundError):
                    self._files.rm_file(f"{folder}/{name}")
            for name, content in files.items():
                if stored.get(name) != content:
                    write(f"{folder}/{name}", content)
            # Even if another worker wrote it: a choice may name it next, and outlast a power cut.
            for parent in Path(folder, MANIFEST).parents[:3] if self._is_folder else ():
                with suppress(PermissionError):  # the folder that holds the store may not be ours
                    sync(parent)

    def remove(self, model_id: str) -> None:
        folder = self._folder_of(model_id)
        with self._as_bundle_error():
            for name in reversed(FILES):
                with suppress(FileNotFoundError):
                    self._files.rm_file(f"{folder}/{name}")
            if self._is_folder:
                shutil.rmtree(folder)  # with any draft that a crash has left

    def bundle(self, model_id: str) -> Bundle:
        """A damaged one is rewritten, if the package or a related bundle has what it lacks."""
        files = self._read(model_id)
        try:
            return self._parsed(model_id, files)
        except BundleError:
            sound = _shipped_copy(model_id) or self._parsed(model_id, self._mended(model_id, files))
        with suppress(BundleError):  # this worker may only be allowed to read
            self.add(sound)
        return sound

    def _read(self, model_id: str) -> dict[str, bytes]:
        folder, files = self._folder_of(model_id), {}
        with self._as_bundle_error():
            for name in reversed(FILES):  # what a manifest names was written before it
                with suppress(FileNotFoundError):
                    files[name] = self._files.cat_file(f"{folder}/{name}")
        return files

    def _parsed(self, model_id: str, files: dict[str, bytes]) -> Bundle:
        if MANIFEST not in files:
            raise BundleError(f"the model store {self.location} has no model {model_id!r}")
        return replace(bundle_from_files(files, self._folder_of(model_id)), id=model_id)

    def _mended(self, model_id: str, files: dict[str, bytes]) -> dict[str, bytes]:
        """A base and its refits share their graphs, and a manifest says by checksum which."""
        try:
            wanted = set(json.loads(files[MANIFEST])["sha256"].items())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return files
        base_name = name_of(model_id).removesuffix(REFIT_SUFFIX)
        related = (i for i in self.ids() if name_of(i).removesuffix(REFIT_SUFFIX) == base_name)
        return files | {
            name: content
            for other in related
            for name, content in self._read(other).items()
            if (name, hashlib.sha256(content).hexdigest()) in wanted
        }

    def _load(self, model_id: str) -> Model:
        return Model(self.bundle(model_id))


def _replace_file(where: str, content: bytes) -> None:
    """It appears whole or not at all."""
    path = Path(where)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(content)
        sync(draft)
        draft.replace(path)


def name_of(model_id: str) -> str:
    return model_id.rpartition("-")[0]


def shipped_ids() -> dict[str, str]:
    """By name."""
    return {folder.name: open_bundle(folder.name).id for folder in SHIPPED.iterdir()}


def _shipped_copy(model_id: str) -> Bundle | None:
    return open_bundle(name_of(model_id)) if model_id in shipped_ids().values() else None


def named_bundles(names_or_dirs: Iterable[str]) -> dict[str, Bundle]:
    """By input kind. Each has passed `check_front_end`."""
    named: dict[str, Bundle] = {}
    for bundle in map(open_bundle, names_or_dirs):
        check_front_end(Model(bundle, "onnxruntime"))
        kind = bundle.manifest.input_kind
        if named.setdefault(kind, bundle).id != bundle.id:
            raise BundleError(f"{named[kind].id} and {bundle.id} both take {kind}; choose one")
    return named


def choose_bundles(names_or_dirs: Iterable[str]) -> dict[str, Bundle]:
    """The named bundle of each input kind, or else that kind's default."""
    named = named_bundles(names_or_dirs)
    return {kind: named.get(kind) or open_bundle(name) for kind, name in DEFAULT_MODELS.items()}


def check_front_end(model: Model) -> None:
    """Raise now what would otherwise stop classify at the first emission, and at every restart."""
    manifest = model.manifest
    if manifest.input_kind not in DEFAULT_MODELS:
        raise BundleError(f"the model {model.id} takes {manifest.input_kind!r}, not iq or psd")
    count = (measures if manifest.input_kind == "iq" else layout).MEASURE_COUNT
    has_measures = manifest.input_kind == "iq" or model.frame_length == layout.CELL_COUNT
    shape = 1, manifest.framing.frame_count if has_measures else 1, *model.feature_shape
    made = np.zeros((1, count), np.float32) if has_measures else None
    model.probabilities(np.zeros(shape, np.float32), made)
