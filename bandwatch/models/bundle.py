"""A model on disk: a folder of ONNX graphs and a JSON manifest."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from bandwatch.dsp.framing import Framing
from bandwatch.errors import BandwatchError

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "shipped"
MANIFEST = "manifest.json"
FRAME_GRAPH = "frame.onnx"  # features (n, ...) -> logits (n, classes), embedding (n, width)
HEAD_GRAPH = "head.onnx"  # embeddings (n, frames, width), measures (n, m) -> logits, novelty (n,)
TRANSFORM_GRAPH = "transform.onnx"  # the named transform's output -> features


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

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n"


@dataclass(frozen=True)
class Bundle:
    id: str  # the name and a digest of the contents
    manifest: Manifest
    graphs: dict[str, bytes]


def open_bundle(name_or_dir: str | PathLike[str]) -> Bundle:
    shipped = {folder.name: folder for folder in SHIPPED.iterdir()}
    folder = shipped.get(str(name_or_dir), Path(name_or_dir))
    if not (folder / MANIFEST).is_file():
        raise BundleError(
            f"{name_or_dir} is neither a shipped model ({', '.join(sorted(shipped))}) "
            f"nor a folder with a {MANIFEST}"
        )
    text = (folder / MANIFEST).read_bytes()
    fields = json.loads(text)
    del fields["format_version"]
    framing = fields.pop("framing")
    framing["scales"] = tuple(map(tuple, framing["scales"]))
    fields |= {key: tuple(fields[key]) for key in ("labels", "families")}
    fields["calibration"] = Calibration(**fields["calibration"])
    manifest = Manifest(framing=Framing(**framing), **fields)
    graphs = {path.name: path.read_bytes() for path in sorted(folder.glob("*.onnx"))}
    digest = hashlib.sha256(text + b"".join(graphs.values())).hexdigest()
    return Bundle(f"{manifest.name}-{digest[:8]}", manifest, graphs)
