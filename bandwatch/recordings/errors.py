"""What the readers raise."""

from bandwatch.errors import BandwatchError


class RecordingError(BandwatchError):
    """A recording that cannot be read. The caller knows its name, so the message omits it."""
