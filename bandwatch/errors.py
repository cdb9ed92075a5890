"""The base of every error that is the user's to fix."""


class BandwatchError(Exception):
    """Its message is one line that names the cause; it is shown without a traceback."""
