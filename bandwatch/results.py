"""What Bandwatch found, and what it calls it."""

import enum
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

Kind = Literal["iq", "psd"]  # what an emission was found in: samples, or power sweeps
UNKNOWN = "unknown"
_EPOCH = datetime.fromtimestamp(0, UTC)


class Cut(enum.IntFlag):
    """The edges at which an emission goes on beyond its block."""

    NONE = 0
    START = 1
    END = 2
    LOW = 4
    HIGH = 8


@dataclass(frozen=True, slots=True)
class Emission:
    """The part of one transmission that lies in one block's core."""

    id: str
    source: str
    stream_id: str
    start_s: float
    duration_s: float
    time_unix_ns: int | None  # of the start
    center_hz: float | None
    offset_hz: float
    bandwidth_hz: float
    snr_db: float
    power_dbfs: float
    cut: Cut = Cut.NONE
    excerpt: bytes = field(default=b"", repr=False)  # channelised cs8 samples, scaled to their peak
    excerpt_rate_hz: float = 0.0
    occupancy: float | None = None  # the share of its duration that it was on
    evidence: bytes = field(default=b"", repr=False)  # what the model was shown: see evidence.py
    artefact: str | None = None  # why it was set aside; such are listed only on request
    kind: Kind = "iq"

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @property
    def on_s(self) -> float:
        """How long it was on."""
        return self.duration_s * (1.0 if self.occupancy is None else self.occupancy)


@dataclass
class Tally:
    """What detection found and did not report. One tally may add up many blocks."""

    artefacts: Counter[str] = field(default_factory=Counter)  # by reason, such as "IQ image"
    overflow: int = 0  # emissions beyond a cap; the weakest go


@dataclass(frozen=True, slots=True)
class Result:
    emission: Emission
    label: str
    family: str
    confidence: float
    model: str
    probabilities: dict[str, float] = field(default_factory=dict, repr=False)  # the likeliest few
    out_of_band: bool = False  # from sweeps, and outside the band plan's bands for its label

    def to_json(self) -> dict[str, object]:
        """The fields of one `--json` line."""
        emission = self.emission
        fields: dict[str, object] = {
            "id": emission.id,
            "source": emission.source,
            "kind": emission.kind,
            "start_s": emission.start_s,
            "duration_s": emission.duration_s,
            "center_hz": emission.center_hz,
            "offset_hz": emission.offset_hz,
            "bandwidth_hz": emission.bandwidth_hz,
            "snr_db": emission.snr_db,
            "power_dbfs": emission.power_dbfs,
            "label": self.label,
            "family": self.family,
            "confidence": self.confidence,
            "model": self.model,
            "probabilities": self.probabilities,
            "cut": [str(edge.name).lower() for edge in emission.cut],
        }
        if emission.occupancy is not None:
            fields["occupancy"] = emission.occupancy
        if emission.kind == "psd":
            fields["out_of_band"] = self.out_of_band
        if emission.artefact is not None:
            fields["artefact"] = emission.artefact
        if emission.time_unix_ns is not None:
            time = _EPOCH + timedelta(microseconds=emission.time_unix_ns // 1000)
            fields["time"] = time.isoformat(timespec="microseconds").replace("+00:00", "Z")
        return fields
