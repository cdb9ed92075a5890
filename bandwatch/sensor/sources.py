"""What a sensor sends: a recording or a simulated scene, at its own pace or at once."""

import hashlib
import itertools
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from bandwatch.blocks import FrameBlock, IqBlock, Stream, cut_blocks
from bandwatch.errors import BandwatchError
from bandwatch.recordings import ReaderOptions, Recording
from bandwatch.recordings.inputs import Input
from bandwatch.recordings.opening import read_recording
from bandwatch.recordings.sigmf_files import DATA_SUFFIX
from bandwatch.sweeps.blocks import PsdBlock, PsdStream
from bandwatch.sweeps.opening import is_sweep_log, log_blocks

if TYPE_CHECKING:
    from bandwatch.simulation.live import LiveScene

SIMULATED = "simulated"
SIMULATED_RATE_HZ, SIMULATED_CENTER_HZ = 2.4e6, 433.92e6
MIN_SIMULATED_RATE_HZ = 100e3
Blocks = Iterator[IqBlock | FrameBlock | PsdBlock]


def recorded_blocks(path: str, options: ReaderOptions, sensor: str, is_paced: bool) -> Blocks:
    """Opens the file at once; its errors, then and later, name it. A pipe sets its own pace."""
    try:
        source = Input(path)
        recording = None if is_sweep_log(source, options) else read_recording(source, options)
    except (BandwatchError, OSError) as error:
        raise _about(path, error) from None

    def read() -> Blocks:
        try:
            stream_id = _stream_id(source, options, recording)
            if recording:
                yield from recording.blocks(sensor, stream_id)
            else:
                yield from log_blocks(source, PsdStream(sensor, stream_id))
        except (BandwatchError, OSError) as error:
            raise _about(path, error) from None

    return paced(read()) if is_paced and source.size else read()


def _about(path: str, error: Exception) -> BandwatchError:
    return BandwatchError(f"{path}: {getattr(error, 'strerror', None) or error}")


def _stream_id(source: Input, options: ReaderOptions, recording: Recording | None) -> str:
    """The same for the same file read the same way, so that sending it again adds no results."""
    if source.size is None:
        return uuid.uuid4().hex
    path = source.path
    files = [file for file in (path, path.with_suffix(DATA_SUFFIX)) if file.exists()]
    versions = [(file.resolve(), file.stat().st_size, file.stat().st_ctime_ns) for file in files]
    tunings = recording and [(capture.rate_hz, capture.center_hz) for capture in recording.captures]
    return hashlib.sha256(ascii((versions, tunings, options)).encode()).hexdigest()[:32]


def live_scene(seed: int, rate_hz: float | None = None) -> "LiveScene":
    from bandwatch.simulation.live import LiveScene  # loads SciPy, which a recording never needs

    if rate_hz is not None and rate_hz < MIN_SIMULATED_RATE_HZ:
        raise BandwatchError(f"a simulated scene needs a rate of {MIN_SIMULATED_RATE_HZ:g} or more")
    return LiveScene(seed, rate_hz or SIMULATED_RATE_HZ)


def simulated_blocks(scene: "LiveScene", sensor: str, center_hz: float | None = None) -> Blocks:
    """A new, endless stream that starts now."""
    center_hz = SIMULATED_CENTER_HZ if center_hz is None else center_hz
    stream = Stream(sensor, uuid.uuid4().hex, "cu8", scene.rate_hz, center_hz, time.time_ns())
    return cut_blocks(stream, scene.chunks())


def first_seconds(blocks: Blocks, duration_s: float) -> Blocks:
    """The blocks that start within `duration_s`."""
    return itertools.takewhile(lambda block: block.start_s < duration_s, blocks)


def paced(blocks: Iterable[IqBlock | FrameBlock | PsdBlock]) -> Blocks:
    """Hold each block back until a receiver would have heard its core. It catches up if late."""
    started_s = due_s = time.monotonic()
    for block in blocks:
        if isinstance(block, PsdBlock):
            due_s = started_s + block.times_s[-1]
        else:
            samples = block.core_samples if isinstance(block, IqBlock) else block.sample_count
            due_s += samples / block.stream.rate_hz
        time.sleep(max(0, due_s - time.monotonic()))
        yield block
