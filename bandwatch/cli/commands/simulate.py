"""`bandwatch simulate`: write simulated scenes as annotated SigMF."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from typer import Option

from bandwatch.blocks import Stream
from bandwatch.cli.options import CenterOption, hz
from bandwatch.errors import BandwatchError
from bandwatch.output.sigmf import write_sigmf
from bandwatch.recordings import Annotation
from bandwatch.simulation.labels import FAMILY_OF
from bandwatch.simulation.scenes import SIGNAL_LABELS, random_scene

app = typer.Typer()

MIN_SAMPLES, MAX_SAMPLES = 2**14, 2**24


@app.command()
def simulate(
    out: Annotated[Path, typer.Argument(help="A folder for the recordings.")],
    count: Annotated[int, Option(min=1, help="How many scenes.")] = 1,
    rate: Annotated[float, Option(parser=hz, metavar="HZ", help="Sample rate.")] = 250e3,
    center: CenterOption = None,
    seconds: Annotated[float, Option(help="The length of each scene.")] = 0.25,
    label: Annotated[
        list[str] | None, Option(help="Send only this label or family; may be repeated.")
    ] = None,
    min_snr: Annotated[float, Option(min=-30, max=80, help="In dB, in a signal's band.")] = 10,
    max_snr: Annotated[float, Option(min=-30, max=80, help="In dB, in a signal's band.")] = 35,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same scenes.")] = 0,
) -> None:
    """Write scenes of one to five signals, heard by a cheap receiver, as annotated SigMF."""
    Stream("", "", "cf32", rate, center)  # refuses a rate or frequency that no receiver has
    if not MIN_SAMPLES <= seconds * rate <= MAX_SAMPLES:
        raise BandwatchError(
            f"at this rate --seconds must be from {MIN_SAMPLES / rate:.3g} "
            f"to {MAX_SAMPLES / rate:.3g}; for more signals, raise --count"
        )
    if not min_snr <= max_snr:
        raise BandwatchError(f"--min-snr {min_snr:g} is above --max-snr {max_snr:g}")
    labels = [member for name in label for member in _members(name)] if label else SIGNAL_LABELS
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        scene = random_scene(rng, rate, round(seconds * rate), labels, (min_snr, max_snr))
        notes = [
            Annotation(
                t.start_s, t.duration_s, t.offset_hz, t.bandwidth_hz, t.label, f"{t.snr_db:.1f} dB"
            )
            for t in scene.truths
        ]
        name = out / f"scene-{seed}-{index:04}"
        path = write_sigmf(name, scene.samples, rate, center, notes, "Simulated by Bandwatch")
        print(f"{path}: {', '.join(truth.label for truth in scene.truths)}")


def _members(name: str) -> list[str]:
    """The label of that name, or else the family's labels."""
    wanted = name.strip().upper()
    if wanted in SIGNAL_LABELS:
        return [wanted]
    if members := [label for label in SIGNAL_LABELS if FAMILY_OF[label] == wanted]:
        return members
    raise BandwatchError(f"cannot simulate {name!r}; choose from {', '.join(SIGNAL_LABELS)}")
