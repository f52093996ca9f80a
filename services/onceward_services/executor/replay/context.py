"""The engine's parts as a replay changes them: its work, its sleep and its guard."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextvars import Context
from math import inf
from typing import Any

from onceward._internal.clock import seconds_of
from onceward._internal.json import compact_json
from onceward.api.executor.v1.action_pb2 import ACTION_STATUS_UNSPECIFIED
from onceward.api.executor.v1.call_pb2 import Call
from onceward.api.executor.v1.event_pb2 import Event
from onceward.stores.journal import Hold
from onceward_services.executor.engine.calls.arguments import digest_of
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.execution import Execution
from onceward_services.executor.engine.program import Program
from onceward_services.executor.engine.runtime import Runtime
from onceward_services.executor.engine.work import Work
from onceward_services.executor.extensions.corrections.guards import CorrectionGuard
from onceward_services.executor.registry import BuiltInRegistry
from onceward_services.executor.replay.answers import Answers
from onceward_services.executor.replay.progress import Progress, ReplayedCall
from onceward_services.executor.replay.recording import RecordedRun
from onceward_services.executor.replay.store import MemoryActions


class ReplayContext(RunContext):
    def __init__(
        self,
        runtime: Runtime,
        hold: Hold,
        journal: Sequence[Event],
        progress: Progress,
        recorded: RecordedRun | None,
        *,
        answered: bool,
    ) -> None:
        """Unless it is `answered`, its work waits for ever."""
        super().__init__(runtime, hold, journal)
        self._progress = progress
        self._recorded = recorded
        self._answers = Answers(self, progress, recorded) if answered else None

    def perform(self, work: Work) -> Coroutine[None, None, None]:
        return self._answers.answer(work) if self._answers else self._progress.timeline.never()

    def start(self, work: Work, context: Context | None) -> None:
        super().start(work, context)
        assert work.task
        self._progress.timeline.track(work.task)

    def record(self, event: Event) -> None:
        super().record(event)
        if self._progress.tree.masked_calls and self._answers and self.state.open_calls:
            self._answers.take_masked_calls(event)

    def stamped(self, event: Event) -> Event:
        """A workflow's `ctx.now()` is the time of its last result, which must be exact."""
        super().stamped(event)
        if self._recorded and (original := self._recorded.counterpart(event, self.state)):
            if self.started.target.workflow and seconds_of(original.time) >= self.now():
                event.time.CopyFrom(original.time)
            if self._recorded.ends_with(original, seconds_of(event.time)):
                self._progress.past_recording.add(self.started.run_id)
                self.state.follow(())  # Its program may be in the middle of an advance.
        return event

    @property
    def is_past_recording(self) -> bool:
        return self.started.run_id in self._progress.past_recording

    async def sleep(self, until: float) -> None:
        timeline = self._progress.timeline
        if not self._woken:
            self._sleep = asyncio.get_running_loop().create_future()
            alarm = timeline.at(until, self.wake) if until < inf else None
            await timeline.wait_for(self._sleep)
            if alarm:
                alarm.action = None
        self._woken = False

    def repeat_messages(self, origin: str) -> None:
        for event in self._recorded.events[len(self._recorded.opening) :] if self._recorded else ():
            if event.message_added.origin == origin:
                self.record(Event(message_added=event.message_added))


class ReplayExecution(Execution):
    run: ReplayContext

    async def _advance_program(self, program: Program) -> None:
        if not self.run.is_past_recording:
            await super()._advance_program(program)

    def _wall_deadline(self, limit: float) -> float:
        """Recorded times include crashes and waits for people, which a time budget leaves out."""
        return inf


class _MatchingGuard(CorrectionGuard):
    """The gate shows its guard each call with its final arguments, so calls are matched here."""

    progress: Progress
    actions: MemoryActions

    async def check(
        self, call: Call, tool: str, arguments: dict[str, Any], *, starts_child: bool
    ) -> None:
        calls, place = self.progress.calls, (call.run_id, call.slot)
        if place not in calls:
            recorded = self.progress.tree.match_call(call, digest_of(tool, arguments))
            calls[place] = ReplayedCall(call, recorded)
        calls[place].call, calls[place].arguments = call, compact_json(arguments)
        await super().check(call, tool, arguments, starts_child=starts_child)
        recorded = calls[place].recorded
        self.actions.found_elsewhere = (
            recorded.found_of_action if recorded else ACTION_STATUS_UNSPECIFIED
        )


class ReplayRegistry(BuiltInRegistry):
    def __init__(self, runtime: Runtime, progress: Progress, actions: MemoryActions) -> None:
        super().__init__(runtime)
        self._progress, self._actions = progress, actions

    def guard_for(self, run: RunContext) -> CorrectionGuard:
        app = run.pinned.definitions.app
        guard = _MatchingGuard(run.runtime, self._correction_caches, run.started, app)
        guard.progress, guard.actions = self._progress, self._actions
        return guard
