"""The live model of each input kind, following the `models` topic."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from prometheus_client import Gauge

from bandwatch.messaging.cluster import Cluster
from bandwatch.messaging.codec import RecordError
from bandwatch.messaging.mirror import Mirror
from bandwatch.messaging.topics import MODELS
from bandwatch.models.bundle import BundleError
from bandwatch.models.model import Model
from bandwatch.models.store import (
    DEFAULT_MODELS,
    ModelStore,
    check_front_end,
    choose_bundles,
    name_of,
    named_bundles,
    shipped_ids,
)
from bandwatch.serving import first_release
from bandwatch.serving.launch import run_or_exit
from bandwatch.serving.settings import Settings
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1 import training_pb2 as pb

CHOICE_PREFIX = "live/"
_RETRY_S = 5
_LIVE = Gauge("bandwatch_live_model", "1 for each live model", ["input_kind", "model"])
_FAILED = Gauge("bandwatch_model_load_failed", "1 if the chosen one is not it", ["input_kind"])
_log = logging.getLogger(__name__)


class LiveModels:
    """`live[kind]` may change at any moment: take it once for each block.

    The stored choice holds unless BANDWATCH_MODEL names another model than it did when the choice
    was made. While a chosen model does not load, the one before it serves.
    """

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        report_warning: Callable[[str, str], None] = lambda subject, text: None,
    ) -> None:
        self._report_warning = report_warning
        self.store = ModelStore(settings.model_store_url)
        self._named = {kind: bundle.id for kind, bundle in named_bundles(settings.model).items()}
        self._shipped_ids = shipped_ids()
        self._at_start = {}
        for kind, bundle in choose_bundles(settings.model).items():
            self.store.add(bundle)
            self._at_start[kind] = bundle.id
        self._stored: dict[str, pb.LiveChoice] = {}
        self._models: dict[str, Model] = {}
        self._problems: dict[str, str] = {}
        self._has_news, self._turn = threading.Event(), threading.Lock()
        self._table = Mirror(cluster, MODELS, self._take)
        self.refresh()
        threading.Thread(target=run_or_exit, args=[self._follow], daemon=True).start()

    def __getitem__(self, input_kind: str) -> Model:
        return self._models[input_kind]

    def wait_for(self, model_id: str) -> Model:
        """The model that some features were made for, live or not. No other can stand in for it.

        Only once it is neither stored nor chosen are they given up, as a `RecordError`.
        """
        while True:
            try:
                model = self.store.load(model_id)
                self._report_warning("features", "")
                return model
            except BundleError as error:
                cause = str(error)
            with suppress(BundleError):  # a store that does not answer may still have it
                is_chosen = any(self.choice(kind).model == model_id for kind in self._at_start)
                if not is_chosen and model_id not in self.store:
                    raise RecordError(cause)
            self._report_warning("features", f"the stream waits for its model: {cause}")
            time.sleep(_RETRY_S)

    def ids(self) -> dict[str, str]:
        return {kind: model.id for kind, model in self._models.items()}

    def ids_for(self, sensor_version: str) -> dict[str, str]:
        """Those that an edge sensor of that version can run. It keeps its own for the rest."""
        return {
            kind: model.id
            for kind, model in self._models.items()
            if sensor_version or first_release.can_run(model)
        }

    def names(self) -> list[str]:
        """Every label and family that they can answer with."""
        manifests = [model.manifest for model in self._models.values()]
        return [name for one in manifests for name in (*one.families, *one.labels)]

    def status(self) -> api.Status:
        return api.Status(models=self.ids(), frame_length=self["iq"].frame_length)

    def choice(self, kind: str) -> pb.LiveChoice:
        """The choice that holds, whether or not its model loads."""
        stored, named = self._stored.get(kind), self._named.get(kind, "")
        if stored and (named in ("", stored.configured) or self._is_renewed(stored, named)):
            return stored
        choice = pb.LiveChoice(
            input_kind=kind,
            model=self._at_start[kind],
            configured=named,
            shipped=self.shipped_id(kind),
        )
        if stored:
            choice.earlier.extend([*stored.earlier, *{stored.model} - {choice.model}])
            choice.time_unix_ns = stored.time_unix_ns
        return choice

    def _is_renewed(self, stored: pb.LiveChoice, named: str) -> bool:
        """Whether the same shipped model is named as then, and an upgrade has changed its id."""
        return stored.configured == stored.shipped and named == self._successor(stored)

    def shipped_id(self, kind: str) -> str:
        """The shipped model that BANDWATCH_MODEL names, or else the default."""
        named = self._named.get(kind, "")
        is_shipped = named in self._shipped_ids.values()
        return named if is_shipped else self._shipped_ids[DEFAULT_MODELS[kind]]

    def successor(self, kind: str) -> str:
        """What has replaced the shipped model that the choice was made under, if anything has."""
        choice = self.choice(kind)
        is_wanted = choice.shipped == self._named.get(kind)  # a copy of it is named
        return "" if is_wanted else self._successor(choice)

    def _successor(self, choice: pb.LiveChoice) -> str:
        current = self._shipped_ids.get(name_of(choice.shipped), choice.shipped)
        return "" if current == choice.shipped else current

    def choose(self, choice: pb.LiveChoice) -> None:
        """Make it the choice of every worker. Only train does."""
        choice.configured = self._named.get(choice.input_kind, "")
        self._table.write([(CHOICE_PREFIX + choice.input_kind, choice.SerializeToString())])
        self.refresh()

    def _take(self, key: str, value: bytes | None) -> None:
        if key.startswith(CHOICE_PREFIX) and value:
            choice = pb.LiveChoice.FromString(value)
            choice.shipped = choice.shipped or first_release.shipped_under(choice)
            self._stored[key.removeprefix(CHOICE_PREFIX)] = choice
            self._has_news.set()

    def _follow(self) -> None:
        while True:
            self._has_news.wait(_RETRY_S if any(self._problems.values()) else None)
            self._has_news.clear()
            self.refresh()

    def refresh(self) -> None:
        """Load what is chosen. A thread does so whenever the choice changes."""
        with self._turn:
            for kind in self._at_start:
                choice, problem = self.choice(kind), ""
                try:
                    self._go_live(kind, choice.model)
                except BundleError as error:
                    self._fall_back(kind, choice)
                    problem = f"{self[kind].id} serves in place of {choice.model}: {error}"
                    if problem != self._problems.get(kind):
                        _log.error(problem)
                self._problems = self._problems | {kind: problem}
                self._report_warning(f"{kind} model", problem)
                _FAILED.labels(kind).set(bool(problem))

    def _fall_back(self, kind: str, choice: pb.LiveChoice) -> None:
        for model_id in reversed(choice.earlier):
            if kind not in self._models:
                with suppress(BundleError):
                    self._go_live(kind, model_id)
        if kind not in self._models:
            self._go_live(kind, self._at_start[kind])

    def _go_live(self, kind: str, model_id: str) -> None:
        former = self._models.get(kind)
        if former and former.id == model_id:
            return
        model = self.store.load(model_id)
        check_front_end(model)
        self._models = self._models | {kind: model}
        _LIVE.labels(kind, model_id).set(1)
        if former:
            _LIVE.remove(kind, former.id)
        _log.info("%s is live", model_id)
