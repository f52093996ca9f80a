"""What a workflow's journal says that its code asked for, and what came of it."""

from collections import deque
from typing import NamedTuple

from onceward._internal.clock import seconds_of
from onceward._internal.ids import sha256
from onceward._internal.json import fields_of
from onceward.api.common.v1.error_pb2 import Error
from onceward.api.executor.v1 import call_pb2, waiting_pb2
from onceward.api.executor.v1 import event_pb2 as events
from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED
from onceward.api.executor.v1.waiting_pb2 import WaitingItem
from onceward.errors import ModelError
from onceward.journal.retries import INTERRUPTED, is_taken_back
from onceward.journal.signals import ALARM_KINDS
from onceward.journal.state import RunState
from onceward.journal.writes import was_interrupted
from onceward.workflows import operations
from onceward.workflows.errors import CallFailed, CallRefused, RunFailed, StepFailed, WorkflowError

_SENT = (call_pb2.CALL_STATUS_FAILED, call_pb2.CALL_STATUS_UNKNOWN)
_NOT_ADVANCED = (events.PARK_REASON_SESSION, events.PARK_REASON_HANDOVER)


class Request(NamedTuple):
    """As much of an operation as must be the same on replay. How long it waits need not be."""

    kind: str
    name: str = ""
    detail: bytes | str = ""

    @classmethod
    def of(cls, operation: operations.Operation) -> "Request":
        match operation:
            case operations.RunStep():
                return cls("step", operation.name, operation.digest)
            case operations.CallTool():
                return cls("call", operation.name, operation.arguments)
            case operations.RequestModel():
                return cls("model")
            case operations.RunChild():
                return cls("run", operation.name, input_digest(operation.input))
            case operations.AwaitSignal():
                return cls("signal", operation.name)
        return cls("sleep")

    def matches(self, other: "Request") -> bool:
        """The order in which a call's arguments are written does not count."""
        is_same_tool = self.kind == "call" and self[:2] == other[:2]
        return self == other or (is_same_tool and fields_of(self.detail) == fields_of(other.detail))

    def __str__(self) -> str:
        return f"`{self.kind} {self.name}`" if self.name else f"`{self.kind}`"


class Completion(NamedTuple):
    slot: int
    time: float
    text: str = ""
    error: BaseException | None = None


def input_digest(text: str) -> str:
    return sha256(text)[:16]


def cut_off(slot: str) -> ModelError:
    return ModelError(
        "output_cutoff",
        "The token limit or a content filter cut the reply off, so it was not used. If it was the "
        "limit, raise the model's `max_tokens`.",
        details={"slot": slot},
    )


def is_final(failed: events.ModelFailed) -> bool:
    return failed.error.kind != INTERRUPTED and not failed.HasField("retry_time")


