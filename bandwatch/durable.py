"""Making a change outlast a power cut."""

import os
from pathlib import Path


def sync_folder(folder: Path) -> None:
    """Put its list of names on disk. Syncing a new or renamed file does not."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
