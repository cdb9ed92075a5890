"""Sensors behind a link that can be broken, and the check that all they heard has its results."""

import itertools
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from bandwatch.analysis import analyse
from bandwatch.blocks import MIN_CORE_SAMPLES, Stream, cut_blocks
from bandwatch.client import is_drained
from bandwatch.client.tokens import issue_config
from bandwatch.stack.ports import HOST
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1.access_pb2 import Role
from tests.pipeline.helpers import assert_same, bursts, json_lines, new_name, wait_until

RATE_HZ, CENTER_HZ = 2 * MIN_CORE_SAMPLES, 433.92e6
BLOCK_S, BLOCK_BYTES = MIN_CORE_SAMPLES / RATE_HZ, 2 * MIN_CORE_SAMPLES
WRITES_PER_BLOCK = 4


class Link:
    """A TCP relay on loopback. It can be cut, or go silent as a cable does that is pulled."""

    def __init__(self, target):
        self.target, self._sockets, self._is_cut = target, set(), False
        self._listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        self._is_carrying = threading.Event()
        self.mend()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_cut = True
        for end in self._sockets.copy():
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def silence(self):
        self._is_carrying.clear()

    def mend(self):
        self._is_cut = False
        self._is_carrying.set()

    def close(self):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[near], daemon=True).start()

    def _relay(self, near):
        with near, suppress(OSError), socket.create_connection(self.target) as far:
            self._sockets.add(near)
            if not self._is_cut:
                back = threading.Thread(target=self._pump, args=[far, near], daemon=True)
                back.start()
                self._pump(near, far)
                back.join()
        self._sockets.discard(near)

    def _pump(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(2**16)) and self._is_carrying.wait():
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Sensor:
    """The sensor command, and a receiver that writes into its pipe in real time.

    With a `speed`, it is a recording that is sent with --fast at that many times real time.
    """

    def __init__(self, stack, link, folder, cycle_blocks, speed=None):
        self._speed = speed or 1
        self.name, self._cycle, self._written_bytes = new_name(), bursts(cycle_blocks), 0
        config = stack.config
        if config.is_secure:
            config = issue_config(config, self.name, Role.SENSOR, None, False)
        config_path, self.log = folder / f"{self.name}.toml", folder / f"{self.name}.log"
        config_path.write_text(replace(config, addresses={"ingest": link.address}).to_toml())
        command = [sys.executable, "-m", "bandwatch", "sensor", "-", "--id", self.name]
        command += ["--format", "cu8", "--rate", RATE_HZ, "--center", CENTER_HZ]
        command += ["--config", config_path]
        command += ["--fast"] if speed else ["--spool", folder / self.name]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.PIPE, stderr=log, bufsize=0
            )
        self._is_ending = False
        self._receiver = threading.Thread(target=self._write, daemon=True)
        self._receiver.start()
        self.query = api.Query(sensor=self.name)
        self.indexed = set()  # the numbers of the blocks that history has results of

    @property
    def written_blocks(self):
        return self._written_bytes // BLOCK_BYTES

    def _write(self):
        size, started_s = BLOCK_BYTES // WRITES_PER_BLOCK, time.monotonic()
        with suppress(BrokenPipeError), self.process.stdin as pipe:
            while not self._is_ending or self._written_bytes % BLOCK_BYTES:
                start = self._written_bytes % len(self._cycle)
                pipe.write(self._cycle[start : start + size])
                self._written_bytes += size
                due_s = started_s + self._written_bytes / BLOCK_BYTES * BLOCK_S / self._speed
                time.sleep(max(0, due_s - time.monotonic()))

    def end(self):
        self._is_ending = True
        self._receiver.join()

    def close(self):
        self.process.kill()
        self.process.wait()

    def expected(self, model):
        """What `classify` makes of the same samples, block by block."""
        stream = Stream(self.name, "", "cu8", RATE_HZ, CENTER_HZ)
        starts = range(0, len(self._cycle), BLOCK_BYTES)
        cycle = itertools.cycle(self._cycle[start : start + BLOCK_BYTES] for start in starts)
        blocks = cut_blocks(stream, itertools.islice(cycle, self.written_blocks))
        return [[result.to_json() for result in analyse(block, model)] for block in blocks]


def check_results(stack, sensors, model):
    """End the sensors, compare all that `results` prints, and return how many blocks it was."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(Sensor.end, sensors))
    for sensor in sensors:
        assert sensor.process.wait(120) == 0, sensor.log.read_text()
    wait_until(lambda: is_drained(stack.config))
    for sensor in sensors:
        per_block = sensor.expected(model)
        assert all(per_block), "the loss of a block without results would go unseen"
        found = json_lines("results", "--sensor", sensor.name, config=stack.config_path)
        untimed = [{key: line[key] for key in line.keys() - {"time"}} for line in found]
        assert_same(untimed, [line for lines in per_block for line in lines], ignoring=["id"])
    return sum(sensor.written_blocks for sensor in sensors)


def tell(news):
    print(time.strftime("%T"), news, file=sys.stderr, flush=True)
