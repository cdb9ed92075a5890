"""The roster as metrics. A sensor's series last only as long as it is listed and unfinished."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bandwatch.fleet.roster import Roster

# By name: the report's field, and what it means.
_GAUGES = {
    "spool_bytes": ("spool_bytes", "Not yet acknowledged"),
    "spool_limit_bytes": ("spool_limit_bytes", "What the spool may hold"),
    "clipped_ratio": ("clipped_share", "Share of I and Q values at full scale"),
    "cpu_ratio": ("cpu_share", "Share of one core"),
    "temperature_celsius": ("temperature_c", "Of the processor"),
}
_COUNTERS = {
    "samples": ("heard_samples", "Heard, whether or not they were sent"),
    "sent_bytes": ("sent_bytes", "Acknowledged"),
    "gaps": ("gaps", "Breaks in the samples"),
    "gap_seconds": ("gap_s", "The length of the gaps"),
    "dropped_blocks": ("dropped_blocks", "Lost from a full or damaged spool"),
    "overflow_emissions": ("overflow_emissions", "Left out in edge mode, past a block's cap"),
}


class SensorMetrics(Collector):
    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def collect(self) -> Iterator[Metric]:
        sensors = [one for one in self._roster.listing().sensors if one.state != "finished"]
        reporting = [one for one in sensors if one.HasField("report")]
        seen_s = {one.name: one.last_seen_unix_ns / 1e9 for one in sensors}
        yield _family("last_seen_timestamp_seconds", "Its last report or block", seen_s)
        healthy = {one.name: float(one.state == "ok") for one in sensors}
        yield _family("healthy", "1 if it is heard from and reports no problem", healthy)
        skews_s = {one.name: one.clock_skew_s for one in reporting}
        yield _family("clock_skew_seconds", "How far its clock is ahead", skews_s)
        for name, (field, meaning) in (_GAUGES | _COUNTERS).items():
            values = {
                one.name: getattr(one.report, field)
                for one in reporting
                if field != "temperature_c" or one.report.HasField("temperature_c")
            }
            yield _family(name, meaning, values)


def _family(name: str, meaning: str, by_sensor: dict[str, float]) -> Metric:
    kind = CounterMetricFamily if name in _COUNTERS else GaugeMetricFamily
    family = kind(f"bandwatch_sensor_{name}", meaning, labels=["sensor"])
    for sensor, value in by_sensor.items():
        family.add_metric([sensor], value)
    return family
