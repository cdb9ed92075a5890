"""One refit, from the live bundle and the examples to a candidate and the verdict on it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bandwatch.arrays import Array
from bandwatch.models.bundle import Bundle, Manifest
from bandwatch.models.model import Model
from bandwatch.models.store import check_front_end
from bandwatch.refit import MIN_RECORDINGS, gate
from bandwatch.refit.bundles import base_bundle, taught_bundle
from bandwatch.refit.fitting import Fit, Taught, fit
from bandwatch.refit.forgetting import FORGETS, is_among
from bandwatch.refit.showing import Rows, study_examples
from bandwatch.refit.simulated import Simulated, simulated_for
from bandwatch.v1 import training_pb2 as pb

MAX_NAMES = 200
Outcome = tuple[pb.Verdict, Bundle | None]


def refit(live: Bundle, examples: Iterable[pb.Example], cache_dir: Path) -> Outcome:
    """Examples without a name are stored results, on which no name may take over."""
    job = _Job(live, base_bundle(live), examples, cache_dir)
    return job.finished(*job.run())


def carry_over(
    live: Bundle, base: Bundle, examples: Iterable[pb.Example], cache_dir: Path
) -> Outcome:
    """Teach `base` the labels that `live` has learned and that still stand, with no gate."""
    job = _Job(live, base, examples, cache_dir)
    return job.finished(*job.keep_standing())


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _recording_counts(rows: Rows) -> Iterator[tuple[str, int]]:
    names, counts = np.unique(gate.of_units(rows, rows.names), return_counts=True)
    return zip(names.tolist(), counts.tolist(), strict=True)


def _with_enough_recordings(rows: Rows) -> Rows:
    enough = [name for name, count in _recording_counts(rows) if count >= MIN_RECORDINGS]
    return rows[np.isin(rows.names, enough)]


def _spelt_as(base: Manifest, rows: Rows) -> Rows:
    """A name may be one that a new base has, in other letters' case."""
    spellings = {name.casefold(): name for name in (*base.families, *base.labels)}
    names = [spellings.get(name.casefold(), name) for name in rows.names.tolist()]
    return replace(rows, names=np.array(names))


