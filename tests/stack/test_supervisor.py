import shutil
import threading
from types import SimpleNamespace

import pytest

from bandwatch.serving.settings import load_settings
from bandwatch.stack.local import LocalStack, StackError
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


def test_the_broker_is_not_started_on_a_full_disk(tmp_path, monkeypatch):
    """It would empty its logs, and with them every token and label."""
    usage = SimpleNamespace(free=2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: usage)
    monkeypatch.setattr(LocalStack, "_plan", lambda *_: (["touch", "started"], tmp_path, {}))
    with LocalStack(load_settings(data_dir=tmp_path)) as stack:
        with pytest.raises(StackError, match=r"kafka does not start: the disk of .* is full"):
            stack.start("kafka")
        assert not (tmp_path / "started").exists()
        usage.free = 2**30
        wait_until((tmp_path / "started").exists)


def test_prometheus_starts_after_a_power_cut_and_is_done_without_if_it_cannot(tmp_path):
    news, data = [], tmp_path / "prometheus/data"
    (data / "chunks_head").mkdir(parents=True)
    (data / "chunks_head/000001").write_bytes(bytes(2**17))
    with LocalStack(load_settings(data_dir=tmp_path), news.append) as stack:
        stack.start("prometheus")
        assert "prometheus" in stack.children and not news
        stack.stop("prometheus")
        shutil.rmtree(data)
        data.write_text("not a folder")
        stack.start("prometheus")
        assert any("The rest runs without it" in line for line in news)
