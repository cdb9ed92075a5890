"""What the records and the sensors of Bandwatch 0.1.0 do not say of themselves."""

import json

from bandwatch.models.model import Model
from bandwatch.v1 import training_pb2 as pb

_DEFAULTS = {"iq": "compact-53220878", "psd": "bandnet-a7f0c76b"}
_SHIPPED = {*_DEFAULTS.values(), "dae-ebad8a44", "conv5-706bf3fa", "dae-psd-4081afc1"}
_IQ_MEASURE_COUNT = 74
_MANIFEST_KEYS = {
    *("format_version", "name", "architecture", "transform", "labels", "families", "framing"),
    *("input_kind", "calibration", "provenance", "scores", "sha256"),
}


def shipped_under(choice: pb.LiveChoice) -> str:
    """The `shipped` of a choice that it stored."""
    return choice.configured if choice.configured in _SHIPPED else _DEFAULTS[choice.input_kind]


def can_run(model: Model) -> bool:
    """Whether its edge sensors can read the manifest, and make the measures."""
    manifest = json.loads(model.manifest.to_json())
    is_readable = manifest["format_version"] == 1 and manifest.keys() <= _MANIFEST_KEYS
    is_swept = model.manifest.input_kind == "psd"
    return is_readable and (is_swept or model.measure_count in (None, _IQ_MEASURE_COUNT))
