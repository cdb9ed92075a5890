"""Has the C library keep the memory of large messages, which a service takes and frees nonstop.

By default glibc gives each back to the system, and the next then costs a page fault for every 4 KB.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h
_SETTINGS = {
    _MMAP_THRESHOLD: 16 * 2**20,
    _TRIM_THRESHOLD: 32 * 2**20,
    _ARENA_MAX: 1,  # or each thread would keep that much
}


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
