"""The undo: it sends the inverse of each write through the gate, one at a time, latest first."""

from collections.abc import Sequence
from contextlib import suppress

from onceward._internal.json import compact_json
from onceward._internal.messages import clip
from onceward.api.executor.v1 import action_pb2, undo_pb2
from onceward.api.executor.v1.call_pb2 import Call
from onceward.api.executor.v1.event_pb2 import CallFinished, CallProposed, Event
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED, Outcome
from onceward.api.executor.v1.undo_pb2 import EffectFound, UndoStatus
from onceward.api.provider.v1.message_pb2 import ToolCall
from onceward.errors import OncewardError
from onceward.journal.undo import GONE, describe_report
from onceward.journal.writes import was_interrupted
from onceward_services.executor.engine import action_claims
from onceward_services.executor.engine.calls.binding import ToolBinding, ToolResolver
from onceward_services.executor.engine.calls.gate import Gate
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.program import Incompatible, Program
from onceward_services.executor.programs.undo.history import (
    History,
    Place,
    Write,
    place_of,
    read_history,
    ref_to,
)
from onceward_services.executor.programs.undo.reconciling import Reconciliation, UnsettledCall
from onceward_services.executor.programs.undo.steps import Step

_MAX_ERROR_BYTES = 4096
_MAX_TRIES = 3


