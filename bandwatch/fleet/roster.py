"""The known sensors and their newest reports, the same in every ingest and after a restart."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from urllib.parse import unquote

from bandwatch.fleet.limits import LimitError
from bandwatch.v1 import sensors_pb2 as pb

SILENT_S = 30
SPECTRA_KEPT = 120
_KEY_PREFIX = "sensor/"
_NOTE_INTERVAL_S = 10  # for a client that publishes and never reports
_REPORTS_COMPARED = 8


def state_of(sensor: pb.Sensor, now_unix_ns: int) -> str:
    if sensor.report.is_finished:
        return "finished"
    if abs(now_unix_ns - sensor.last_seen_unix_ns) >= SILENT_S * 10**9:
        return "silent"
    return "unwell" if sensor.report.problem else "ok"


class Roster:
    """It writes through `put` to the `sensors` table, whose changes must come back to `take`."""

    def __init__(self, put: Callable[[str, bytes | None], None], max_sensors: int) -> None:
        self._put, self._max_sensors = put, max_sensors
        self._turn = threading.Lock()
        self._sensors: dict[str, pb.Sensor] = {}
        self._spectra: dict[str, deque[tuple[int, bytes]]] = {}
        self._addresses: dict[str, deque[str]] = {}  # of each name's last reports

    def take(self, key: str, value: bytes | None) -> None:
        name = key.removeprefix(_KEY_PREFIX)
        with self._turn:
            if value is None:
                self._sensors.pop(name, None)
                self._spectra.pop(name, None)
                self._addresses.pop(name, None)
                return
            sensor = self._sensors[name] = pb.Sensor.FromString(value)
            if sensor.address:
                addresses = self._addresses.setdefault(name, deque(maxlen=_REPORTS_COMPARED))
                addresses.append(sensor.address)
            if sensor.report.HasField("spectrum"):
                spectra = self._spectra.setdefault(name, deque(maxlen=SPECTRA_KEPT))
                # The cursor must rise even if the clock of an ingest does not.
                cursor = max(sensor.last_seen_unix_ns, spectra[-1][0] + 1 if spectra else 0)
                spectra.append((cursor, sensor.report.spectrum.SerializeToString()))
                sensor.report.ClearField("spectrum")

    def note_report(self, report: pb.SensorReport, peer: str = "") -> None:
        """`peer` is the caller as gRPC names it, such as ipv4:192.168.1.5:40000."""
        now_ns = time.time_ns()
        skew_s = (report.sent_unix_ns - now_ns) / 1e9
        self._write(
            pb.Sensor(
                name=report.name,
                last_seen_unix_ns=now_ns,
                clock_skew_s=skew_s,
                report=report,
                address=unquote(peer.partition(":")[2]),
            )
        )

    def note_block(self, name: str) -> None:
        known, now_ns = self._sensors.get(name), time.time_ns()
        if not known or abs(now_ns - known.last_seen_unix_ns) > _NOTE_INTERVAL_S * 10**9:
            self._write(pb.Sensor(name=name, last_seen_unix_ns=now_ns))

    def _write(self, sensor: pb.Sensor) -> None:
        displaced = []
        with self._turn:
            if sensor.name not in self._sensors:
                displaced = self._make_room(sensor.last_seen_unix_ns)
                self._sensors[sensor.name] = pb.Sensor(  # holds its place until the change is back
                    name=sensor.name, last_seen_unix_ns=sensor.last_seen_unix_ns
                )
        for name in displaced:
            self._put(_KEY_PREFIX + name, None)
        self._put(_KEY_PREFIX + sensor.name, sensor.SerializeToString())

    def _make_room(self, now_unix_ns: int) -> list[str]:
        """The finished go first, and then the longest silent."""
        if (surplus := len(self._sensors) + 1 - self._max_sensors) <= 0:
            return []
        gone = sorted(
            (state, sensor.last_seen_unix_ns, name)
            for name, sensor in self._sensors.items()
            if (state := state_of(sensor, now_unix_ns)) in ("finished", "silent")
        )
        if len(gone) < surplus:
            raise LimitError(
                f"{self._max_sensors} sensors are active, which is all that "
                "BANDWATCH_MAX_SENSORS allows"
            )
        return [self._sensors.pop(name).name for _, _, name in gone[:surplus]]

    def forget(self, name: str) -> None:
        self._put(_KEY_PREFIX + name, None)

    def __contains__(self, name: str) -> bool:
        return name in self._sensors

    def _heard(self) -> list[pb.Sensor]:
        with self._turn:
            sensors, now_ns = list(self._sensors.values()), time.time_ns()
        return [sensor for sensor in sensors if state_of(sensor, now_ns) in ("ok", "unwell")]

    def live_names(self) -> set[str]:
        """Those that would lose samples by waiting. Only such a sensor has a spool."""
        return {sensor.name for sensor in self._heard() if sensor.report.spool_limit_bytes}

    def clashes(self) -> dict[str, str]:
        """What to say of each name under which two sensors report at once."""
        clashes = {}
        for sensor in self._heard():
            with self._turn:
                addresses = list(self._addresses.get(sensor.name, ()))
            # One that restarts or reconnects moves on to a new port. Two take turns.
            turns = [address for address, _ in itertools.groupby(addresses)]
            if len(turns) - len(set(turns)) >= 2:
                places = " and ".join(sorted(set(turns)))
                clashes[sensor.name] = f"two sensors have this id, at {places}; give each its own"
        return clashes

    def listing(self) -> pb.SensorList:
        with self._turn:
            sensors = [self._sensors[name] for name in sorted(self._sensors)]
            listing = pb.SensorList(sensors=sensors, now_unix_ns=time.time_ns())
        clashes = self.clashes()
        for sensor in listing.sensors:
            if clash := clashes.get(sensor.name):
                sensor.report.problem = "; ".join(filter(None, [clash, sensor.report.problem]))
            sensor.state = state_of(sensor, listing.now_unix_ns)
        return listing

    def spectra(self, name: str, after: int) -> pb.Spectra:
        with self._turn:
            newer = [kept for kept in self._spectra.get(name, ()) if kept[0] > after]
        spectra = [pb.Spectrum.FromString(spectrum) for _, spectrum in newer]
        return pb.Spectra(spectra=spectra, cursor=newer[-1][0] if newer else after)
