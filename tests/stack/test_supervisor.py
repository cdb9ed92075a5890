import shutil
import threading

import pytest

from bandwatch.stack.supervisor import Child
from tests.pipeline.helpers import wait_until


@pytest.mark.parametrize("fault", ["closed", "never read", "no log"])
def test_a_child_is_started_again_whatever_becomes_of_our_output(fault, tmp_path):
    is_over, runs = threading.Event(), tmp_path / "runs"

    def notify(_news):
        if fault == "closed":
            raise BrokenPipeError
        if fault == "never read":
            is_over.wait()
        shutil.rmtree(tmp_path / "logs", ignore_errors=True)

    runs.touch()
    command = ["sh", "-c", "echo >> runs; exit 1"]
    child = Child("it", command, tmp_path, tmp_path / "logs/it.log", {}, notify)
    try:
        wait_until(lambda: runs.stat().st_size >= 3, 20)
    finally:
        is_over.set()
        child.stop()
