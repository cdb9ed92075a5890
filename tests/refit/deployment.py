"""Train's parts in one process, with lists in place of Kafka's tables."""

import json
import shutil
from collections import defaultdict
from functools import partial

from bandwatch import load_model
from bandwatch.analysis import analyse
from bandwatch.labels.book import LabelBook
from bandwatch.messaging.topics import LABELLED
from bandwatch.models import bundle
from bandwatch.refit import child, job, registry, trainer
from bandwatch.refit.simulated import simulated_for
from bandwatch.serving import live_models
from bandwatch.serving.settings import load_settings
from bandwatch.v1 import training_pb2 as pb

MODEL = load_model()


class Table:
    def __init__(self, tables, name, take):
        self._records, self._take = tables[name], take
        for record in self._records:
            take(*record)

    def write(self, changes):
        for change in changes:
            self._records.append(change)
            self._take(*change)

    def read(self):
        return iter(self._records)


def ship_newer(folder, *names):
    """A copy of the shipped models, in which those named answer as before under new ids."""
    shutil.copytree(bundle.SHIPPED, folder)
    for name in names:
        manifest = json.loads((folder / name / bundle.MANIFEST).read_text())
        manifest["provenance"]["release"] = folder.name
        (folder / name / bundle.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    return folder


class Deployment:
    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch
        self.tables, self._releases = defaultdict(list), 0
        self.stored_results = lambda _kind: ()
        monkeypatch.setattr(live_models, "Mirror", Table)
        monkeypatch.setattr(live_models, "run_or_exit", lambda _work: None)
        monkeypatch.setattr(registry, "Mirror", Table)
        monkeypatch.setattr(trainer, "refit_in_child", child.refit_here)
        monkeypatch.setattr(job, "simulated_for", lambda _base, cache: simulated_for(MODEL, cache))
        self.start()

    def start(self, model=None):
        """As train does, on whatever is stored."""
        settings = load_settings(data_dir=self.folder, model=model)
        self.live = live_models.LiveModels(self.tables, settings)
        self.book = LabelBook(partial(Table, self.tables, LABELLED), self.live.names)
        self.registry = registry.Registry(self.tables, self.live)
        parts = self.book, self.live, self.registry
        self.trainer = trainer.Trainer(*parts, lambda kind: self.stored_results(kind))
        self.trainer.catch_up(lambda: None)

    def upgrade(self, *names, model=None):
        """Start a release that ships other models. Return the id of the first."""
        self._releases += 1
        newer = ship_newer(self.folder / f"release-{self._releases}", *names)
        self._monkeypatch.setattr(bundle, "SHIPPED", newer)
        self.start(model)
        return bundle.open_bundle(names[0]).id

    def label(self, device, name, numbers=range(4)):
        self.book.add(device.examples(numbers, name, MODEL), {})

    def rename(self, old, new):
        self.book.rename(pb.LabelSelection(name=old), new)

    def refit(self, outcome="PROMOTED"):
        (verdict,) = self.trainer.refit_now("iq")
        assert pb.Verdict.Outcome.Name(verdict.outcome) == outcome, verdict
        return verdict

    @property
    def model(self):
        return self.live["iq"]

    @property
    def taught(self):
        return set(self.model.labels) - set(MODEL.labels)

    def answer(self, device):
        results = analyse(device.blocks(99)[0], self.model)
        return max(results, key=lambda result: result.emission.power_dbfs).label

    def file(self, model_id, name):
        return self.folder / "models" / model_id / name
