"""A model on disk: a folder of ONNX graphs and a JSON manifest."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from bandwatch.dsp.framing import Framing
from bandwatch.dsp.measures import FRONT_END
from bandwatch.dsp.transforms import TRANSFORMS
from bandwatch.errors import BandwatchError
from bandwatch.models.typed_json import from_json
from bandwatch.results import UNKNOWN

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "shipped"
MANIFEST = "manifest.json"
FRAME_GRAPH = "frame.onnx"  # features (n, ...) -> logits (n, classes), embedding (n, width)
HEAD_GRAPH = "head.onnx"  # embeddings (n, frames, width), measures (n, m) -> logits, novelty (n,)
TRANSFORM_GRAPH = "transform.onnx"  # the named transform's output -> features
LESSONS = "lessons.npz"  # what a refit has added to those graphs
FILES = (FRAME_GRAPH, HEAD_GRAPH, TRANSFORM_GRAPH, LESSONS, MANIFEST)  # in the order of writing
MAX_FRAMING_SIZE = 2**16


class BundleError(BandwatchError):
    """A model that cannot be found or read."""


@dataclass(frozen=True)
class Calibration:
    frame_temperature: float = 1.0
    emission_temperature: float = 1.0
    novelty_limit: float | None = None  # the novelty at which `unknown` becomes as likely as not


@dataclass(frozen=True)
class Manifest:
    name: str
    architecture: str
    transform: str
    labels: tuple[str, ...]
    families: tuple[str, ...]  # one for each label
    framing: Framing
    input_kind: str = "iq"
    calibration: Calibration = field(default_factory=Calibration)
    provenance: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)  # of each graph; `new_bundle` fills it
    front_end: int = 1  # the version that made the examples that it was trained on

    def to_json(self) -> str:
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        if self.front_end == 1:  # so the first release's bundles keep their text, and their ids
            del fields["front_end"]
        return json.dumps(fields, indent=2) + "\n"


@dataclass(frozen=True)
class Bundle:
    id: str  # the name and a digest of the contents
    manifest: Manifest
    graphs: dict[str, bytes]  # by file name, with the lessons if it has any


def open_bundle(name_or_dir: str | PathLike[str]) -> Bundle:
    shipped = {path.parent.name: path.parent for path in SHIPPED.glob(f"*/{MANIFEST}")}
    folder = shipped.get(str(name_or_dir), Path(name_or_dir))
    if not (folder / MANIFEST).is_file():
        raise BundleError(
            f"{name_or_dir} is neither a shipped model ({', '.join(sorted(shipped))}) "
            f"nor a folder with a {MANIFEST}"
        )
    files = {name: (folder / name).read_bytes() for name in FILES if (folder / name).is_file()}
    return bundle_from_files(files, str(folder))


def bundle_files(bundle: Bundle) -> dict[str, bytes]:
    """By name, the manifest last."""
    return bundle.graphs | {MANIFEST: bundle.manifest.to_json().encode()}


def bundle_from_files(files: Mapping[str, bytes], where: str) -> Bundle:
    text = files.get(MANIFEST, b"")
    graphs = {name: files[name] for name in FILES if name in files and name != MANIFEST}
    try:
        manifest = _parse_manifest(text, where)
        _check_graphs(manifest, graphs)
    except (ValueError, RecursionError) as error:
        raise BundleError(f"the model in {where} is damaged: {error}") from None
    return _identified(manifest, text, graphs)


def new_bundle(manifest: Manifest, graphs: dict[str, bytes]) -> Bundle:
    manifest = replace(manifest, sha256={name: _sha256(graph) for name, graph in graphs.items()})
    return _identified(manifest, manifest.to_json().encode(), graphs)


def require_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BundleError(f"{folder} is in use, and a bundle never overwrites; name a new folder")


def write_bundle(bundle: Bundle, folder: Path) -> None:
    """The folder appears whole or not at all."""
    require_vacant(folder)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        draft = Path(scratch, "bundle")
        draft.mkdir()
        for name, content in bundle_files(bundle).items():
            with (draft / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        draft.rename(folder)


def _identified(manifest: Manifest, text: bytes, graphs: dict[str, bytes]) -> Bundle:
    digest = _sha256(b"".join([text, *(graphs[name] for name in sorted(graphs))]))
    return Bundle(f"{manifest.name}-{digest[:8]}", manifest, graphs)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _parse_manifest(text: bytes, where: str) -> Manifest:
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise ValueError(f"{MANIFEST} is not JSON ({error})") from None
    version = fields.pop("format_version", None) if isinstance(fields, dict) else None
    if type(version) is not int:
        raise ValueError(f"{MANIFEST} has no format_version")
    if version > FORMAT_VERSION:
        raise BundleError(
            f"the model in {where} has format version {version}, and this Bandwatch reads up to "
            f"{FORMAT_VERSION}; upgrade Bandwatch"
        )
    manifest: Manifest = from_json(Manifest, fields, "manifest")
    if manifest.front_end > FRONT_END:
        raise BundleError(
            f"the model in {where} was trained on front end {manifest.front_end}, and this "
            f"Bandwatch has {FRONT_END}; upgrade Bandwatch"
        )
    _check_manifest(manifest)
    return manifest


def _check_manifest(manifest: Manifest) -> None:
    labels, framing, calibration = manifest.labels, manifest.framing, manifest.calibration
    sizes = [framing.frame_length, *(size for scale in framing.scales for size in scale)]
    limit = calibration.novelty_limit
    rules = {
        f"its transform {manifest.transform!r} is not one of {', '.join(TRANSFORMS)}": (
            manifest.transform in TRANSFORMS
        ),
        "its labels must be present and distinct": 0 < len(labels) == len(set(labels)),
        "it must give one family for each label": len(manifest.families) == len(labels),
        f"its framing must have a scale, and sizes from 1 to {MAX_FRAMING_SIZE}": (
            len(sizes) > 1
            and all(0 < size <= MAX_FRAMING_SIZE for size in sizes)
            and 0 < framing.samples_per_bandwidth <= MAX_FRAMING_SIZE
        ),
        "its temperatures must be positive": (
            min(calibration.frame_temperature, calibration.emission_temperature) > 0
        ),
        f"its novelty limit must be positive, and needs the label {UNKNOWN}": (
            limit is None or (limit > 0 and UNKNOWN in labels)
        ),
    }
    for rule, holds in rules.items():
        if not holds:
            raise ValueError(rule)


def _check_graphs(manifest: Manifest, graphs: dict[str, bytes]) -> None:
    if missing := {FRAME_GRAPH, *manifest.sha256} - set(graphs):
        raise ValueError(f"{min(missing)!r} is missing")
    for name, graph in graphs.items():
        if manifest.sha256 and manifest.sha256.get(name) != _sha256(graph):
            raise ValueError(f"{name} does not match its checksum")
