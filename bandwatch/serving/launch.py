"""Runs a service, found by its entry point, as the whole of a process.

Services are crash-only. Nothing is acknowledged or committed before it is safe, so stopping is
the same as being killed, and there is no shutdown path to get wrong or to hang in.
"""

import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import NoReturn

from bandwatch.errors import BandwatchError
from bandwatch.serving.settings import Settings

Main = Callable[[Settings], NoReturn]


def find_service(name: str) -> Main:
    services = entry_points(group="bandwatch.services")
    if name not in services.names:
        raise BandwatchError(f"{name!r} is not one of: {', '.join(sorted(services.names))}")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    main: Main = services[name].load()
    return main


def run_service(main: Main, settings: Settings) -> NoReturn:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("bandwatch").setLevel(logging.INFO)
    # These log each failed try. A failure that matters reaches us as an exception.
    for chatty in "kafka", "aiokafka":
        logging.getLogger(chatty).setLevel(logging.CRITICAL + 1)
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: os._exit(0))
    try:
        main(settings)
    except (BandwatchError, OSError) as error:
        print(f"bandwatch: {error}", file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
    os._exit(1)
