"""What detection found and did not report, since this process started."""

import threading

from prometheus_client import Counter

from bandwatch.results import Tally
from bandwatch.v1 import services_pb2 as api

_ARTEFACTS = Counter("bandwatch_artefacts", "Set aside as the receiver's own doing", ["reason"])
_OVERFLOW = Counter("bandwatch_overflow_emissions", "Left out, past the cap on one block")


class LeftOut:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._total, self._turn = Tally(), threading.Lock()

    def add(self, tally: Tally) -> None:
        with self._turn:
            self._total.artefacts.update(tally.artefacts)
            self._total.overflow += tally.overflow
        for reason, count in tally.artefacts.items():
            _ARTEFACTS.labels(reason).inc(count)
        _OVERFLOW.inc(tally.overflow)

    def added_to(self, status: api.Status) -> api.Status:
        with self._turn:
            status.artefacts.update(self._total.artefacts)
            status.overflow_emissions = self._total.overflow
        return status
