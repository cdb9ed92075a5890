"""Where `--plot` and `--sigmf` put their files."""

import os
from collections.abc import Sequence
from pathlib import Path

from bandwatch.errors import BandwatchError
from bandwatch.recordings.inputs import STANDARD_INPUT
from bandwatch.recordings.sigmf_files import META_SUFFIX

PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
SIGMF_SUFFIXES = (META_SUFFIX,)


def plan_targets(
    option: str, value: str | None, names: Sequence[str], suffixes: tuple[str, ...]
) -> Sequence[Path | None]:
    """One path for each input. `value` is a folder if it is one, ends in a slash or serves many."""
    if value is None:
        return [None] * len(names)
    path = Path(value)
    has_suffix = path.suffix.lower() in suffixes
    if path.is_file() and not has_suffix:
        # As in `--plot *.cu8`, which would swallow the first recording.
        raise BandwatchError(f"{option} takes the name to write to, but {value} exists already")
    if len(names) > 1 and has_suffix:
        raise BandwatchError(f"with several recordings, {option} takes a folder")
    if len(names) == 1 and not (path.is_dir() or value.endswith(("/", os.sep))):
        return [path if has_suffix else path.with_name(path.name + suffixes[0])]
    targets: dict[str, Path] = {}  # by a name without case, which some file systems ignore
    for name in names:
        stem = unique = "stdin" if name == STANDARD_INPUT else Path(name).stem
        copies = 1
        while unique.casefold() in targets:
            unique = f"{stem}-{(copies := copies + 1)}"
        targets[unique.casefold()] = path / (unique + suffixes[0])
    return list(targets.values())
