"""Retried runs. A journal is never rewritten, so a fold sees it with the failure taken back.

That is why a program needs no rules of its own for a retry: it finds its run as it was just before
the failure, with the failed steps open again.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import deepcopy

from onceward.api.executor.v1 import call_pb2
from onceward.api.executor.v1 import event_pb2 as events
from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED
from onceward.api.provider.v1.completion_pb2 import STOP_REASON_MAX_TOKENS
from onceward.journal.signals import ALARM_KINDS

INTERRUPTED = "interrupted"
"""The kind of a model failure that was Onceward's doing, and so uses up no retry."""

_NEW_STEPS = ("model_requested", "call_proposed", "child_started")
_WITHOUT_EFFECT = ("graph_action_ended", "graph_step_started", "step_finished")
"""After a failure these may follow from it, and they are safe to work out again."""
_NOT_MADE = (call_pb2.CALL_STATUS_CANCELLED, call_pb2.CALL_STATUS_REJECTED)


def is_retried(journal: Sequence[Event]) -> bool:
    return any(event.HasField("run_retried") for event in journal)


def in_effect(journal: Sequence[Event]) -> Sequence[Event]:
    """The events that still count."""
    if not is_retried(journal):
        return journal
    kept: list[Event] = []
    for event in journal:
        if event.HasField("run_retried"):
            kept = list(_without_failure(kept, event.run_retried))
        kept.append(event)
    return kept


def children_to_retry(journal: Sequence[Event], *, even_earlier: bool = False) -> list[str]:
    """Slots of the children that the run's failure came from, or that it stopped.

    A failure after which the run began a new step was handled, and stands unless `even_earlier`.
    """
    journal = in_effect(journal)
    proposed = {event.call_proposed.slot for event in journal}
    by_model = {event.call_dispatched.slot for event in journal} - proposed
    slots, is_stopping = [], False
    for event in journal[0 if even_earlier else _last_step(journal) :]:
        is_stopping |= event.HasField("run_stopping")
        child = event.child_finished
        has_failed = child.slot and child.outcome.status != RUN_STATUS_COMPLETED
        if has_failed and (is_stopping or child.slot not in by_model):
            slots.append(child.slot)
    return slots


def _last_step(journal: Sequence[Event]) -> int:
    """The place at which the run last began something.

    A `ctx.step` counts only if it failed. One that worked may have tidied up after the failure.
    """
    began = max(
        event.sequence if _is_new_step(event) else event.step_finished.asked_after
        for event in journal
        if event.step_finished.HasField("error") or not event.HasField("step_finished")
    )
    return max(bisect_right(journal, began, key=lambda event: event.sequence) - 1, 0)


def _is_new_step(event: Event) -> bool:
    return event.WhichOneof("kind") in _NEW_STEPS or event.waiting_opened.item.kind in ALARM_KINDS


def _without_failure(journal: Sequence[Event], retried: events.RunRetried) -> Iterator[Event]:
    children = set(retried.child_slots)
    last_step = _last_step(journal)
    proposed = {event.call_proposed.slot for event in journal}
    blamed = journal[-1].run_finished.outcome.error.details.get("slot")
    is_stopping = is_redone = False
    for at, event in enumerate(journal):
        kind, changed = event.WhichOneof("kind"), [event]
        if event.child_finished.slot in children or event.call_finished.slot in children:
            changed = []
        elif at <= last_step:
            pass
        elif kind in ("run_stopping", "run_finished"):
            changed, is_stopping = [], True
        elif kind == "model_failed" and not event.model_failed.HasField("retry_time"):
            changed = [_as_interrupted(event)]
        elif _failed_as_cut_off(event.model_replied, blamed):
            changed = [_taken_back(event)]
        # Otherwise a model asked for the call, and deals with its result.
        elif kind == "call_finished" and (is_stopping or event.call_finished.slot in proposed):
            changed = _reopened(event)
        elif _is_failure_to_ask_again(event) or (is_redone and kind in _WITHOUT_EFFECT):
            changed = []
        is_redone |= at > last_step and not (changed and changed[0] is event)
        yield from changed


def _is_failure_to_ask_again(event: Event) -> bool:
    decided = event.callback_decided
    return (
        decided.action == events.CALLBACK_ACTION_ABORT
        or decided.hook == "on_error"
        or event.step_finished.HasField("error")
        or event.HasField("child_refused")
    )


def _as_interrupted(event: Event) -> Event:
    """It stays, since what it used still counts."""
    failed, changed = event.model_failed, Event(sequence=event.sequence, time=event.time)
    changed.model_failed.turn, changed.model_failed.slot = failed.turn, failed.slot
    error = changed.model_failed.error
    error.kind, error.no_effect = INTERRUPTED, failed.error.no_effect
    return changed


def is_cut_off(replied: events.ModelReplied) -> bool:
    """For a framework's request."""
    return bool(replied.slot) and replied.completion.stop_reason == STOP_REASON_MAX_TOKENS


def _failed_as_cut_off(replied: events.ModelReplied, blamed: str | None) -> bool:
    """A reply that the framework was given may have been capped on purpose, and then stands."""
    was_given = replied.completion.message.provider_state.content
    return is_cut_off(replied) and (not was_given or replied.slot == blamed)


def is_taken_back(replied: events.ModelReplied) -> bool:
    return not replied.completion.stop_reason


def _taken_back(event: Event) -> Event:
    """Only what it used still counts."""
    changed = deepcopy(event)
    changed.model_replied.completion.ClearField("message")
    changed.model_replied.completion.ClearField("stop_reason")
    return changed


def _reopened(event: Event) -> list[Event]:
    """A call goes back to the gate as not made only where that is proven. A denial stands."""
    finished, changed = event.call_finished, Event(sequence=event.sequence, time=event.time)
    if finished.status in _NOT_MADE:
        return []
    if finished.status == call_pb2.CALL_STATUS_UNKNOWN:
        reason = "The run ended before that was known"
        changed.call_lost.CopyFrom(
            events.CallLost(slot=finished.slot, attempt=finished.attempt, reason=reason)
        )
    elif finished.status == call_pb2.CALL_STATUS_FAILED and finished.attempt == 1:
        changed.call_resolved.slot, changed.call_resolved.not_made = finished.slot, True
    else:
        return [event]
    return [changed]
