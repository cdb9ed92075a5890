"""Keeps child processes running, and stops them all."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bandwatch.serving.free_space import full_disk
from bandwatch.stack.tether import tethered

MAX_LOG_BYTES = 4 * 2**20
_MAX_PAUSE_S = 5
_STEADY_AFTER_S = 30
_STOP_TIMEOUT_S = 10


class Child:
    """One program, started again whenever it ends, until `stop`."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        folder: Path,
        log: Path,
        environment: Mapping[str, str],
        notify: Callable[[str], None],
        needs_room: bool = False,
    ) -> None:
        """One that `needs_room` is not started while its folder's disk is full."""
        self._needs_room = needs_room
        self.name, self.log = name, log
        self.exits = 0
        self._command, self._folder, self._notify = tethered(command), folder, notify
        self._environment = {**os.environ, **environment}
        self._process: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()
        self._starting, self._telling = threading.Lock(), threading.Lock()
        log.parent.mkdir(parents=True, exist_ok=True)
        self._keeper = threading.Thread(target=self._keep_running, name=name, daemon=True)
        self._keeper.start()

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.pid if process and process.returncode is None else None

    def last_words(self) -> str:
        if full := full_disk(self.log.parent):  # then it could not have said so
            return full
        try:
            lines = self.log.read_text(errors="replace").strip().splitlines() or ["no output"]
        except OSError as error:
            return str(error)
        return lines[-1].removeprefix("bandwatch: ")

    def send_signal(self, number: signal.Signals) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.killpg(pid, number)

    def stop(self) -> None:
        with self._starting:
            self._stopping.set()
        for number in signal.SIGTERM, signal.SIGKILL:
            self.send_signal(number)
            self._keeper.join(_STOP_TIMEOUT_S)

    def bound_log(self) -> None:
        """Keep one older part. The child appends, so its file can be emptied under it."""
        with suppress(OSError):
            if self.log.stat().st_size > MAX_LOG_BYTES:
                try:
                    shutil.copyfile(self.log, self.log.with_suffix(".old.log"))
                finally:  # on a full disk, above all
                    os.truncate(self.log, 0)

    def _keep_running(self) -> None:
        pause_s = 0.0
        while not self._stopping.wait(pause_s):
            started_s = time.monotonic()
            try:
                cause = self._run_once()
            except OSError as error:  # no room or no memory, for now
                cause = str(error)
            self.exits += 1
            was_steady = time.monotonic() - started_s > _STEADY_AFTER_S
            pause_s = 0.2 if was_steady else min(2 * pause_s + 0.2, _MAX_PAUSE_S)
            if not self._stopping.is_set():
                self._tell(f"{self.name} ended ({cause}); starting it again. Log: {self.log}")

    def _run_once(self) -> str:
        """Return why it ended."""
        if self._needs_room and (full := full_disk(self._folder)):
            return full
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self._starting, self.log.open("ab") as log:
            if self._stopping.is_set():
                return "stopped"
            # In a session of its own, Ctrl-C does not reach it: we stop children in order.
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=self._environment,
                start_new_session=True,
            )
        status = self._process.wait()
        return f"signal {-status}" if status < 0 else self.last_words()

    def _tell(self, news: str) -> None:
        """No restart may wait for a terminal or pipe that is gone, full or not being read."""

        def tell() -> None:
            with suppress(OSError, ValueError), self._telling:
                self._notify(news)

        if not self._telling.locked():
            threading.Thread(target=tell, daemon=True).start()