class UndoProgram(Program, ToolResolver):
    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._gate = Gate(run, self, lambda: self.budget)
        self._reconciliation = Reconciliation(run)
        self._history = History()
        self._own_events: list[Event] | None = []
        """Kept until the history has been read, since they come after all that it holds."""
        self._passed = 0
        """How many of the writes need nothing more."""
        self._step: Step | None = None
        self._interrupted: set[str] = set()
        self._latest: Place | None = None
        self._tries = 0
        """Of the latest write's inverse."""

    @property
    def folds(self) -> Sequence[object]:
        return [self, self._reconciliation]

    def on_call_proposed(self, proposed: CallProposed, event: Event) -> None:
        place = place_of(proposed.undoes)
        self._tries, self._latest = self._tries + 1 if place == self._latest else 1, place
        self._note(event)

    def on_call_finished(self, finished: CallFinished, _: Event) -> None:
        if was_interrupted(self.run.state.calls[finished.slot], finished):
            self._interrupted.add(finished.slot)

    def on_effect_found(self, _: EffectFound, event: Event) -> None:
        self._note(event)

    def _note(self, event: Event) -> None:
        if self._own_events is None:
            self._history.note(self.run.state, event)
        else:
            self._own_events.append(event)

    async def prepare(self) -> None:
        if self._own_events is not None:
            self._history = await read_history(self.run)
            for event in self._own_events:
                self._history.note(self.run.state, event)
            self._own_events = None

    async def advance(self) -> None:
        writes = self._history.writes
        while self._passed < len(writes):
            write = writes[self._passed]
            if self._status(write) not in GONE and not await self._undo(write):
                return
            self._release(write)
            self._passed += 1
        self.run.end(Outcome(status=RUN_STATUS_COMPLETED))

    async def _undo(self, write: Write) -> bool:
        """Takes a write as far as it can go now. Returns whether it needs nothing more."""
        run, history, place = self.run, self._history, place_of(write.call)
        self._step = step = await Step.of(run, write)
        if step.only_read:
            return True
        await run.guard.act_for(write.targets)
        while (status := self._status(write)) not in GONE:
            inverse = history.inverses.get(place)
            is_own = inverse is not None and inverse.run_id == run.started.run_id
            if inverse and is_own and inverse.slot in run.state.open_calls:
                await self._gate.advance()
                if inverse.slot in run.state.open_calls:
                    return False
            elif unsettled := self._unsettled(step, status, inverse):
                if not self._reconciliation.advance(unsettled, history):
                    return False
            elif inverse and is_own and not self._may_try_again(inverse):
                raise _failure(write, inverse)
            elif step.inverse:
                self._propose(step)
            else:
                break
        return True

    def _may_try_again(self, inverse: Call) -> bool:
        return inverse.slot in self._interrupted and self._tries < _MAX_TRIES

    def _unsettled(
        self, step: Step, status: UndoStatus.ValueType, inverse: Call | None
    ) -> UnsettledCall | None:
        """What must be found out before the write's inverse can be sent."""
        write = step.write
        if status == undo_pb2.UNDO_STATUS_UNKNOWN and inverse:
            try:
                return UnsettledCall(inverse, self.find(inverse))
            except OncewardError:
                return UnsettledCall(inverse, None)
        if status == undo_pb2.UNDO_STATUS_UNKNOWN:
            return UnsettledCall(write.call, step.binding, write.session_id)
        if step.inverse and step.inverse.needs_result and self._history.result_of(write) is None:
            return UnsettledCall(write.call, step.binding, only_result=True)
        return None

    def _propose(self, step: Step) -> None:
        binding, arguments = step.inverse_call(self._history.result_of(step.write) or "")
        proposed = CallProposed(
            slot=str(len(self.run.state.calls) + 1),
            request=ToolCall(name=binding.name, arguments=compact_json(arguments)),
            undoes=ref_to(step.write.call),
        )
        self.run.record(Event(call_proposed=proposed))

    def find(self, call: Call) -> ToolBinding:
        step = self._step
        assert step
        if step.inverse:
            binding, _ = step.inverse_call(self._history.result_of(step.write) or "")
            if binding.name == call.request.name:
                return binding
        message = f"{call.request.name} is no longer the inverse of {step.write.call.request.name}."
        raise OncewardError("tool_withdrawn", message)

    def _status(self, write: Write) -> UndoStatus.ValueType:
        history, place = self._history, place_of(write.call)
        inverse = history.inverses.get(place)
        took_effect = history.took_effect(inverse or write.call)
        if took_effect is None:
            return undo_pb2.UNDO_STATUS_UNKNOWN
        if inverse and took_effect:
            return undo_pb2.UNDO_STATUS_UNDONE
        if not history.took_effect(write.call):
            return undo_pb2.UNDO_STATUS_NO_EFFECT
        return undo_pb2.UNDO_STATUS_NOT_UNDONE

    def _release(self, write: Write) -> None:
        """Frees the write's `once_per` keys, unless other calls have claimed them since."""
        if write.call.claims and self._status(write) in GONE:
            action_claims.record(self.run, write.call, action_pb2.ACTION_STATUS_UNSPECIFIED)

    async def finishing(self, outcome: Outcome) -> None:
        with suppress(OncewardError):  # Then it has undone nothing, and ends with an error.
            await self.run.retry(self.prepare)
        writes, report = self._history.writes, outcome.undo
        for write in writes[self._passed :]:  # An inverse may have ended as the undo was stopped.
            self._release(write)
        report.may_be_incomplete = bool(self._history.restored_runs)
        for write in writes:
            if status := await self._status_to_report(write):
                call = write.call
                report.steps.add(write=ref_to(call), tool=call.request.name, status=status)
        if outcome.status == RUN_STATUS_COMPLETED:
            outcome.output = describe_report(report)

    async def _status_to_report(self, write: Write) -> UndoStatus.ValueType | None:
        """None for a call that only read."""
        status = self._status(write)
        if status not in GONE:
            with suppress(Incompatible, OncewardError):  # Without its tool, no more is known.
                step = await self.run.retry(lambda: Step.of(self.run, write))
                if step.only_read:
                    return None
                if status == undo_pb2.UNDO_STATUS_NOT_UNDONE and not step.inverse:
                    return undo_pb2.UNDO_STATUS_NO_INVERSE
        return status


def _failure(write: Write, inverse: Call) -> OncewardError:
    call, result = write.call, inverse.result
    return OncewardError(
        "undo_failed",
        f"{inverse.request.name} did not undo {call.request.name}, call {call.slot} of run "
        f"{call.run_id}. {clip(result.text, _MAX_ERROR_BYTES)}",
        details={"cause": result.error_kind or "tool_failed"},
    )