class History:
    """A fold. The workflow's instance takes from it what it has replayed."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self.requests: dict[int, Request] = {}
        """By slot, those that the code has yet to ask for again."""
        self.completions: deque[Completion] = deque()
        """In the journal's order, those that the code has yet to be given."""
        self.changes: set[str] = set()
        self.last_slot = 0
        self.asked = 0
        """How many operations the code has asked for, here."""
        self.seen_when_parked = -1
        """How many completions the code had been given when the run was last parked."""
        self.withdrawn: dict[int, WaitingItem] = {}
        """By slot, the timers and waits for signals that were given up."""
        self._completed = 0
        self._waits: dict[str, WaitingItem] = {}
        self._incompatible_item = ""

    def _request(self, slot: str, request: Request) -> None:
        if (number := int(slot)) > self.asked:
            self.requests[number] = request
            self.last_slot = max(self.last_slot, number)

    def _complete(
        self, slot: str, event: Event, text: str = "", error: BaseException | None = None
    ) -> None:
        self.completions.append(Completion(int(slot), seconds_of(event.time), text, error))
        self._completed += 1

    def on_step_finished(self, step: events.StepFinished, event: Event) -> None:
        self._request(step.slot, Request("step", step.name, step.digest))
        error = StepFailed.from_proto(step.error) if step.HasField("error") else None
        self._complete(step.slot, event, step.result.decode(), error)

    def on_model_requested(self, requested: events.ModelRequested, _: Event) -> None:
        self._request(requested.slot, Request("model"))

    def on_model_replied(self, replied: events.ModelReplied, event: Event) -> None:
        if native := replied.completion.message.provider_state.content:
            self._complete(replied.slot, event, native.decode())
        elif not is_taken_back(replied):
            self._complete(replied.slot, event, error=cut_off(replied.slot))

    def on_model_failed(self, failed: events.ModelFailed, event: Event) -> None:
        if is_final(failed):
            self._complete(failed.slot, event, error=ModelError.from_proto(failed.error))

    def on_call_proposed(self, proposed: events.CallProposed, _: Event) -> None:
        call = proposed.request
        self._request(proposed.slot, Request("call", call.name, call.arguments))

    def on_call_finished(self, finished: events.CallFinished, event: Event) -> None:
        result, error = finished.result, None
        if finished.status != call_pb2.CALL_STATUS_SUCCEEDED:
            call = self._state.calls[finished.slot]
            tool = call.request.name
            cause = "interrupted" if was_interrupted(call, finished) else "tool_failed"
            error = (CallFailed if finished.status in _SENT else CallRefused)(
                result.error_kind or cause,
                f"{tool}: {result.text}",
                no_effect=finished.status != call_pb2.CALL_STATUS_UNKNOWN,
                details={"tool": tool},
            )
        self._complete(finished.slot, event, result.text, error)

    def on_child_started(self, child: events.ChildStarted, _: Event) -> None:
        name = child.target.agent or child.target.workflow
        self._request(child.slot, Request("run", name, child.input_digest))

    def on_child_refused(self, child: events.ChildRefused, event: Event) -> None:
        self._request(child.slot, Request("run", child.name, child.input_digest))
        self._complete(child.slot, event, error=_run_failed(child.error, no_effect=True))

    def on_child_finished(self, child: events.ChildFinished, event: Event) -> None:
        outcome = child.outcome
        if outcome.status == RUN_STATUS_COMPLETED:
            self._complete(child.slot, event, outcome.combined_text or outcome.output)
        else:
            error = _run_failed(outcome.error, no_effect=outcome.wrote_nothing)
            self._complete(child.slot, event, error=error)

    def on_waiting_opened(self, opened: events.WaitingOpened, _: Event) -> None:
        item = opened.item
        if item.kind in ALARM_KINDS:
            self._waits[item.id] = item
            self.withdrawn.pop(int(item.slot), None)
            self._request(item.slot, Request("signal" if item.signal else "sleep", item.signal))
        elif item.kind == waiting_pb2.WAITING_KIND_INCOMPATIBLE:
            self._incompatible_item = item.id

    def on_waiting_decided(self, decided: events.WaitingDecided, event: Event) -> None:
        verdict = decided.decision.verdict
        if decided.id == self._incompatible_item:
            self._incompatible_item = ""
        if not (item := self._waits.pop(decided.id, None)):
            return
        if verdict == waiting_pb2.VERDICT_SIGNALLED:
            self._complete(item.slot, event, self._state.decisions[item.slot].text)
        elif verdict == waiting_pb2.VERDICT_ELAPSED:
            late = TimeoutError(decided.decision.text)
            self._complete(item.slot, event, error=late if item.signal else None)
        else:
            self.withdrawn[int(item.slot)] = item

    def on_change_marked(self, marked: events.ChangeMarked, _: Event) -> None:
        self.changes.add(marked.name)

    def on_run_parked(self, parked: events.RunParked, _: Event) -> None:
        if parked.reason not in _NOT_ADVANCED and not self._incompatible_item:
            self.seen_when_parked = self._completed


def _run_failed(error: Error, *, no_effect: bool) -> WorkflowError:
    return RunFailed(error.kind, error.message, no_effect=no_effect, details=error.details)
