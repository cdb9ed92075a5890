import subprocess
import sys
from contextlib import ExitStack

from bandwatch.stack.ports import claim_port

ON_A_FULL_DISK = """
import shutil, sys, types
shutil.disk_usage = lambda _path: types.SimpleNamespace(free=4096)
from bandwatch.serving.settings import load_settings
from bandwatch.serving.shell import Shell
_, folder, port, metrics_port = sys.argv
shell = Shell("ingest", load_settings(data_dir=folder, port=port, metrics_port=metrics_port))
shell.ready()
shell.report_problem("Kafka", "cannot reach Kafka")
print(shell.problem)
"""


def test_a_full_disk_is_named_before_what_follows_from_it(tmp_path):
    with ExitStack() as held:
        ports = [str(claim_port(7600, held)) for _ in range(2)]
        command = [sys.executable, "-c", ON_A_FULL_DISK, tmp_path, *ports]
        said = subprocess.check_output(command, text=True)
    assert said == f"the disk of {tmp_path} is full: 0 MiB are free; cannot reach Kafka\n"


def test_a_service_that_cannot_write_its_last_words_still_ends():
    script = (
        "import threading, time; from bandwatch.serving.launch import run_or_exit; "
        "threading.Thread(target=run_or_exit, args=[lambda: 1 / 0]).start(); time.sleep(20)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as service:
        service.stderr.close()
        assert service.wait() == 1
