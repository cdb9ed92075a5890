"""Runs refits one at a time: on request, and on a schedule when the labels have changed."""

import itertools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from typing import NoReturn

from prometheus_client import Counter, Gauge, Histogram

from bandwatch.errors import BandwatchError
from bandwatch.labels.book import LabelBook, originals
from bandwatch.labels.examples import short_digest
from bandwatch.models.store import DEFAULT_MODELS, REFIT_SUFFIX, name_of
from bandwatch.refit.child import refit_in_child
from bandwatch.refit.forgetting import pruned, stale_digests
from bandwatch.refit.registry import Registry, kinds_of
from bandwatch.serving.live_models import LiveModels
from bandwatch.v1 import training_pb2 as pb

_LABELS = Gauge("bandwatch_labels", "Labels that stand", ["input_kind"])
_REFITS = Counter("bandwatch_refits", "Refits, by their verdict", ["input_kind", "outcome"])
_REFITTING = Gauge("bandwatch_refitting", "1 during a refit")
_SCORES = Gauge("bandwatch_gate_score", "Of the last refit", ["input_kind", "check", "model"])
_DURATION = Histogram(
    "bandwatch_refit_seconds", "Of each refit", ["input_kind"], buckets=(3, 10, 30, 100, 300, 1000)
)
_log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self,
        book: LabelBook,
        live: LiveModels,
        registry: Registry,
        stored_results: Callable[[str], Iterable[pb.Example]],
    ) -> None:
        self._book, self._live, self._registry = book, live, registry
        self._stored_results = stored_results
        self._turn = threading.Lock()
        self.refitting = ""  # an input kind
        _REFITTING.set_function(lambda: bool(self.refitting))
        for kind in DEFAULT_MODELS:
            _LABELS.labels(kind).set_function(lambda kind=kind: len(self._labels(kind)))  # type: ignore[misc]
            for outcome in pb.Verdict.Outcome.keys()[1:]:
                _REFITS.labels(kind, outcome.lower())

    def _labels(self, kind: str) -> list[pb.Label]:
        return [label for label in self._book.labels() if label.input_kind == kind]

    def refit_now(self, input_kind: str) -> list[pb.Verdict]:
        with self._turn:
            kinds = kinds_of(input_kind)
            for kind in kinds:
                self._follow_upgrade(kind)
            wanted = [kind for kind in kinds if self._labels(kind) or self._live[kind].lessons]
            return [self._refit(kind, was_scheduled=False) for kind in wanted or kinds[:1]]

    def catch_up(self, wait_for_history: Callable[[], None]) -> None:
        """At start: after an upgrade, or if the refitted model that is chosen does not load."""
        with self._turn:
            for kind in DEFAULT_MODELS:
                is_due = self._registry.is_newly_shipped(kind) or self._is_unloadable(kind)
                if self._registry.new_base(kind):
                    self._follow_upgrade(kind)
                    is_due = self._has_news(kind)
                if is_due and self._labels(kind):
                    wait_for_history()
                    self._refit(kind, was_scheduled=True)

    def refit_every(self, interval_s: float) -> NoReturn:
        while True:
            time.sleep(interval_s)
            try:
                self.refit_if_due()
            except BandwatchError as error:  # no verdict is kept, so the next turn tries again
                _log.error("a scheduled refit failed: %s", error)

    def refit_if_due(self) -> None:
        with self._turn:
            for kind in DEFAULT_MODELS:
                self._follow_upgrade(kind)
                if self._has_news(kind):
                    self._refit(kind, was_scheduled=True)

    def _has_news(self, kind: str) -> bool:
        """Labels that have had their verdict get no other, so a rollback stays rolled back."""
        last = self._registry.last_verdict(kind) or pb.Verdict(labels_digest=_digest([]))
        return (
            last.outcome == pb.Verdict.FAILED
            or last.labels_digest != _digest(self._labels(kind))
            or (last.outcome == pb.Verdict.REJECTED and self._is_stale(kind))  # left by 0.1.0
            or self._is_unloadable(kind)
        )

    def _is_stale(self, kind: str) -> bool:
        lessons = self._live[kind].lessons
        return bool(lessons and len(stale_digests(lessons, self._labels(kind))))

    def _is_unloadable(self, kind: str) -> bool:
        """Whether another model serves in place of a refitted one, and no refit has seen that."""
        chosen, serving = self._live.choice(kind).model, self._live[kind].id
        last = self._registry.last_verdict(kind) or pb.Verdict()
        is_seen = last.live_model == serving and last.candidate_model != chosen
        return chosen != serving and name_of(chosen).endswith(REFIT_SUFFIX) and not is_seen

    def _follow_upgrade(self, kind: str) -> None:
        """The old model serves until the new one has its names."""
        if not (new_base := self._registry.new_base(kind)):
            return
        last = self._registry.last_verdict(kind) or pb.Verdict()
        is_promoted = last.outcome == pb.Verdict.PROMOTED
        was_undone = is_promoted and last.candidate_model != self._live.choice(kind).model
        verdict = self._carried_over(kind, new_base)
        verdict.new_base = new_base
        if verdict.outcome == pb.Verdict.PROMOTED:
            verdict.reason = (
                f"the upgrade brings {new_base}, which keeps the names that were taught"
            )
        if was_undone:  # else the labels that were left out get a verdict on the new model
            verdict.labels_digest = last.labels_digest
        self._record(verdict)

    def _carried_over(self, kind: str, model_id: str) -> pb.Verdict:
        """It learns nothing new, so it needs no stored results and is no verdict on the labels."""

        def attempt(live_id: str, labels: list[pb.Label]) -> pb.Verdict:
            examples = self._book.examples(labels)
            return refit_in_child(self._live.store.location, live_id, examples, model_id)

        verdict = self._verdict(kind, attempt)
        verdict.labels_digest = _digest([])
        return verdict

    def _refit(self, kind: str, was_scheduled: bool) -> pb.Verdict:
        def attempt(live_id: str, labels: list[pb.Label]) -> pb.Verdict:
            stored = self._stored_results(kind) if labels else ()
            examples = itertools.chain(self._book.examples(labels), stored)
            return refit_in_child(self._live.store.location, live_id, examples)

        verdict = self._verdict(kind, attempt)
        verdict.was_scheduled = was_scheduled
        if verdict.outcome == pb.Verdict.FAILED and self._is_stale(kind):
            forgetting = self._forget(kind)
            if forgetting.outcome == pb.Verdict.PROMOTED:
                verdict.needs.append(
                    f"{forgetting.candidate_model} is live: it {forgetting.reason}"
                )
        self._record(verdict)
        if verdict.outcome == pb.Verdict.REJECTED:
            self._registry.remove_old_rejects()
        return verdict

    def _forget(self, kind: str) -> pb.Verdict:
        """What was withdrawn or corrected goes, even if nothing can be learned, or even fitted."""

        def prune(_live_id: str, labels: list[pb.Label]) -> pb.Verdict:
            verdict, candidate = pruned(self._registry.live_bundle(kind), labels)
            self._live.store.add(candidate)
            return verdict

        verdict = self._carried_over(kind, self._live[kind].id)
        if verdict.outcome == pb.Verdict.FAILED:
            verdict = self._verdict(kind, prune)
            verdict.labels_digest = _digest([])
        self._record(verdict)
        return verdict

    def _verdict(
        self, kind: str, attempt: Callable[[str, list[pb.Label]], pb.Verdict]
    ) -> pb.Verdict:
        started_s, self.refitting = time.monotonic(), kind
        labels, live_id = self._labels(kind), self._live[kind].id
        try:
            verdict = attempt(self._registry.live_bundle(kind).id, labels)
        except (BandwatchError, OSError) as error:
            verdict = pb.Verdict(outcome=pb.Verdict.FAILED, reason=str(error))
        finally:
            self.refitting = ""
        about = pb.Verdict(
            id=uuid.uuid4().hex[:16],
            input_kind=kind,
            live_model=live_id,
            labels=len(labels),
            recordings=len(set(originals(labels).values())),
            labels_digest=_digest(labels),
            duration_s=time.monotonic() - started_s,
        )
        verdict.MergeFrom(about)
        return verdict

    def _record(self, verdict: pb.Verdict) -> None:
        self._registry.record(verdict)
        _count(verdict)


def _digest(labels: list[pb.Label]) -> str:
    return short_digest(*sorted((label.emission.id, label.name.casefold()) for label in labels))


def _count(verdict: pb.Verdict) -> None:
    kind, outcome = verdict.input_kind, pb.Verdict.Outcome.Name(verdict.outcome).lower()
    _log.info("refit of %s: %s: %s", verdict.live_model, outcome, verdict.reason)
    _REFITS.labels(kind, outcome).inc()
    _DURATION.labels(kind).observe(verdict.duration_s)
    for check in verdict.checks:
        if check.kind in ("held_out", "simulated"):
            _SCORES.labels(kind, check.kind, "candidate").set(check.candidate)
            _SCORES.labels(kind, check.kind, "live").set(check.live)
