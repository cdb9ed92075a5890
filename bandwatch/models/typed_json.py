"""Parsed JSON as dataclasses, with its types checked. Pydantic takes too long to import."""

import math
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin


def from_json(kind: Any, value: Any, where: str) -> Any:
    """Build `kind` from `value`, or raise a ValueError that names the field at fault."""
    parts = get_args(kind)
    if isinstance(kind, UnionType):  # only `X | None` is used
        return None if value is None else from_json(parts[0], value, where)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        known = {field.name: field for field in fields(kind)}
        for name in value.keys() - known.keys():
            raise ValueError(f"{where} has an unknown field {name!r}")
        for name in known.keys() - value.keys():
            if known[name].default is known[name].default_factory is MISSING:
                raise ValueError(f"{where} has no {name}")
        return kind(**{k: from_json(known[k].type, v, f"{where}.{k}") for k, v in value.items()})
    if get_origin(kind) is tuple and isinstance(value, list):
        parts = parts[:1] * len(value) if ... in parts else parts
        if len(parts) == len(value):
            return tuple(from_json(*pair, where) for pair in zip(parts, value, strict=True))
    elif kind is float:
        if type(value) in (int, float) and -math.inf < value < math.inf:
            return value
    elif type(value) is (get_origin(kind) or kind):
        return value
    raise ValueError(f"{where} cannot be {value!r:.40}")
