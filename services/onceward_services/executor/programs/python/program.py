"""Drives a Python workflow: gives its code what the journal holds, and records what it asks for.

| The code asks for | Recorded at once | Completed by |
|---|---|---|
| A call or a question | CallProposed | CallFinished |
| A child run | ChildStarted | ChildFinished, or ChildRefused alone |
| A timer or a signal | WaitingOpened | WaitingDecided |
| A step | Nothing | StepFinished |
"""

import asyncio
from collections.abc import Sequence

from onceward._internal.limits import MAX_RESULT_BYTES
from onceward.api.executor.v1.event_pb2 import ChangeMarked, Event
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED, Outcome
from onceward.api.executor.v1.waiting_pb2 import WaitingItem
from onceward.errors import OncewardError
from onceward.spec.frameworks import FrameworkAgentSpec
from onceward.spec.workflows import PythonSpec
from onceward.stores.keys import run_key
from onceward.workflows import operations
from onceward_services.executor.engine import alarms, waiting
from onceward_services.executor.engine.cancellation import cancellation
from onceward_services.executor.engine.children import ChildContext, commit_is_full
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.pins import workflow_fingerprint
from onceward_services.executor.engine.program import Incompatible
from onceward_services.executor.programs.python import failures
from onceward_services.executor.programs.python.calls import Calls
from onceward_services.executor.programs.python.children import start_child, text_to_keep
from onceward_services.executor.programs.python.history import History
from onceward_services.executor.programs.python.instance import Instance, Main
from onceward_services.executor.programs.python.models import ModelRequests
from onceward_services.executor.programs.python.steps import Steps
from onceward_services.executor.programs.python.watchdog import Stalled, Watched, run_in_background
from onceward_services.executor.programs.workflows.base import WorkflowProgram

_GATHER_SECONDS = 0.02
"""How long steps' results are gathered before a commit, when nothing else needs one."""
_COSTLY_REPLAY = 200
"""Operations. A run with more is kept in the executor's small cache while it is parked."""
_MAX_THREADS = 4
"""For one tenant's runs of one workflow. Each that spins takes a turn at the GIL from the loop."""


class CodeChanged(Incompatible):
    remedy = (
        "Nothing was sent. Put the old code back, or the change under `if ctx.changed(...)`, and "
        "resume the run; or cancel it."
    )


