"""Readers for the files that people have. They stream, so that any size takes little memory."""

from bandwatch.recordings.opening import open_recording
from bandwatch.recordings.options import ReaderOptions
from bandwatch.recordings.recording import Annotation, Recording

__all__ = ["Annotation", "ReaderOptions", "Recording", "open_recording"]
