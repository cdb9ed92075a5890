"""Follow the results of a deployment through its restarts."""

import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import compress

import grpc
import numpy as np

from bandwatch.client.calls import list_results
from bandwatch.client.channel import ServiceError
from bandwatch.client.config import Config
from bandwatch.errors import BandwatchError
from bandwatch.results import Result
from bandwatch.v1 import services_pb2 as api

RETRY_PAUSE_S = 0.5
_REMEMBERED_IDS = 2**21  # twice what history keeps by default, at 8 bytes each
_REFUSALS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNAUTHENTICATED,
)


def follow_results(
    load_config: Callable[[], Config], query: api.Query, report: Callable[[str], None]
) -> Iterator[list[Result]]:
    """Yield pages of all that matches, now and later, and each result once.

    History must answer at first. From then on it is waited for, with a word to `report`, at the
    address that `load_config` gives by then.
    """
    config = load_config()
    _check_reachable(config)
    # The hashes of the ids, as an index that was rebuilt sends its results again. No hash is -1.
    given = array("q", [-1])
    while True:
        earlier = np.sort(given)
        try:
            for page in list_results(config, query, follow=True):
                hashes = np.array([hash(result.emission.id) for result in page], np.int64)
                is_new = earlier.take(np.searchsorted(earlier, hashes), mode="clip") != hashes
                given.frombytes(hashes[is_new].tobytes())
                if len(given) > 2 * _REMEMBERED_IDS:
                    del given[:-_REMEMBERED_IDS]
                if is_new.any():
                    yield list(compress(page, is_new))
        except ServiceError as error:
            if error.code in _REFUSALS:
                raise
            report(f"{error}; waiting for it")
        config = _once_reachable(load_config, config)
        report("history is back")


def _check_reachable(config: Config) -> None:
    next(list_results(config, api.Query(newest_first=True, limit=1)))


def _once_reachable(load_config: Callable[[], Config], config: Config) -> Config:
    while True:
        time.sleep(RETRY_PAUSE_S)
        with suppress(BandwatchError):  # a stack that is starting may not have written it yet
            config = load_config()
        try:
            _check_reachable(config)
        except ServiceError as error:
            if error.code in _REFUSALS:
                raise
        else:
            return config
