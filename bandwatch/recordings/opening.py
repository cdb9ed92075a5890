"""Choose the reader for a file."""

from os import PathLike

from bandwatch.recordings.errors import RecordingError
from bandwatch.recordings.inputs import Input
from bandwatch.recordings.npy import is_npy, open_npy
from bandwatch.recordings.options import ReaderOptions
from bandwatch.recordings.raw import open_raw
from bandwatch.recordings.recording import Recording
from bandwatch.recordings.sigmf import is_sigmf, open_sigmf
from bandwatch.recordings.sigmf_files import DATA_SUFFIX
from bandwatch.recordings.wav import is_wav, open_wav


def open_recording(path: str | PathLike[str], options: ReaderOptions | None = None) -> Recording:
    """Read what describes the file; its samples are read later, by `blocks`. `-` is stdin."""
    return read_recording(Input(path), options or ReaderOptions())


def read_recording(source: Input, options: ReaderOptions) -> Recording:
    """For a caller that has already looked at the input's `head`."""
    if is_sigmf(source):
        try:
            return open_sigmf(source, options)
        except RecordingError:
            is_described = options.format and options.rate_hz
            if not (is_described and source.path.suffix.lower() == DATA_SUFFIX):
                raise
    elif is_wav(source, options):
        return open_wav(source, options)
    elif is_npy(source):
        return open_npy(source, options)
    return open_raw(source, options)
