"""Which release this is."""

from functools import cache


@cache
def installed_version() -> str:
    from importlib.metadata import version  # too slow to import for every command

    return version("bandwatch")