class _Job:
    """Lessons are fitted anew on the base's graphs, so they hold only labels that stand."""

    def __init__(
        self, live: Bundle, base: Bundle, examples: Iterable[pb.Example], cache_dir: Path
    ) -> None:
        self._live_id, self._base, self._cache_dir = live.id, base, cache_dir
        self._model = Model(self._base)
        self._live = Taught(live.manifest, Model(live).lessons)
        lessons = self._live.lessons
        self._learned = lessons.learned if lessons else np.empty((0, 2), np.int64)
        rows, unfit = study_examples(self._model, examples)
        self._rows = rows and _distinct(_spelt_as(base.manifest, rows))
        self.needs = [f"{base.id} cannot take {_plural(unfit, 'label')}"] if unfit else []

    def finished(self, verdict: pb.Verdict, candidate: Bundle | None) -> Outcome:
        if candidate:
            check_front_end(Model(candidate, "onnxruntime"))
            verdict.candidate_model = candidate.id
        verdict.live_model = self._live_id
        verdict.needs.extend(self.needs)
        return verdict, candidate

    @cached_property
    def _simulated(self) -> Simulated:
        return simulated_for(self._model, self._cache_dir)

    def _fit(self, rows: Rows) -> Fit:
        return fit(self._base.manifest, rows, self._simulated)

    def _is_learned(self, rows: Rows) -> Array:
        return is_among(rows.digests, self._learned)

    def _is_fresh(self, rows: Rows, among: Rows) -> Array:
        """Whether the live model has learned nothing under each row's name from its recording."""
        learned = among[self._is_learned(among)]
        seen = np.strings.add(learned.recordings, learned.names)
        return ~np.isin(np.strings.add(rows.recordings, rows.names), seen)

    def run(self) -> Outcome:
        if (distinct := self._rows) is None:
            return self.keep_standing() if len(self._learned) else self._too_few(0)
        labelled = distinct[distinct.names != ""]
        for name, count in _recording_counts(labelled):
            if count < MIN_RECORDINGS:
                more = _plural(MIN_RECORDINGS - count, "more recording")
                self.needs.append(f"{name} needs labels in {more}")
        usable = _with_enough_recordings(labelled)
        if (name_count := len(set(usable.names.tolist()))) > MAX_NAMES:
            reason = f"the labels have {name_count} names, and a model learns at most {MAX_NAMES}"
            return pb.Verdict(outcome=pb.Verdict.FAILED, reason=reason), None
        standing = self._standing(distinct)
        is_stale = len(standing) < len(self._learned)
        fresh_count = len(np.unique(usable.units()[self._is_fresh(usable, usable)]))
        if fresh_count < MIN_RECORDINGS:
            return self.keep_standing() if is_stale else self._too_few(fresh_count)

        outcome, flawless = self._attempt(usable, standing, distinct, is_stale)
        if outcome[0].outcome == pb.Verdict.PROMOTED:
            return outcome
        # One bad name should not hold back the rest. A second try asks more of them: no miss.
        rest = _with_enough_recordings(
            usable[np.isin(usable.names, flawless) | self._is_learned(usable)]
        )
        fresh_count = len(np.unique(rest.units()[self._is_fresh(rest, rest)]))
        if fresh_count >= MIN_RECORDINGS and len(rest) < len(usable):
            second, _ = self._attempt(rest, standing, distinct, is_stale)
            if second[0].outcome == pb.Verdict.PROMOTED:
                left_out = ", ".join(sorted(set(usable.names.tolist()) - set(flawless)))
                self.needs.append(f"new labels of {left_out} are left out: {outcome[0].reason}")
                return second
        if is_stale:
            self.needs.append(f"new labels are left out: {outcome[0].reason}")
            return self.keep_standing()
        return outcome

    def _too_few(self, fresh_count: int) -> Outcome:
        if len(self._learned) and not fresh_count and not self.needs:
            reason = "the live model has learned from every labelled recording"
            return pb.Verdict(outcome=pb.Verdict.UP_TO_DATE, reason=reason), None
        reason = f"label a signal in {MIN_RECORDINGS} recordings or more"
        if self.needs:
            reason, self.needs = self.needs[0], self.needs[1:]
        elif fresh_count:
            more = _plural(MIN_RECORDINGS - fresh_count, "more recording")
            reason = (
                f"label {more}, to judge on {MIN_RECORDINGS} that the live model has not learned"
            )
        return pb.Verdict(outcome=pb.Verdict.TOO_FEW_LABELS, reason=reason), None

    def _standing(self, rows: Rows) -> Rows:
        return _with_enough_recordings(rows[self._is_learned(rows)])

    def keep_standing(self) -> Outcome:
        """No check could justify a name that has no label, and these labels have passed once."""
        standing = self._rows and self._standing(self._rows)
        return self._judged(self._fit(standing) if standing else None, [], FORGETS)

    def _attempt(
        self, rows: Rows, standing: Rows, everything: Rows, is_stale: bool
    ) -> tuple[Outcome, list[str]]:
        """Also the names that had no fault of their own."""
        made = self._fit(rows)
        before = self._fit(standing) if standing else None
        # What it learned under a name that no longer stands would count against the live model.
        live = (before or Taught(self._base.manifest, None)) if is_stale else self._live
        is_fresh = self._is_fresh(made.rows, rows)
        checks = gate.held_out_checks(made, live, is_fresh, must_gain=not is_stale)
        checks.append(gate.simulated_check(made, self._live, self._simulated))
        if before and not is_fresh.all():
            checks.append(gate.kept_check(made, before, is_fresh))
        unfitted = everything[~np.isin(everything.digests[:, 0], rows.digests[:, 0])]
        for name in sorted(set(made.rows.names[is_fresh].tolist())):
            checks.append(gate.swallowed_check(made, live, self._base.manifest, name, unfitted))
        is_missed = ~gate.right_units(made.rows, made.held_out(), made.manifest)
        is_missed &= gate.of_units(made.rows, is_fresh)
        faulty = {*gate.of_units(made.rows, made.rows.names)[is_missed].tolist()}
        faulty |= {check.name for check in checks if not check.passed}
        flawless = sorted(set(rows.names.tolist()) - faulty)
        return self._judged(made, checks, checks[0].summary), flawless

    def _judged(self, made: Fit | None, checks: list[pb.Check], merit: str) -> Outcome:
        failed = sorted((check for check in checks if not check.passed), key=lambda c: not c.name)
        verdict = pb.Verdict(
            outcome=pb.Verdict.REJECTED if failed else pb.Verdict.PROMOTED,
            reason=failed[0].summary if failed else merit,
            checks=checks,
        )
        if made is None:
            return verdict, self._base
        return verdict, taught_bundle(self._base, made.manifest, made.lessons, self._live_id)


def _distinct(rows: Rows) -> Rows:
    """The same samples count once, or a copy could be held out from itself. The last label wins."""
    order = np.lexsort((-rows.changed_unix_ns, rows.names == ""))
    return rows[np.sort(order[np.unique(rows.digests[order, 0], return_index=True)[1]])]
