"""A training's state on disk, beside where its bundle will be, so that it can be resumed."""

import pickle
import time
from pathlib import Path
from typing import Any

import torch

from bandwatch.training.loop import Trainer, TrainingError

FORMAT_VERSION = 1
INTERVAL_S = 10.0


class Checkpoint:
    def __init__(self, bundle_dir: Path, settings: dict[str, Any]) -> None:
        self.path = bundle_dir.with_name(f"{bundle_dir.name}.checkpoint")
        self._settings = settings | {"format_version": FORMAT_VERSION}
        self._saved_at_s = -INTERVAL_S

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
            settings, state = dict(saved["settings"]), dict(saved["state"])
        except (RuntimeError, pickle.UnpicklingError, EOFError, LookupError, OSError) as error:
            raise TrainingError(f"{self.path} is damaged; delete it to start afresh") from error
        if changed := [key for key, value in self._settings.items() if settings.get(key) != value]:
            raise TrainingError(
                f"{self.path} is from a training that differs in {', '.join(changed)}; "
                "repeat that command to resume, or delete the file to start afresh"
            )
        return state

    def save_if_due(self, trainer: Trainer) -> None:
        if time.monotonic() - self._saved_at_s < INTERVAL_S:
            return
        partial = self.path.with_name(f"{self.path.name}.partial")
        torch.save({"settings": self._settings, "state": trainer.state()}, partial)
        partial.replace(self.path)
        self._saved_at_s = time.monotonic()
