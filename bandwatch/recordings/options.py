"""What the user says about a recording, which overrides what the recording says of itself."""

from dataclasses import dataclass

from bandwatch.blocks import BlockError, check_center, check_rate
from bandwatch.recordings.encodings import Encoding, parse_encoding
from bandwatch.recordings.errors import RecordingError


@dataclass(frozen=True)
class ReaderOptions:
    rate_hz: float | None = None
    center_hz: float | None = None
    format: str | None = None
    swap_iq: bool = False

    @property
    def encoding(self) -> Encoding | None:
        return parse_encoding(self.format) if self.format else None

    def choose_rate_hz(self, *stated_hz: float | None) -> float:
        """The option, or else the first rate that the recording states."""
        rate_hz = self.rate_hz if self.rate_hz is not None else next(filter(None, stated_hz), None)
        if rate_hz is None:
            raise RecordingError("the sample rate is unknown; give --rate, such as --rate 2.4M")
        try:
            check_rate(rate_hz)
        except BlockError as error:
            raise RecordingError(f"{error}; give the right --rate") from None
        return rate_hz

    def choose_center_hz(self, *stated_hz: float | None) -> float | None:
        """Likewise. Recorders write 0 when they do not know the tuning."""
        center_hz = (
            next(filter(None, stated_hz), None) if self.center_hz is None else self.center_hz
        )
        try:
            check_center(center_hz)
        except BlockError as error:
            raise RecordingError(f"{error}; give the right --center") from None
        return center_hz
