"""The stored models, the verdicts on them, and changes to which is live."""

import threading
import time
from contextlib import suppress
from functools import lru_cache

from bandwatch.errors import BandwatchError
from bandwatch.labels.names import NotFoundError
from bandwatch.messaging.cluster import Cluster
from bandwatch.messaging.mirror import Mirror
from bandwatch.messaging.topics import MODELS
from bandwatch.models.bundle import SHIPPED, Bundle, BundleError, Manifest, open_bundle
from bandwatch.models.model import Model
from bandwatch.models.store import DEFAULT_MODELS, check_front_end, name_of
from bandwatch.serving.live_models import LiveModels
from bandwatch.v1 import training_pb2 as pb

ROLLBACKS_KEPT, REJECTED_KEPT = 100, 10
_VERDICT = "verdict/"


class ChoiceError(BandwatchError):
    """A change of live model that cannot be made."""


def kinds_of(input_kind: str) -> list[str]:
    """The one named or, if none is, all."""
    if input_kind and input_kind not in DEFAULT_MODELS:
        raise ChoiceError(f"an input kind is {' or '.join(DEFAULT_MODELS)}, not {input_kind!r:.40}")
    return [input_kind] if input_kind else list(DEFAULT_MODELS)


class Registry:
    def __init__(self, cluster: Cluster, live: LiveModels) -> None:
        self._live, self._store = live, live.store
        self._verdicts: dict[str, pb.Verdict] = {}
        self._choosing = threading.Lock()
        self._manifest = lru_cache(None)(self._read_manifest)
        self._bundles: dict[str, Bundle] = {}  # the live ones, to mend the store from
        self._table = Mirror(cluster, MODELS, self._take)
        for kind in DEFAULT_MODELS:
            self._remember(kind)
            if verdict := self.last_verdict(kind):
                self._carry_out(verdict)  # a crash may have come between the two

    def _take(self, key: str, value: bytes | None) -> None:
        if key.startswith(_VERDICT) and value:
            self._verdicts[key] = pb.Verdict.FromString(value)

    def _read_manifest(self, model_id: str) -> Manifest:
        return self._store.bundle(model_id).manifest

    def verdicts(self) -> list[pb.Verdict]:
        """Newest first."""
        return list(self._verdicts.values())[::-1]

    def last_verdict(self, kind: str) -> pb.Verdict | None:
        return next((verdict for verdict in self.verdicts() if verdict.input_kind == kind), None)

    def live_bundle(self, kind: str) -> Bundle:
        """Its stored copy is rewritten if that has been damaged since it went live."""
        model_id = self._live[kind].id
        if kind not in self._bundles or self._bundles[kind].id != model_id:
            self._bundles[kind] = self._store.bundle(model_id)
        self._store.add(bundle := self._bundles[kind])
        return bundle

    def _remember(self, kind: str) -> None:
        with suppress(BundleError):  # a refit will say so
            self.live_bundle(kind)

    def new_base(self, kind: str) -> str:
        """The shipped model that an upgrade has brought, unless it is live or the user chose."""
        choice = self._live.choice(kind)
        model_id = choice.model
        for verdict in self.verdicts():  # back through the refits that the gate passed
            is_promoted = verdict.outcome == pb.Verdict.PROMOTED
            if is_promoted and verdict.candidate_model == model_id != choice.shipped:
                model_id = verdict.new_base or verdict.live_model
        return self._live.successor(kind) if model_id == choice.shipped else ""

    def is_newly_shipped(self, kind: str) -> bool:
        """Whether an upgrade has replaced a model that no refit had, and none has run since."""
        model_id = self._live.shipped_id(kind)
        known = {model for v in self.verdicts() for model in (v.live_model, v.new_base)}
        if self._live[kind].id != model_id or model_id in known or self._live.choice(kind).earlier:
            return False
        return any(i != model_id and name_of(i) == name_of(model_id) for i in self._store.ids())

    def _time_unix_ns(self, kind: str) -> int:
        """Choices and verdicts are ordered by their times, even if the clock is set back."""
        latest = self._live.choice(kind), self.last_verdict(kind) or pb.Verdict()
        return max(time.time_ns(), *(record.time_unix_ns + 1 for record in latest))

    def record(self, verdict: pb.Verdict) -> None:
        """Keep the verdict, and promote its candidate if it says so and that is still right."""
        with self._choosing:
            verdict.time_unix_ns = self._time_unix_ns(verdict.input_kind)
            if verdict.outcome == pb.Verdict.PROMOTED and not self._is_due(verdict):
                verdict.outcome = pb.Verdict.FAILED
                verdict.reason = "the live model changed during the refit"
            self._table.write([(_VERDICT + verdict.id, verdict.SerializeToString())])
            self._carry_out(verdict)

    def _is_due(self, verdict: pb.Verdict) -> bool:
        kind = verdict.input_kind
        is_latest = self._live.choice(kind).time_unix_ns < verdict.time_unix_ns
        return is_latest and self._live[kind].id == verdict.live_model

    def _carry_out(self, verdict: pb.Verdict) -> None:
        if verdict.outcome == pb.Verdict.PROMOTED and self._is_due(verdict):
            kind = verdict.input_kind
            shipped = verdict.new_base or self._live.choice(kind).shipped
            self._choose(kind, verdict.candidate_model, shipped)

    def _choose(self, kind: str, model_id: str, shipped: str) -> pb.LiveChoice:
        choice, serving = self._live.choice(kind), self._live[kind].id
        is_chosen = model_id == choice.model == serving and shipped == choice.shipped
        if is_chosen and not choice.configured:
            return choice
        earlier = list(choice.earlier)
        if earlier[-1:] == [serving]:  # it stands in for a choice that does not load
            earlier.pop()
        if serving != model_id:
            earlier.append(serving)
        return self._go_live(kind, model_id, earlier[-ROLLBACKS_KEPT:], shipped)

    def _go_live(self, kind: str, model_id: str, earlier: list[str], shipped: str) -> pb.LiveChoice:
        choice = pb.LiveChoice(input_kind=kind, model=model_id, earlier=earlier, shipped=shipped)
        choice.time_unix_ns = self._time_unix_ns(kind)
        self._live.choose(choice)
        self._remember(kind)
        return choice

    def add(self, bundle: Bundle) -> pb.StoredModel:
        check_front_end(Model(bundle, "onnxruntime"))
        self._store.add(bundle)
        return self._described(bundle.id)

    def promote(self, name: str) -> pb.LiveChoice:
        model_id = self._find(name)
        with self._choosing:
            kind = self._tried(model_id).manifest.input_kind
            return self._choose(kind, model_id, self._live.shipped_id(kind))

    def roll_back(self, input_kind: str) -> pb.LiveChoice:
        with self._choosing:
            choices = [c for c in map(self._live.choice, kinds_of(input_kind)) if c.earlier]
            if not choices:
                raise ChoiceError("no other model has been live before this one")
            choice = max(choices, key=lambda choice: choice.time_unix_ns)
            *earlier, model_id = choice.earlier
            self._tried(model_id)
            kind = choice.input_kind
            return self._go_live(kind, model_id, earlier, self._live.shipped_id(kind))

    def _tried(self, model_id: str) -> Model:
        """Read afresh, as each worker will."""
        model = Model(self._store.bundle(model_id), "onnxruntime")
        check_front_end(model)
        return model

    def _find(self, name: str) -> str:
        if name in (folder.name for folder in SHIPPED.iterdir()):
            return self.add(open_bundle(name)).id
        ids = self._store.ids()
        found = [name] if name in ids else [i for i in ids if name and i.startswith(name)]
        if not found:
            raise NotFoundError(f"no stored or shipped model is called {name!r:.80}")
        if len(found) > 1:
            raise ChoiceError(f"{name!r} could be {' or '.join(found[:5])}")
        return found[0]

    def models(self) -> list[pb.StoredModel]:
        """By input kind, and within it the refitted last, in order."""
        described = map(self._described, self._store.ids())
        return sorted(described, key=lambda model: (model.input_kind, model.verdict.time_unix_ns))

    def _described(self, model_id: str) -> pb.StoredModel:
        model = pb.StoredModel(id=model_id, is_live=model_id in self._live.ids().values())
        try:
            manifest = self._manifest(model_id)
        except BundleError as error:
            model.problem = str(error)
            return model
        model.input_kind, model.architecture = manifest.input_kind, manifest.architecture
        model.labels.extend(manifest.labels)
        if isinstance(about := manifest.provenance.get("refit"), dict):
            model.parent = str(about.get("parent", ""))
            model.taught.extend(map(str, about.get("taught", ())))
            if verdict := next((v for v in self.verdicts() if v.candidate_model == model_id), None):
                model.verdict.CopyFrom(verdict)
        return model

    def remove_old_rejects(self) -> None:
        """The newest stay, to be tried or promoted by hand. Their verdicts all stay."""
        verdicts = self.verdicts()
        rejects = [v.candidate_model for v in verdicts if v.outcome == pb.Verdict.REJECTED]
        kept = {v.candidate_model for v in verdicts if v.outcome == pb.Verdict.PROMOTED}
        kept |= {*rejects[:REJECTED_KEPT], *(verdict.live_model for verdict in verdicts)}
        with self._choosing:
            for choice in map(self._live.choice, DEFAULT_MODELS):
                kept |= {choice.model, *choice.earlier}
            for model_id in set(rejects[: 2 * REJECTED_KEPT]) - kept:
                if model_id in self._store and self._described(model_id).parent:
                    self._store.remove(model_id)
