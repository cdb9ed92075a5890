"""Runs a service, found by its entry point, as the whole of a process.

Nothing is acknowledged or committed before it is safe, so a service may be killed at any moment.
What it does on SIGTERM only spares the others a wait, and is cut short if it hangs.
"""

import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import NoReturn

from bandwatch.errors import BandwatchError
from bandwatch.serving.heap import keep_freed_memory
from bandwatch.serving.settings import Settings

Main = Callable[[Settings], NoReturn]

STOP_TIMEOUT_S = 8  # container runtimes kill after 10
_log = logging.getLogger(__name__)
_farewells: list[Callable[[], object]] = []
_ending = threading.Lock()  # whoever takes it ends the process


def find_service(name: str) -> Main:
    services = entry_points(group="bandwatch.services")
    if name not in services.names:
        raise BandwatchError(f"{name!r} is not one of: {', '.join(sorted(services.names))}")
    main: Main = services[name].load()
    return main


def on_stop(farewell: Callable[[], object]) -> None:
    """Have `farewell` called on SIGTERM or Ctrl-C, before those that were added earlier."""
    _farewells.append(farewell)


def run_service(main: Main, settings: Settings) -> NoReturn:
    keep_freed_memory()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("bandwatch").setLevel(logging.INFO)
    # These log each failed try. A failure that matters reaches us as an exception.
    for chatty in "kafka", "aiokafka":
        logging.getLogger(chatty).setLevel(logging.CRITICAL + 1)
    logging.getLogger("faust").setLevel(logging.ERROR)  # it warns of its own bookkeeping
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, _begin_to_stop)
    run_or_exit(lambda: main(settings))


def run_or_exit(work: Callable[[], object]) -> NoReturn:
    """Do work that should never end. If it does, on any thread, the process ends with it."""
    last_words = ""
    try:
        work()
    except (BandwatchError, OSError) as error:
        last_words = f"bandwatch: {error}\n"
    except BaseException:
        last_words = traceback.format_exc()
    with _ending:
        try:
            print(last_words, end="", file=sys.stderr, flush=True)
        finally:  # the log's disk may be full
            os._exit(1)


def _begin_to_stop(*_: object) -> None:
    if _ending.acquire(blocking=False):
        threading.Timer(STOP_TIMEOUT_S, os._exit, [0]).start()
        threading.Thread(target=_stop).start()


def _stop() -> None:
    for farewell in reversed(_farewells):
        try:
            farewell()
        except Exception as error:
            _log.warning("while stopping: %s", str(error) or repr(error))
    os._exit(0)
