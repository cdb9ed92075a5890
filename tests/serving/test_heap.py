import platform
import subprocess
import sys

import pytest

FAULTS_FOR_MESSAGES = """
import resource, sys
from bandwatch.serving.heap import keep_freed_memory
if sys.argv[1:]:
    keep_freed_memory()
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    copies = [b"x" * 2**22 for _ in range(4)]
    del copies
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc")
def test_large_messages_reuse_their_memory():
    plain, kept = (
        int(subprocess.check_output([sys.executable, "-c", FAULTS_FOR_MESSAGES, *arguments]))
        for arguments in ([], ["keep"])
    )
    assert kept < plain / 4
