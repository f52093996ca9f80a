"""The pass that ages lessons, the thresholds that it goes by, and the health report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from onceward._internal.clock import DAY, seconds_of
from onceward._internal.json import short_name, short_names
from onceward.api.common.v1.identity_pb2 import Identity
from onceward.api.knowledge.v1 import ledger_pb2 as api
from onceward.api.knowledge.v1.correction_pb2 import Correction, CorrectionState
from onceward.api.knowledge.v1.lesson_pb2 import Lesson, LessonState
from onceward.errors import InvalidArgument
from onceward.stores.learning import LearningRepository
from onceward_services.knowledge.learning import corrections, lifecycle, sources
from onceward_services.knowledge.learning.lifecycle import (
    ARCHIVED,
    CANDIDATE,
    DEPRECATED,
    LIVE,
    OFFERED,
    REVIEW_OF,
    WAITING,
)
from onceward_services.knowledge.learning.rpc.base import LearningMethods
from onceward_services.knowledge.learning.transaction import ONCEWARD, LedgerTransaction, transact

_MAX_THRESHOLD = 100_000
_LESSONS_PER_TRANSACTION = 100
"""On SQLite, every run's commits wait for a transaction here."""
_MAX_CONCERNS = 1000

Step = tuple[LessonState.ValueType, str]


class MaintenanceMethods(LearningMethods):
    async def tune_thresholds(
        self, caller: Identity, request: api.TuneThresholdsRequest
    ) -> api.TuneThresholdsResponse:
        changes = {field.name: value for field, value in request.thresholds.ListFields()}
        for name, value in changes.items():
            if not (least := int(name != "promote_tasks")) <= value <= _MAX_THRESHOLD:
                raise InvalidArgument(
                    "invalid_request", f"{name} must be from {least} to {_MAX_THRESHOLD:,}."
                )

        def tune(tx: LedgerTransaction) -> api.Thresholds:
            thresholds = tx.thresholds
            thresholds.MergeFrom(request.thresholds)
            if thresholds.demote_harms > thresholds.window:
                raise InvalidArgument(
                    "invalid_request", "With demote_harms above window, nothing could be demoted."
                )
            if changes:
                tx.repo.put_thresholds(thresholds)
                tx.log("tuned", None, note=", ".join(f"{k}={v}" for k, v in changes.items()))
            return thresholds

        thresholds = await transact(self.learning, caller, None, tune)
        if changes.keys() & {"promote_tasks", "window", "demote_harms"}:
            await self._recount_all(caller)
        return api.TuneThresholdsResponse(thresholds=thresholds)

    async def maintain_learning(
        self, caller: Identity, request: api.MaintainLearningRequest
    ) -> api.MaintainLearningResponse:
        changes = [] if request.report_only else await self._maintain(caller)
        report = await self.learning.read(caller.tenant, _report)
        report.changes.extend(changes)
        return report

    async def maintain_if_due(self, caller: Identity) -> None:
        def is_due(repo: LearningRepository) -> bool:
            (entries, tasks), thresholds = (
                repo.since_maintenance(),
                LedgerTransaction(repo, caller).thresholds,
            )
            return entries >= thresholds.maintain_entries or tasks >= thresholds.maintain_tasks

        if await self.learning.read(caller.tenant, is_due):
            await self._maintain(caller)

    async def _recount_all(self, caller: Identity) -> None:
        def recount(batch: Sequence[Lesson], tx: LedgerTransaction) -> None:
            for each in batch:
                lifecycle.judge(tx, lifecycle.find(tx.repo, caller, each.id))

        learning = self.learning
        for batch in _batches(
            await learning.read(caller.tenant, lambda repo: repo.lessons(states=OFFERED))
        ):
            await transact(learning, caller, None, partial(recount, batch))

    async def _maintain(self, caller: Identity) -> list[api.LedgerEntry]:
        """Plans on a snapshot, and then moves only the lessons that have not changed since.

        So two passes at once, or a pass and a person, never undo each other's work.
        """
        learning, tenant = self.learning, caller.tenant
        snapshot = await learning.read(
            tenant, lambda repo: _Snapshot(LedgerTransaction(repo, caller))
        )
        names = (source.name for each in snapshot.lessons for source in each.provenance.sources)
        snapshot.digests |= await sources.document_revisions(self.documents, tenant, names)
        steps = {each.id: step for each in snapshot.lessons if (step := snapshot.step_for(each))}

        def apply(batch: Sequence[Lesson], tx: LedgerTransaction) -> list[api.LedgerEntry]:
            for lesson in batch:
                if tx.repo.lesson(lesson.id) == lesson:
                    lifecycle.move(tx, lesson, *steps[lesson.id])
            return tx.written

        def close(tx: LedgerTransaction) -> None:
            tx.log("maintained", None, user=ONCEWARD, note=f"Changes: {len(changes)}.")
            tx.repo.mark_maintained()

        changes: list[api.LedgerEntry] = []
        for batch in _batches([each for each in snapshot.lessons if each.id in steps]):
            changes += await transact(learning, caller, None, partial(apply, batch))
        await transact(learning, caller, None, close)
        return changes


