"""Compilation by Numba, done once for a machine. Importing this costs a few tenths of a second."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

from llvmlite.binding import newpassmanagers
from numba import njit

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

# In llvmlite 0.50 an empty `_dispose` hides this one, so each compilation would leak its passes.
for _manager in newpassmanagers.ModulePassManager, newpassmanagers.FunctionPassManager:
    _manager._dispose = newpassmanagers.NewPassManager._dispose


def compiled(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Compile on first use. The code releases the GIL, and divides by zero as NumPy does."""
    dispatcher = njit(nogil=True, error_model="numpy")(function)
    # Numba caches beside the source, else in the user's cache, and raises if both are read-only.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Callable[Parameters, Returned], dispatcher)