class PythonProgram(WorkflowProgram):
    def __init__(self, run: RunContext, spec: PythonSpec | FrameworkAgentSpec) -> None:
        super().__init__(run, spec)
        self._spec = spec
        self._history = History(run.state)
        self._steps = Steps(run, spec.max_parallel, spec.step_timeout)
        max_retries = getattr(spec, "max_retries", None)
        self.models = ModelRequests(run, lambda: self.budget, spec.prices, max_retries)
        self._threads = run.runtime.thread_limits.setdefault(
            (run.started.caller.tenant, spec.id), asyncio.Semaphore(_MAX_THREADS)
        )
        self._instance: Instance | None = None
        self._mismatch: CodeChanged | None = None
        self._is_stuck = False
        """The code's thread may still be running, so the instance cannot even be closed."""

    @property
    def folds(self) -> Sequence[object]:
        return [self._history, self.models, self.models.retries]

    def _call_at(self, slot: str) -> operations.CallTool | None:
        return self._instance.call_at(slot) if self._instance else None

    def main(self) -> Main:
        """The function to run. It is the executor's own: a definition's path is never loaded."""
        environment, app = self.run.runtime.environment, self.run.pinned.definitions.app
        found = environment.workflows.get(self._spec.id)
        if found is None or app != environment.definitions.app:
            message = f"This executor does not have the code of the workflow '{self._spec.id}'."
            raise Incompatible(message, [workflow_fingerprint(app, self._spec.id)])
        return found.run

    async def prepare(self) -> None:
        if self._mismatch:
            raise self._mismatch
        # Anew, since another executor may have proposed calls while this program was kept.
        self._calls = Calls(self.run, self._spec, lambda: self.budget, self._call_at)
        if self._instance is None:
            state, tools = self.run.state, self.run.runtime.environment.tools
            self._instance = Instance(self.main(), state.first, self._history, tools)
            await self._run_code(self._instance)
            self._reopen_waits(self._instance)

    def _reopen_waits(self, instance: Instance) -> None:
        """A retry takes back a failure, and the code then still waits for what that withdrew."""
        for slot in sorted(self._history.withdrawn.keys() & instance.pending.keys()):
            item = WaitingItem()
            item.CopyFrom(self._history.withdrawn[slot])
            waiting.open_item(self.run, item)

    async def advance(self) -> None:
        run, instance, completions = self.run, self._instance, self._history.completions
        assert instance
        commit_by, has_waited = run.now() + _GATHER_SECONDS, False
        while True:
            # More may come as its thread ends. A retry would take a failure among them for handled
            # if something were started after it.
            while completions and not instance.loop.fatal:
                await self._run_code(instance)
            if await self._end_if_over(instance):
                return
            await self._start_wanted(instance)
            self._cancel_unwanted(instance)
            self._steps.advance()
            await self.models.advance(instance.model_requests)
            await self._calls.advance(len(self._steps.running) + len(run.state.requests))
            if run.now() >= commit_by:
                break
            if completions or (run.state.waiting and alarms.settle_due(run)):
                continue
            if not (self._steps.running and self._has_staged_only_steps()):
                break
            await run.sleep(commit_by)
            has_waited = True
        if completions:
            run.advance_again()
        elif has_waited:
            run.wake()  # What woke it may have been meant for the engine's loop.

    def _has_staged_only_steps(self) -> bool:
        staged = self.run.staged
        return bool(staged) and all(event.HasField("step_finished") for event in reversed(staged))

    async def _run_code(self, instance: Instance) -> None:
        watched, limit = Watched(instance.advance), self._spec.stall_timeout
        async with self._threads:
            try:
                await watched.run(limit, lambda: instance.delivered)
            except BaseException as error:
                self._is_stuck = True
                stack = error.stack if isinstance(error, Stalled) else ()
                instance.loop.fatal = failures.stalled(stack, limit)
                watched.stop()
                if not isinstance(error, Stalled):
                    raise
        if mismatch := instance.mismatch():
            message = f"The code of '{self._spec.id}' no longer does what its run did. {mismatch}"
            if cause := instance.error:
                message += f" It ends with: {failures.raised(cause).message.rstrip('.')}."
            self._mismatch = CodeChanged(message)
            raise self._mismatch

    async def _end_if_over(self, instance: Instance) -> bool:
        task = instance.task
        assert task
        if not instance.loop.fatal and (instance.loop.tasks and instance.pending):
            return False
        if error := instance.error:
            await self.fail(failures.raised(error))
        elif not task.done():
            await self.fail(failures.blocked(task))
        else:
            self.answer(text_to_keep(task.result(), MAX_RESULT_BYTES, "The workflow's result"))
        return True

    def answer(self, output: str) -> None:
        self.run.end(Outcome(status=RUN_STATUS_COMPLETED, output=output))

    async def _start_wanted(self, instance: Instance) -> None:
        run, wanted = self.run, instance.wanted
        children: ChildContext | OncewardError | None = None
        if any(isinstance(each, operations.RunChild) for each in wanted.values()):
            try:
                children = await self.child_context()
            except OncewardError as error:
                if error.retryable:
                    raise
                children = error
        for name in instance.new_changes:
            run.record(Event(change_marked=ChangeMarked(name=name)))
        instance.new_changes = []
        for slot, operation in list(wanted.items()):
            if isinstance(operation, operations.RunChild) and commit_is_full(run):
                return  # The rest wait too, so that the journal has no gap in its slots.
            del wanted[slot]
            match operation:
                case operations.RunStep():
                    self._steps.add(slot, operation)
                case operations.CallTool():
                    self._calls.propose(slot, operation)
                case operations.RunChild():
                    assert children
                    start_child(run, str(slot), operation, children)
                case operations.Sleep():
                    alarms.set_timer(run, str(slot), operation.seconds)
                case operations.AwaitSignal():
                    alarms.await_signal(run, str(slot), operation.name, operation.timeout)

    def _cancel_unwanted(self, instance: Instance) -> None:
        """Nothing here is recorded as a wish, since a replay comes to the same wishes."""
        run, state = self.run, self.run.state
        for number in sorted(instance.cancelled):
            slot = str(number)
            if call := state.open_calls.get(slot):
                self._calls.cancel(call)
                continue  # It may yet turn out not to have been sent.
            if child := state.children.get(slot):
                notice = cancellation(f"Run {run.started.run_id} no longer needs it.")
                run.changes.mail.append((run_key(run.started.caller.tenant, child), notice))
            elif item := state.item_at(slot):
                waiting.withdraw(run, item)
            else:
                self._steps.cancel(number)
                self.models.cancel(slot)
            instance.cancelled.discard(number)

    @property
    def is_worth_keeping(self) -> bool:
        is_long = super().is_worth_keeping or self._history.asked >= _COSTLY_REPLAY
        return is_long and not (self._mismatch or self._steps.running)

    def discard(self) -> None:
        instance, self._instance = self._instance, None
        if instance and instance.loop.tasks and not self._is_stuck:
            run_in_background(instance.close, self._spec.stall_timeout)
