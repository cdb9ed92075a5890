"""The registry. Each module here defines `ARCHITECTURE`, and its file name is its `--arch` name."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from bandwatch.errors import BandwatchError

if TYPE_CHECKING:
    from bandwatch.training.network import Architecture

NAMES = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def architecture_named(name: str) -> "Architecture":
    if name not in NAMES:
        raise BandwatchError(f"there is no architecture {name!r}; choose from {', '.join(NAMES)}")
    found: Architecture = importlib.import_module(
        f"{__name__}.{name.replace('-', '_')}"
    ).ARCHITECTURE
    return found
