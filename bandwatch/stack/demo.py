"""A simulated dongle through the pipeline, with each answer beside the truth."""

import math
import time
from collections import Counter, deque
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from bandwatch.client import Config, ServiceError, list_results
from bandwatch.errors import BandwatchError
from bandwatch.joining import join_results
from bandwatch.output.text import printable
from bandwatch.results import UNKNOWN, Result
from bandwatch.sensor import sources
from bandwatch.sensor.uplink import Uplink
from bandwatch.simulation.air import Truth
from bandwatch.simulation.live import LiveScene
from bandwatch.simulation.matching import fit, match
from bandwatch.units import format_hz
from bandwatch.v1 import services_pb2 as api

SENSOR = "demo"
_ROWS_SHOWN = 15
_SETTLING_S = 0.5  # an emission is judged once results reach this far past its end
_MEMORY_S = 10
_DRAIN_S = 30
_REFRESH_S = 0.5
_STYLES = {"right": "green", "right family": "green", "wrong": "red", "missed": "red"}


class Scoreboard:
    """Pairs each transmission with the whole emission that fits it best."""

    def __init__(self, scene: LiveScene) -> None:
        self._scene = scene
        self._pieces: list[Result] = []
        self.judged_until_s = 0.0
        self._rows: deque[tuple[Truth, Result | None, str]] = deque(maxlen=_ROWS_SHOWN)
        self.tally: Counter[str] = Counter()

    def add(self, results: list[Result]) -> None:
        self._pieces += results
        start_s = self.judged_until_s
        end_s = max([start_s, *(piece.emission.end_s - _SETTLING_S for piece in self._pieces)])
        wholes = join_results(self._pieces)
        truths = self._scene.truths_between(max(0, start_s - _MEMORY_S), end_s + _MEMORY_S)
        for truth in sorted(truths, key=lambda truth: truth.start_s + truth.duration_s):
            if start_s < truth.start_s + truth.duration_s <= end_s:
                fitting = [whole for whole in wholes if match(whole.emission, [truth])]
                found = max(fitting, key=lambda whole: fit(whole.emission, truth), default=None)
                self._rows.append((truth, found, _verdict(truth, found)))
                self.tally[_verdict(truth, found)] += 1
        self.tally["unmatched"] += sum(
            start_s < whole.emission.end_s <= end_s and not match(whole.emission, truths)
            for whole in wholes
        )
        self.judged_until_s = end_s
        self._pieces = [piece for piece in self._pieces if piece.emission.end_s > end_s - _MEMORY_S]

    def table(self) -> Table:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in (+self.tally).most_common())
        table = Table(
            title=f"A simulated dongle at {self._scene.rate_hz / 1e6:g} MS/s, through Kafka",
            caption=f"So far: {counts}" if self._rows else "Listening ...",
            box=box.SIMPLE_HEAD,
            collapse_padding=True,
        )
        for heading in "Time", "Sent at", "Sent", "Found at", "Found", "Sure", "Verdict":
            table.add_column(heading, no_wrap=True)
        for truth, found, verdict in self._rows:
            sent_hz = sources.SIMULATED_CENTER_HZ + truth.offset_hz
            cells = [f"{truth.start_s:.1f} s", format_hz(sent_hz, 6), truth.label, "", "", ""]
            if found:
                found_at = format_hz(found.emission.center_hz or 0, 6)
                cells[3:] = found_at, printable(found.label), f"{found.confidence:.0%}"
            table.add_row(*map(Text, cells), Text(verdict, _STYLES.get(verdict, "yellow")))
        return table


def _verdict(truth: Truth, found: Result | None) -> str:
    if found is None:
        return "missed"
    if found.label in (truth.label, UNKNOWN):
        return "right" if found.label == truth.label else UNKNOWN
    return "right family" if found.family == truth.family else "wrong"


def run_demo(config: Config, duration_s: float | None) -> None:
    scene = sources.live_scene(seed=0)
    board = Scoreboard(scene)
    query = api.Query(sensor=SENSOR, since_unix_ns=time.time_ns())
    blocks = sources.paced(sources.simulated_blocks(scene, SENSOR))
    last_s = (duration_s or math.inf) - 2 * _SETTLING_S
    sending: Future[None] = Future()

    def send() -> None:
        try:
            Uplink(config).publish(sources.first_seconds(blocks, duration_s or math.inf))
            sending.set_result(None)
        except Exception as error:
            sending.set_exception(error)

    Thread(target=send, daemon=True).start()
    with Live(board.table(), console=Console(), auto_refresh=False) as live:
        deadline_s = math.inf
        while board.judged_until_s < last_s and time.monotonic() < deadline_s:
            if sending.done():
                sending.result()
                deadline_s = min(deadline_s, time.monotonic() + _DRAIN_S)
            time.sleep(_REFRESH_S)
            with suppress(ServiceError):  # history may be restarting; the query keeps our place
                for page in list_results(config, query):
                    board.add(page)
            live.update(board.table(), refresh=True)
    if board.judged_until_s < last_s:
        raise BandwatchError("the results stopped coming; `bandwatch status` may say why")
