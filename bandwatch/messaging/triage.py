"""Runs a stage on each record, and decides whose fault it is when that fails.

- A `BlockError` or `RecordError` is the record's, which is rejected.
- Any other of our errors, or a lack of memory or disk, is the machine's: it is raised.
- Anything else is a bug, which may strike one odd record or every record. The record is held, with
  nothing after it finished, until the stage has worked on a later one. Then it is tried once more,
  and rejected if it fails again. So one record cannot stop a stream, nor a broken stage empty it.
"""

import logging
from collections.abc import Callable
from typing import Generic, TypeVar

from bandwatch.blocks import BlockError
from bandwatch.errors import BandwatchError
from bandwatch.messaging.codec import RecordError
from bandwatch.messaging.topics import MAX_RECORD_BYTES, MIB

Stage = Callable[[bytes], list[bytes]]
Outcome = list[bytes] | Exception  # a record's outputs, or why it is rejected
Place = TypeVar("Place")

MAX_HELD_RECORDS, MAX_HELD_BYTES = 100, 64 * MIB
_POISON = BlockError, RecordError
_log = logging.getLogger(__name__)


class Triage(Generic[Place]):
    def __init__(self, stage: Stage, report_warning: Callable[[str], None]) -> None:
        self._stage, self._report_warning = stage, report_warning
        self._held: list[tuple[Place, bytes]] = []

    def take(self, place: Place, record: bytes) -> list[tuple[Place, Outcome]]:
        """The records that are settled now, in the order in which they came."""
        outcome = self._try(record)
        if not isinstance(outcome, Exception):
            held, self._held = self._held, []
            if held:
                self._report_warning("")
            return [*((earlier, self._try(again)) for earlier, again in held), (place, outcome)]
        if isinstance(outcome, _POISON) and not self._held:
            return [(place, outcome)]
        if not self._held:
            _log.error("the stage failed on a valid record", exc_info=outcome)
            self._report_warning(f"a record is held until a later one works: {outcome!r:.200}")
        self._held.append((place, record))
        held_bytes = sum(len(record) for _, record in self._held)
        if len(self._held) >= MAX_HELD_RECORDS or held_bytes >= MAX_HELD_BYTES:
            raise BandwatchError(f"the stage failed on {len(self._held)} records in a row")
        return []

    def forget(self, is_void: Callable[[Place], bool]) -> None:
        """Let go of the held records whose places will be read again."""
        self._held = [(place, record) for place, record in self._held if not is_void(place)]
        if not self._held:
            self._report_warning("")

    def _try(self, record: bytes) -> Outcome:
        try:
            outputs = self._stage(record)
        except _POISON as cause:
            return cause
        except (BandwatchError, OSError, MemoryError):
            raise
        except Exception as bug:
            return bug
        if any(len(output) > MAX_RECORD_BYTES for output in outputs):
            return RecordError(f"its output is over the limit of {MAX_RECORD_BYTES} bytes")
        return outputs
