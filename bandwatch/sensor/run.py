"""A sensor at work: its source, what it makes of it, its spool, its uplink and its reports."""

import hashlib
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from bandwatch.client import Config
from bandwatch.errors import BandwatchError
from bandwatch.output.omissions import warn_of_overflow
from bandwatch.output.progress import with_progress
from bandwatch.output.text import printable
from bandwatch.sensor.backlog import Backlog
from bandwatch.sensor.health import Notify
from bandwatch.sensor.meter import Meter
from bandwatch.sensor.reporter import Reporter
from bandwatch.sensor.sources import Blocks, Source, first_seconds
from bandwatch.sensor.spool import Spool
from bandwatch.sensor.uplink import PATIENCE_S, Uplink
from bandwatch.sweeps.reduction import reduce_to_psd
from bandwatch.v1 import sensors_pb2 as pb
from bandwatch.version import installed_version

if TYPE_CHECKING:
    from bandwatch.sensor.edge import Edge

_MAX_PROBLEM_LENGTH = 300
_OVERDUE_S = 10
_ESTABLISHED_S = 60


@dataclass(frozen=True)
class Plan:
    name: str
    spool_dir: Path
    spool_limit_bytes: int
    sends_psd: bool = False
    has_squelch: bool = False
    is_edge: bool = False
    sends_excerpts: bool = True
    label: str | None = None
    position: pb.Position | None = None
    duration_s: float | None = None
    patience_s: float = PATIENCE_S

    @property
    def own_dir(self) -> Path:
        """One folder for each name, and for each label: a token may be refused labelled blocks."""
        digest = hashlib.sha256(ascii((self.name, self.label)).encode()).hexdigest()[:8]
        return self.spool_dir / f"{quote(self.name, safe='')[:64]}-{digest}"


class Sensor:
    def __init__(self, config: Config, plan: Plan, notify: Notify) -> None:
        self._config, self._plan = config, plan
        self.uplink = Uplink(config, plan.patience_s, notify)
        self.health, self.meter, self.stop = self.uplink.health, Meter(), threading.Event()
        self.was_stopped = False  # before its source ended
        self.is_interrupted = False  # by a person, who will not be surprised that it falls silent
        self.dropped_blocks = 0  # of this run, once it has ended
        self._edge: Edge | None = None

    def run(self, source: Source) -> None:
        """Until the source has ended and all is acknowledged, or until `stop`."""
        plan, health = self._plan, self.health
        spool = Spool(plan.own_dir, plan.spool_limit_bytes, health) if source.is_live() else None
        dropped_before, is_finished = health.losses.dropped_blocks, False
        backlog = Backlog(health, spool)
        reporter = Reporter(
            self._config, health, lambda: self._describe(source, backlog), self._on_reply
        )
        reporter.start()
        try:
            if plan.is_edge:
                self._start_edge(source, reporter)
            self.uplink.send(self._records(source), backlog, source.is_live, self.stop)
            self.was_stopped = self.stop.is_set()
            is_finished = self._has_finished(source, reporter.uptime_s)
        except BaseException as error:
            is_finished = not source.is_live()
            health.note_end(str(error))
            raise
        finally:
            self.stop.set()
            backlog.close()
            self.dropped_blocks = health.losses.dropped_blocks - dropped_before
            reporter.close(is_finished)
            if self._edge:
                warn_of_overflow(plan.name, self._edge.tally)
            if spool:
                spool.close(is_finished)
                if size_mb := spool.size_bytes / 1e6:
                    health.notify(f"{size_mb:.3g} MB wait in the spool for the next run")

    def _has_finished(self, source: Source, uptime_s: float) -> bool:
        """Or else it is expected back: it was shut down, or the program that fed it has died."""
        if self.was_stopped:
            return self.is_interrupted
        return not source.is_live() or bool(self._plan.duration_s) or uptime_s < _ESTABLISHED_S

    def _start_edge(self, source: Source, reporter: Reporter) -> None:
        from bandwatch.sensor.edge import Edge  # loads ONNX Runtime

        kind = "psd" if source.has_sweeps or self._plan.sends_psd else "iq"
        folder = self._plan.spool_dir / f"{self._plan.own_dir.name}.models"
        self._edge = Edge(self._config, self.health, kind, folder if source.is_live() else None)
        try:
            reporter.report_now()
            self._edge.catch_up()
        except BandwatchError:
            if not source.is_live():  # a live one starts without the server
                raise
        self._edge.follow()

    def _on_reply(self, live: pb.LiveModels) -> None:
        if self._edge:
            self._edge.want(live.ids)

    def _records(self, source: Source) -> Iterator[bytes]:
        plan, blocks = self._plan, source.blocks
        if plan.duration_s is not None:
            blocks = first_seconds(blocks, plan.duration_s)
        blocks = with_progress(self.meter.watch(blocks), plan.name, plan.duration_s)
        if plan.has_squelch:
            from bandwatch.sensor.squelch import squelched

            blocks = squelched(blocks)
        if plan.sends_psd:
            blocks = reduce_to_psd(blocks)
        if self._edge:
            return self._edge.records(blocks, plan.sends_excerpts)
        return self.uplink.encoded(_labelled(blocks, plan.label) if plan.label else blocks)

    def _describe(self, source: Source, backlog: Backlog) -> pb.SensorReport:
        plan = self._plan
        modes = {
            "edge": plan.is_edge,
            "squelch": plan.has_squelch,
            "psd": plan.sends_psd or source.has_sweeps,
        }
        problem = self.health.problem
        if not problem and source.is_live() and self.meter.is_overdue(_OVERDUE_S):
            problem = "its source has stopped giving samples"
        report = pb.SensorReport(
            name=plan.name,
            mode=next((mode for mode, is_on in modes.items() if is_on), "iq"),
            problem=printable(problem)[:_MAX_PROBLEM_LENGTH],
            spool_bytes=backlog.size_bytes,
            spool_limit_bytes=plan.spool_limit_bytes * source.is_live(),
            sent_bytes=self.uplink.acknowledged_bytes,
            model=self._edge.model.id if self._edge else "",
            overflow_emissions=self._edge.tally.overflow if self._edge else 0,
            version=installed_version(),
            position=plan.position,
            **asdict(self.health.losses),
        )
        self.meter.read_into(report)
        return report


def _labelled(blocks: Blocks, label: str) -> Blocks:
    for block in blocks:
        yield replace(block, stream=replace(block.stream, label=label))  # type: ignore[arg-type]
