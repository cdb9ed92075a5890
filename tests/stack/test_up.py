"""`bandwatch up` as a process."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil

from bandwatch.client import is_drained, load_config
from bandwatch.sensor.uplink import Uplink
from bandwatch.serving.ports import USUAL_PORTS
from bandwatch.stack.ports import HOST, claim_port
from tests.pipeline.helpers import bandwatch, burst_blocks, json_lines, wait_until


@contextmanager
def up(data_dir):
    """Yield the process once it is ready, and check on leaving that all its children have gone."""
    command = [sys.executable, "-m", "bandwatch", "up", "--data-dir", data_dir]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Ready") for line in process.stdout)
            children = process.children(recursive=True)
            assert len(children) == 6
            yield process
            process.wait(60)
            wait_until(lambda: not any(map(is_alive, children)), 10)
        finally:
            if process.poll() is None:
                process.kill()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_it_keeps_its_data_stays_on_loopback_and_leaves_nothing_running(tmp_path):
    data_dir = tmp_path / "my data, vol. 2"
    config = data_dir / "client.toml"
    with up(data_dir) as process:
        Uplink(load_config(config)).publish(burst_blocks("roof", 3))
        wait_until(lambda: is_drained(load_config(config)))
        results = json_lines("results", config=config)
        first_address = load_config(config).address("kafka")
        hosts = {
            connection.laddr.ip.removeprefix("::ffff:")
            for child in process.children()
            for connection in child.net_connections()
        }
        assert hosts == {HOST}
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert not config.exists()

    with socket.create_server((HOST, int(first_address.split(":")[1]))), up(data_dir) as process:
        assert load_config(config).address("kafka") != first_address
        assert json_lines("results", config=config) == results != []
        process.terminate()
    assert process.returncode == 0


def test_a_child_does_not_outlive_a_parent_that_is_killed():
    parent = (
        "import subprocess; from bandwatch.stack.tether import tethered; "
        "subprocess.run(tethered(['sh', '-c', 'echo $$; exec sleep 100']))"
    )
    with subprocess.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stdout.readline()))
        process.kill()
    wait_until(lambda: not is_alive(child), 10)


def test_two_stacks_never_claim_the_same_port():
    with ExitStack() as held:
        assert claim_port(USUAL_PORTS["ingest"], held) != claim_port(USUAL_PORTS["ingest"], held)


def test_a_bad_model_or_service_is_one_line(tmp_path):
    for arguments in ["up", "--model", "nonesuch"], ["serve", "nonesuch"]:
        (line,) = bandwatch(*arguments, "--data-dir", tmp_path, status=1).stderr.splitlines()
        assert "nonesuch" in line