def _batches(lessons: Sequence[Lesson]) -> Iterator[Sequence[Lesson]]:
    for start in range(0, len(lessons), _LESSONS_PER_TRANSACTION):
        yield lessons[start : start + _LESSONS_PER_TRANSACTION]


class _Snapshot:
    def __init__(self, tx: LedgerTransaction) -> None:
        self.lessons = tx.repo.lessons(states=[*LIVE, DEPRECATED])
        self._now, self._idle_days = tx.now, tx.thresholds.idle_days
        self._harmful = {use.lesson for use in tx.repo.unresolved_harms()}
        self._firsts: dict[tuple[str, ...], str] = {}
        live = {
            sources.LESSON + each.id: each.digest for each in self.lessons if each.state in LIVE
        }
        cited = (source.name for each in self.lessons for source in each.provenance.sources)
        self.digests = {
            name: live.get(name, "") for name in cited if name.startswith(sources.LESSON)
        }

    def step_for(self, lesson: Lesson) -> Step | None:
        """To be asked of each lesson in turn, oldest first."""
        if lesson.state == DEPRECATED:
            is_needed = lesson.pinned or lesson.id in self._harmful
            return None if is_needed else (ARCHIVED, lesson.reason)
        first = self._first_like(lesson)
        if lesson.pinned:
            return None
        content, provenance = lesson.content, lesson.provenance
        idle = self._now - seconds_of(lesson.reference_time)
        if first != lesson.id:
            return ARCHIVED, f"It says the same as {first}."
        if content.HasField("expire_time") and seconds_of(content.expire_time) <= self._now:
            return DEPRECATED, "It has expired."
        if lifecycle.is_capability(lesson) and idle >= self._idle_days * DAY:
            return DEPRECATED, f"Nothing has referred to it for {self._idle_days} days."
        if source := sources.changed_source(provenance, self.digests):
            return DEPRECATED, f"It is stale: {source} has changed."
        for each in provenance.sources:
            if each.name.startswith(REVIEW_OF) and each.name[len(REVIEW_OF) :] not in self._harmful:
                return ARCHIVED, "Every harm that it was about has been resolved."
        return None

    def _first_like(self, lesson: Lesson) -> str:
        """Only duplicates that reach the same runs in the same state are merged."""
        content = lesson.content
        likeness = (
            content.text.casefold(),
            content.trigger.casefold(),
            content.scope.app,
            content.scope.agent,
            content.scope.user,
            lifecycle.reader_of(lesson),
            lesson.model,
            lesson.task_kind,
            f"{content.kind}/{lesson.state}",
        )
        return self._firsts.setdefault(likeness, lesson.id)


def _report(repo: LearningRepository) -> api.MaintainLearningResponse:
    known, lessons = repo.corrections(), repo.lessons(states=[*LIVE, DEPRECATED])
    harmful = {use.lesson for use in repo.unresolved_harms()}
    concerns = [
        api.Concern(subject=each.id, kind=kind, title=each.text)
        for each in known
        if (kind := _concern_over_correction(each))
    ] + [
        api.Concern(subject=each.id, kind=kind, title=each.content.title)
        for each in lessons
        if (kind := "unresolved_harm" if each.id in harmful else _concern_over_lesson(each))
    ]
    states = short_names(LessonState.DESCRIPTOR).items()
    return api.MaintainLearningResponse(
        corrections=Counter(short_name(CorrectionState.DESCRIPTOR, c.state) for c in known),
        lessons={name: count for name, state in states if (count := repo.count_lessons([state]))},
        concerns=concerns[:_MAX_CONCERNS],
    )


def _concern_over_correction(correction: Correction) -> str | None:
    if correction.state != corrections.ACTIVE:
        return "quarantined" if correction.state == corrections.QUARANTINED else None
    if correction.HasField("proposal"):
        return "guard_proposed"
    return "recurring" if correction.recurrences and not correction.HasField("guard") else None


def _concern_over_lesson(lesson: Lesson) -> str | None:
    if lesson.state in WAITING:
        return lifecycle.state_name(lesson)
    return "promotable" if lesson.state == CANDIDATE and lesson.evidence.promotable else None
