"""What a sensor sends: a recording or a simulated scene, at its own pace or at once."""

import hashlib
import itertools
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from bandwatch.blocks import FrameBlock, IqBlock, Stream, cut_blocks
from bandwatch.errors import BandwatchError
from bandwatch.recordings import ReaderOptions, Recording, open_recording
from bandwatch.recordings.sigmf_files import DATA_SUFFIX

if TYPE_CHECKING:
    from bandwatch.simulation.live import LiveScene

SIMULATED = "simulated"
SIMULATED_RATE_HZ, SIMULATED_CENTER_HZ = 2.4e6, 433.92e6
MIN_SIMULATED_RATE_HZ = 100e3
Blocks = Iterator[IqBlock | FrameBlock]


def recorded_blocks(path: str, options: ReaderOptions, sensor: str, is_paced: bool) -> Blocks:
    """Opens the file at once; its errors, then and later, name it. A pipe sets its own pace."""
    try:
        recording = open_recording(path, options)
    except (BandwatchError, OSError) as error:
        raise _about(path, error) from None

    def read() -> Blocks:
        try:
            yield from recording.blocks(sensor, _stream_id(Path(path), options, recording))
        except (BandwatchError, OSError) as error:
            raise _about(path, error) from None

    return paced(read()) if is_paced and recording.duration_s is not None else read()


def _about(path: str, error: Exception) -> BandwatchError:
    return BandwatchError(f"{path}: {getattr(error, 'strerror', None) or error}")


def _stream_id(path: Path, options: ReaderOptions, recording: Recording) -> str:
    """The same for the same file read the same way, so that sending it again adds no results."""
    if recording.duration_s is None:
        return uuid.uuid4().hex
    files = [file for file in (path, path.with_suffix(DATA_SUFFIX)) if file.exists()]
    versions = [(file.resolve(), file.stat().st_size, file.stat().st_ctime_ns) for file in files]
    tunings = [(capture.rate_hz, capture.center_hz) for capture in recording.captures]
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
    return itertools.takewhile(
        lambda block: block.first_sample / block.stream.rate_hz < duration_s, blocks
    )


def paced(blocks: Iterable[IqBlock | FrameBlock]) -> Blocks:
    """Hold each block back until a receiver would have heard its core. It catches up if late."""
    due_s = time.monotonic()
    for block in blocks:
        samples = block.core_samples if isinstance(block, IqBlock) else block.sample_count
        due_s += samples / block.stream.rate_hz
        time.sleep(max(0, due_s - time.monotonic()))
        yield block
