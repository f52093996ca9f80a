"""The loop that drives a held run: read mail, advance, commit, start work, wait."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf

from onceward._internal.clock import seconds_of
from onceward._internal.logs import get_logger
from onceward.api.common.v1.error_pb2 import Error
from onceward.api.executor.v1.event_pb2 import Event, RunClaimed, ToolsPinned
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_FAILED, Outcome
from onceward.errors import OncewardError, Unavailable
from onceward.journal.fold import replay
from onceward.journal.version import JOURNAL_VERSION
from onceward.secrets import redact
from onceward.stores.journal import Fenced
from onceward_services.executor.engine import (
    alarms,
    inbox,
    local_tree,
    outages,
    release,
    retrying,
    sessions,
    stopping,
    undoing,
    versions,
    waiting,
)
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.program import Incompatible, Program, Registry

log = get_logger("onceward.executor")

MAX_CRASHES = 5
_OUTAGE_PAUSE = 0.5


class Execution:
    """Drives one run for as long as this executor holds it."""

    def __init__(self, run: RunContext, journal: Sequence[Event], registry: Registry) -> None:
        self.run = run
        self.program: Program | None = None
        self.handing_over = False
        self._is_interrupted = False
        self._journal = list(journal)
        self._registry = registry
        self._prepared = False
        self._tools_seen = 0
        self._guarded_at = 0
        self._behind = ""
        self._handover_target: str | None = None
        self._outage = False
        self._out_of_time_at = inf
        """By its budget, as of this advance."""
        self._warned_of = ""
        self.on_progress: Callable[[], None] | None = None
        """Called once, when a run that has been in crashes gets a result or is let go."""

    def catch_up(self, events: Sequence[Event]) -> None:
        """For an execution that was kept while its run was parked."""
        self.run.state.follow(self.program.folds if self.program else ())
        for event in events:
            self.run.state.apply(event)
        self.run.observe()
        self._prepared = False

    @property
    def is_recovering(self) -> bool:
        """Before `claim`. A holder that died before its first commit left only a higher fence."""
        return self.run.state.held or self.run.hold.fence > self.run.state.fence + 1

    async def claim(self) -> None:
        run = self.run
        claimed = RunClaimed(
            executor=run.runtime.holder,
            fence=run.hold.fence,
            recovered=self.is_recovering,
            journal_version=JOURNAL_VERSION,
        )
        run.record(Event(run_claimed=claimed))
        if claimed.recovered:  # Counted before anything can bring this process down too.
            await run.commit()
        if self.program is None:
            self._journal.append(run.state.last)

    async def drive(self) -> None:
        """Returns once the run has been let go. Raises Fenced."""
        run = self.run
        await self._load_program()
        if run.state.retried and not run.needs_version:
            await retrying.retry_children(run)
        await inbox.drain(run, until_read=True)
        while True:
            if run.lost:
                raise Fenced(run.key)
            # Work that ends during the advance may be what a call was waiting for.
            had_work = bool(run.work)
            await self._advance()
            is_busy = had_work or run.work or self._outage or run.expects_mail or run.has_more_to_do
            if not (is_busy or self._stays_with_children()) and await self._leave():
                return
            if run.local_parent and run.only_asks():
                await local_tree.let_parent_park(run)
            await run.commit()
            if not run.state.crashes:
                self._report_progress()
            news = await inbox.drain(run)
            if await self._launch() and not news:
                await run.sleep(min(run.wake_at, self._out_of_time_at))
                await inbox.drain(run)

    def interrupt(self, *, writes: bool) -> None:
        """Ends a handover's wait for work. What has been committed but not begun is retracted."""
        self._is_interrupted = True
        for work in list(self.run.work.values()):
            if writes or not work.is_write:
                work.interrupt("its executor shut down")

    def close(self) -> None:
        self._report_progress()
        local_tree.leave(self.run)
        for work in list(self.run.work.values()):
            work.abandon()
        if self.program:
            self.program.close()
        # They refer back to the run. Left to the cycle collector, they cost a fifth of all time.
        self.run.state.follow(())

    def discard(self) -> None:
        """After `close`, once it is certain that this execution will not be taken up again."""
        if self.program:
            self.program.discard()

    def _report_progress(self) -> None:
        if report := self.on_progress:
            self.on_progress = None
            report()

    async def _load_program(self) -> None:
        run = self.run
        caller = run.started.caller
        run.pinned = await run.runtime.catalog.pinned(caller.tenant, run.state.definition_digest)
        await self._load_policy()
        journal, self._journal = self._journal, []
        versions.check(run, journal)
        if run.needs_version:
            return
        if run.state.crashes >= MAX_CRASHES:
            message = f"{run.state.crashes} executors in a row died while they held this run."
            run.end(
                Outcome(status=RUN_STATUS_FAILED, error=Error(kind="crash_loop", message=message))
            )
        if self.program is None and run.state.crashes <= MAX_CRASHES:
            self.program = self._registry.program_for(run)
            replay(self.program.folds, journal)
            run.state.follow(self.program.folds)

    async def _load_policy(self) -> None:
        """The cached policy will do, since the first commit tells if it is out of date.

        But by then a model would have been told the guard's rules, and a retired one cannot be
        taken back. So a run that has any reads the latest.
        """
        run = self.run
        catalog, tenant = run.runtime.catalog, run.started.caller.tenant
        run.policy, run.guard = await catalog.policy(tenant), self._registry.guard_for(run)
        self._guarded_at = 0
        with suppress(Unavailable):  # The first advance meets it again, and waits.
            await self._load_guard()
            if run.guard.has_rules:
                run.policy = await catalog.latest(tenant)

    async def _advance(self) -> None:
        run = self.run
        run.wake_at, self._behind, self._handover_target, self._outage = inf, "", None, False
        run.has_more_to_do, self._out_of_time_at = False, inf
        self._tools_seen = run.runtime.environment.tools.revision
        try:
            failure, run.failure = run.failure, None
            if failure:
                raise failure
            if versions.must_leave(run):
                if not run.work:
                    lack = versions.too_old(run.needs_version)
                    self._handover_target = await waiting.find_handover_target(run, lack)
                return
            if self.program and not (run.ending or run.state.stopping or self.handing_over):
                await self._advance_program(self.program)
        except Fenced:
            raise
        except Exception as error:
            await self._recover(error)
        if self.handing_over:  # Their calls cannot move to another executor, so they must end.
            waiting.withdraw_questions(run)
        if run.ending or run.state.stopping:
            stopping.wind_down(run)

    async def _advance_program(self, program: Program) -> None:
        run = self.run
        if not self._prepared and (behind := await sessions.wait_for_turn(run)):
            self._behind = behind
            return
        if self._guarded_at != run.policy.revision:
            await self._load_guard()
        try:
            run.defers_alarms = bool(run.state.waiting) and waiting.is_incompatible(run)
            versions.check_policy(run)
            if not self._prepared:
                await self._pin_missing_tools()
                await program.prepare()
                self._prepared = True
                waiting.withdraw_incompatible(run)
            run.defers_alarms = False
            if (budget := program.budget).HasField("max_wall_time"):
                self._out_of_time_at = self._wall_deadline(seconds_of(budget.max_wall_time) or inf)
            await program.advance()
        except Incompatible as lack:
            self._prepared = False
            self._handover_target = await waiting.find_handover_target(run, lack)
            run.defers_alarms |= bool(self._handover_target)
        if run.state.unreached or run.state.waiting:
            outages.attend(run)
            if not run.defers_alarms:
                alarms.attend(run)
            await waiting.attend(run, program.callbacks)

    async def _pin_missing_tools(self) -> None:
        run = self.run
        pinned = await run.runtime.catalog.completed(run.started.caller.tenant, run.pinned)
        if pinned is not run.pinned:
            run.pinned = pinned
            run.record(Event(tools_pinned=ToolsPinned(definition_digest=pinned.digest)))

    async def _recover(self, error: Exception) -> None:
        run = self.run
        if isinstance(error, OncewardError) and error.retryable:
            if error.kind != self._warned_of:
                log.warning("Run %s waits: %s", run.started.run_id, error)
            self._outage, self._warned_of = True, error.kind
            run.look_again_at(run.now() + max(_OUTAGE_PAUSE, error.retry_after or 0))
            return
        if not isinstance(error, OncewardError):
            log.error("Run %s failed unexpectedly", run.started.run_id, exc_info=error)
            error = OncewardError("engine_error", redact(f"{type(error).__name__}: {error}"))
        assert self.program
        await self.program.fail(error.to_proto())

    async def _launch(self) -> bool:
        """Starts the work whose intents were just committed, unless that commit brought news that
        it must be decided again.
        """
        run = self.run
        is_outdated = run.policy_revision > run.policy.revision and await self._adopt_policy()
        if run.lost:
            return False
        if is_outdated:
            run.retract_queued("the policy changed")
            return False
        if run.state.stopping or self._is_interrupted:
            run.retract_queued("the run is stopping here")
        run.launch()
        return bool(run.work) or self._outage or self._stays_with_children()

    def _stays_with_children(self) -> bool:
        """Not if any child is queued, and could use its worker. Nor with waiting items, since the
        store keeps their timers.
        """
        run = self.run
        must_go = self.handing_over or self._handover_target or run.state.waiting
        return not must_go and run.has_only_local_children

    async def _adopt_policy(self) -> bool:
        """Returns whether it may differ for this run. A rule for another user does not."""
        run, before = self.run, self.run.policy
        run.policy = await run.runtime.catalog.policy(
            run.started.caller.tenant, run.policy_revision
        )
        try:
            return await self._load_guard() or run.policy.sources != before.sources
        except Unavailable:  # The next advance meets it again, and waits.
            return True

    async def _load_guard(self) -> bool:
        revision = self.run.policy.revision
        changed = await self.run.guard.load(revision)
        self._guarded_at = revision
        return changed

    def _wall_deadline(self, limit: float) -> float:
        """Raises `budget_exhausted` once it has passed."""
        now = self.run.now()
        if (left := limit - self.run.state.usage.wall_time(now)) <= 0:
            raise OncewardError("budget_exhausted", f"The run used up its {limit:.4g} seconds.")
        return now + left

    async def _leave(self) -> bool:
        run = self.run
        if (run.ending or run.state.stopping) and not (
            run.state.children or versions.must_leave(run) or await undoing.must_wait(run)
        ):
            await release.finish(run, self.program)
            return True
        handover = self.handing_over or bool(self._handover_target)
        parked = await release.park(
            run, behind=self._behind, handover=handover, handover_target=self._handover_target
        )
        # Tools that came while it was being parked woke only the runs that were waiting by then.
        has_changed = self._tools_seen != run.runtime.environment.tools.revision
        if parked and has_changed and waiting.is_incompatible(run):
            await run.runtime.notifier.post(run.key, Event())
        return parked
