"""Whether a folder's disk is full."""

import os
import shutil
from pathlib import Path

from bandwatch.messaging.topics import MIB

_FULL_BELOW_BYTES = 64 * MIB


def full_disk(folder: Path) -> str:
    """A sentence that says so, or "". A folder that cannot be written anyway is never full."""
    if not os.access(folder, os.W_OK):
        return ""
    free_bytes = shutil.disk_usage(folder).free
    if free_bytes >= _FULL_BELOW_BYTES:
        return ""
    return f"the disk of {folder} is full: {free_bytes / MIB:.0f} MiB are free"
