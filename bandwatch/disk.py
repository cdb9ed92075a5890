"""Getting what was written onto the disk."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """A file's contents or, for a folder, the names in it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
