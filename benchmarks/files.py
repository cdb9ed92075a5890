"""How quickly, and in how much memory, the real `bandwatch classify` command reads files.

python -m benchmarks.files [--seconds 60] [--gigabytes 0.2] [--model NAME]
python -m benchmarks.files --gigabytes 10 --folder /var/tmp  # needs twice that much disk
"""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import typer

from bandwatch.simulation.live import LiveScene
from benchmarks.command import cost_of

BUSY_RATE_HZ, SMALL_RATE_HZ = 2_400_000, 250_000
SMALL_FILE_BYTES = 2**18  # what rtl_433 saves of one burst
CU8_BYTES = 2

classify = partial(cost_of, "classify")


def record(scene: LiveScene, folder: Path, byte_count: int) -> Path:
    path = folder / f"scene_{scene.rate_hz:.0f}sps.cu8"
    with path.open("wb") as file:
        for chunk in scene.chunks():
            if not file.write(chunk[: byte_count - file.tell()]):
                break
    return path


def main(
    seconds: float = 60,
    gigabytes: float = 0.2,
    repeats: int = 5,
    model: str = "compact",
    folder: Path | None = None,
) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch, options = Path(name), ("--model", model)
        small = record(LiveScene(0, SMALL_RATE_HZ, signal_count=1), scratch, SMALL_FILE_BYTES)
        print(f"small file, first run: {classify(small, *options)}")
        costs = [classify(small, *options) for _ in range(repeats)]
        median_s = statistics.median_low(cost.wall_s for cost in costs)
        print(f"small file, median:    {next(c for c in costs if c.wall_s == median_s)}")

        scene = LiveScene(0, BUSY_RATE_HZ)
        busy = record(scene, scratch, int(seconds * BUSY_RATE_HZ) * CU8_BYTES)
        cost = classify(busy, *options, "--json", one_core=True)
        print(
            f"{seconds:g} s of five signals at 2.4 MS/s, one core, start-up included: "
            f"{seconds / cost.wall_s:.1f}x real time, {cost}"
        )

        large = record(scene, scratch, int(gigabytes * 1e9))
        cost = classify(large, *options, "--plot", scratch / "plot", "--sigmf", scratch / "copy")
        print(f"{gigabytes:g} GB of the same, with table, plot and SigMF copy: {cost}")


if __name__ == "__main__":
    typer.run(main)
