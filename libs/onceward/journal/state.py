"""A run's state: the fold of its journal that every kind of run shares."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from google.protobuf.timestamp_pb2 import Timestamp

from onceward._internal.clock import seconds_of
from onceward._internal.ids import sha256
from onceward._internal.json import compact_json, fields_of
from onceward.api.executor.v1 import call_pb2, waiting_pb2
from onceward.api.executor.v1 import event_pb2 as events
from onceward.api.executor.v1.call_pb2 import Call, StateWrite
from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.run_pb2 import Outcome
from onceward.api.executor.v1.undo_pb2 import UndoFinished, UndoReport, UndoStarted
from onceward.api.executor.v1.waiting_pb2 import Decision, WaitingItem
from onceward.api.provider.v1.message_pb2 import ToolCall
from onceward.journal.fold import fold, rules_of
from onceward.journal.retries import in_effect, is_retried
from onceward.journal.signals import ALARM_KINDS, Signals
from onceward.journal.slots import SOURCE_OUTAGE, proposed_by
from onceward.journal.status import is_asked_by_call
from onceward.journal.usage import RunUsage
from onceward.journal.version import JOURNAL_VERSION, version_needed
from onceward.journal.writes import Writes, was_sent_to_act
from onceward.stores.keys import run_key
from onceward.tools.wrapping import unwrapped


class Unreached(NamedTuple):
    failures: int
    since: Timestamp


class RunState:
    def __init__(self, first: Event) -> None:
        self.first = self.last = first
        self.started = first.run_started
        self.definition_digest = self.started.definition_digest
        self.usage = RunUsage()
        self.held = False
        self.fence = 0
        self.crashes = 0
        """Holders in a row that died without getting a reply or a result."""
        self.turns = 0
        self.requests: dict[str, Event] = {}
        """The ModelRequested events that have had no answer, by slot."""
        self.calls: dict[str, Call] = {}
        """All of them, by slot, in the order in which they were proposed."""
        self.open_calls: dict[str, Call] = {}
        self.latest_calls: list[Call] = []
        """Those that the latest reply proposed."""
        self.waiting: dict[str, WaitingItem] = {}
        self._waiting_by_slot: dict[str, WaitingItem] = {}
        self.unannounced: dict[str, tuple[int, float]] = {}
        """For each waiting item that callbacks have yet to hear of: failed tries, and the next."""
        self.decisions: dict[str, Decision] = {}
        """By slot, until the call is sent or ends."""
        self.approved: dict[str, WaitingItem] = {}
        """For each slot, the latest item that was approved or edited, as it was then."""
        self.signals = Signals()
        self.children: dict[str, str] = {}
        """Run ids by slot, of those that have not ended."""
        self.child_outcomes: dict[str, Outcome] = {}
        self.session_writes: dict[str, StateWrite] = {}
        """By its calls and its children. Of two with one key, the later in the journal counts."""
        self.last_turn = self.started.lineage.last_turn
        self.session_opened = False
        self.writes = Writes(self.started)
        self.stopping: events.RunStopping | None = None
        self.restored: events.RunRestored | None = None
        self.lost_since_restore: dict[str, int] = {}
        """By slot, the first attempt that was lost since the latest restore, or 0 once cleared."""
        self.retrying: events.ModelFailed | None = None
        """The latest model call, if it failed and will be tried again."""
        self.unreached: dict[str, Unreached] = {}
        """By slot, the calls whose latest tries could not reach their source."""
        self.retries = 0
        self.running_on: dict[str, str] = {}
        """By slot, the executor in which an attempt went on after it was given up on."""
        self.retried: events.RunRetried | None = None
        """The latest retry, until the run parks, by when its children have been retried too."""
        self.undo: UndoReport | None = None
        """What the undo that `on_failure` started has done, once it has ended."""
        self.is_being_undone = False
        self.follow(())

    @classmethod
    def of(cls, journal: Sequence[Event]) -> Self:
        state = cls(journal[0])
        for event in in_effect(journal)[1:]:
            try:
                state.apply(event)
            except KeyError:
                # It may close something that an event from a newer release opened.
                if version_needed(journal) <= JOURNAL_VERSION:
                    raise
                state.last = event
        return state

    @staticmethod
    def can_apply(later: Sequence[Event]) -> bool:
        """Whether a state can be brought up to date with these. If not, fold the journal anew."""
        return not is_retried(later) and version_needed(later) <= JOURNAL_VERSION

    def follow(self, followers: Sequence[object]) -> None:
        """Has these folds see each event from now on, after the state has."""
        self._followers = followers
        self._rules = rules_of(RunState, RunUsage, *map(type, followers))

    def apply(self, event: Event) -> None:
        fold(self._rules, (self, self.usage, *self._followers), event)
        self.last = event

    def item_at(self, slot: str) -> WaitingItem | None:
        return self._waiting_by_slot.get(slot)

    def on_run_claimed(self, claimed: events.RunClaimed, event: Event) -> None:
        self.held, self.fence = True, claimed.fence
        self.crashes += claimed.recovered
        self.usage.begin_stretch(seconds_of(self.last.time), seconds_of(event.time))

    def on_tools_pinned(self, pinned: events.ToolsPinned, _: Event) -> None:
        self.definition_digest = pinned.definition_digest

    def on_run_parked(self, parked: events.RunParked, _: Event) -> None:
        self.held, self.crashes, self.retried = False, 0, None

    def on_run_retried(self, retried: events.RunRetried, _: Event) -> None:
        self.held, self.crashes, self.retried, self.retrying = False, 0, retried, None
        self.retries += 1
        self.writes.unsettled.update(retried.unsettled)
        self.usage.begin_stretch(seconds_of(self.last.time), 0)

    def on_run_stopping(self, stopping: events.RunStopping, _: Event) -> None:
        self.stopping = stopping

    @property
    def may_have_forgotten(self) -> bool:
        """Whether a restore may have lost writes that this run made."""
        return self.restored is not None and not self.restored.once_per_only

    def on_run_restored(self, restored: events.RunRestored, _: Event) -> None:
        self.restored, self.lost_since_restore = restored, {}
        self.writes.may_have_acted = True

    def on_session_opened(self, opened: events.SessionOpened, _: Event) -> None:
        self.session_opened, self.last_turn = True, opened.last_turn
        self.writes.unsettled.update(opened.unsettled)

    def on_model_requested(self, requested: events.ModelRequested, event: Event) -> None:
        self.requests[requested.slot] = event

    def on_model_failed(self, failed: events.ModelFailed, _: Event) -> None:
        self.requests.pop(failed.slot, None)
        self.retrying = failed if failed.HasField("retry_time") else None

    def on_history_compacted(self, compacted: events.HistoryCompacted, _: Event) -> None:
        self.requests.pop("", None)
        self.retrying = None

    def on_model_replied(self, replied: events.ModelReplied, event: Event) -> None:
        self.requests.pop(replied.slot, None)
        self.turns, self.crashes, self.retrying = self.turns + 1, 0, None
        proposed = proposed_by(replied).items()
        self.latest_calls = [self._propose(slot, request, event) for slot, request in proposed]

    def on_call_proposed(self, proposed: events.CallProposed, event: Event) -> None:
        self._propose(proposed.slot, proposed.request, event)

    def _propose(self, slot: str, request: ToolCall, event: Event) -> Call:
        call = Call(run_id=self.started.run_id, slot=slot, status=call_pb2.CALL_STATUS_PROPOSED)
        call.request.CopyFrom(request)
        call.propose_time.CopyFrom(event.time)
        self.calls[slot] = self.open_calls[slot] = call
        return call

    def on_call_resolved(self, resolved: events.CallResolved, _: Event) -> None:
        call = self.open_calls[resolved.slot]
        call.fingerprint = resolved.fingerprint or call.fingerprint
        call.sensitive = resolved.sensitive or call.sensitive
        if resolved.unwrap:
            call.request.name, call.request.arguments = unwrapped(call.request.arguments)
        if resolved.not_made:
            self._undo_dispatch(call)
            self.lost_since_restore[call.slot] = 0
            self.decisions.pop(call.slot, None)  # A person's "failed" was about that attempt.

    def on_call_dispatched(self, dispatched: events.CallDispatched, _: Event) -> None:
        call = self.open_calls[dispatched.slot]
        call.status = call_pb2.CALL_STATUS_DISPATCHING
        call.attempts, call.effect, call.digest = (
            dispatched.attempt,
            dispatched.effect,
            dispatched.digest,
        )
        if dispatched.HasField("settle_time"):
            call.settle_time.CopyFrom(dispatched.settle_time)
        call.ClearField("resume_time")
        call.error_reported = False
        if dispatched.claims or call.claims:
            del call.claims[:]
            call.claims.extend(dispatched.claims)
        if was_sent_to_act(call):
            self.writes.dispatched(call)
        if dispatched.attempt == 1:
            started = self.started
            place = f"{run_key(started.caller.tenant, started.run_id)}:{call.slot}:{call.digest}"
            call.idempotency_key = sha256(place + started.nonce)[:32]
            self.usage.own.tool_calls += 1
        self.decisions.pop(dispatched.slot, None)

    def on_call_deferred(self, deferred: events.CallDeferred, event: Event) -> None:
        call = self.open_calls[deferred.slot]
        if call.status == call_pb2.CALL_STATUS_DISPATCHING:  # It was not sent after all.
            self._undo_dispatch(call)
        if call.status != call_pb2.CALL_STATUS_UNKNOWN:
            call.reason = deferred.reason
        call.resume_time.CopyFrom(deferred.resume_time)
        if deferred.unreachable:
            failures, since = self.unreached.get(call.slot, (0, event.time))
            self.unreached[call.slot] = Unreached(failures + 1, since)

    def _undo_dispatch(self, call: Call) -> None:
        call.status = call_pb2.CALL_STATUS_PROPOSED
        call.attempts -= 1
        if not call.attempts:
            self.usage.own.tool_calls -= 1
            self.writes.had_no_effect(call)

    def on_call_lost(self, lost: events.CallLost, _: Event) -> None:
        call = self.open_calls[lost.slot]
        call.status, call.reason = call_pb2.CALL_STATUS_UNKNOWN, lost.reason
        call.error_reported = lost.error_reported
        self.unreached.pop(lost.slot, None)
        if lost.running_on:
            self.running_on[lost.slot] = lost.running_on
        if self.restored:
            self.lost_since_restore.setdefault(lost.slot, lost.attempt)

    def on_call_finished(self, finished: events.CallFinished, _: Event) -> None:
        call = self.open_calls.pop(finished.slot)
        self.unreached.pop(finished.slot, None)
        call.status = finished.status
        call.result.CopyFrom(finished.result)
        self.crashes = 0
        if was_sent_to_act(call):
            self.writes.finished(call, finished)
        for write in finished.result.writes:
            if write.scope == call_pb2.STATE_SCOPE_SESSION:
                self.session_writes[write.key] = write

    def on_waiting_opened(self, opened: events.WaitingOpened, _: Event) -> None:
        item = opened.item
        self.waiting[item.id] = self._waiting_by_slot[item.slot] = item
        if item.kind not in ALARM_KINDS:
            self.unannounced[item.id] = 0, 0
        self.unreached.pop(item.slot, None)  # It now waits for something else.
        call = self.open_calls.get(item.slot)
        if call and is_asked_by_call(item):
            call.settle_time.CopyFrom(item.call_settle_time)
        elif call and item.kind != waiting_pb2.WAITING_KIND_RECONCILIATION:
            call.status = call_pb2.CALL_STATUS_WAITING

    def on_waiting_announced(self, announced: events.WaitingAnnounced, _: Event) -> None:
        if (pending := self.unannounced.pop(announced.id, None)) and announced.HasField(
            "retry_time"
        ):
            self.unannounced[announced.id] = pending[0] + 1, seconds_of(announced.retry_time)

    def on_approval_given(self, given: events.ApprovalGiven, _: Event) -> None:
        item = _with_approval(self.waiting[given.id], given.decision)
        self.waiting[item.id] = self._waiting_by_slot[item.slot] = item

    def _edit(self, item: WaitingItem, edit: Decision) -> None:
        """The call has the new arguments from here on, and only its editor has approved them."""
        call, changes = self.calls[item.slot], fields_of(edit.changes)
        edited = self.approved[item.slot] = _with_approval(item, edit)
        edited.arguments = compact_json(
            fields_of(item.arguments or call.request.arguments) | changes
        )
        # The rest stay as they were written, or the tool's validators would change them twice.
        call.request.arguments = compact_json(fields_of(call.request.arguments) | changes)
        call.editors.append(edit.decider)
        del edited.approvals[:-1]
        edited.decision.CopyFrom(edit)
        if item.approvals_needed <= 1:  # Otherwise the rest must be shown the earlier calls too.
            self.writes.approved(item)

    def on_waiting_decided(self, decided: events.WaitingDecided, _: Event) -> None:
        item = self.waiting.pop(decided.id)
        self._waiting_by_slot.pop(item.slot, None)
        self.unannounced.pop(decided.id, None)
        if item.slot == SOURCE_OUTAGE and decided.decision.verdict == waiting_pb2.VERDICT_RETRY:
            for slot in self.unreached:  # The run was resumed.
                self.open_calls[slot].ClearField("resume_time")
        if is_asked_by_call(item):
            return  # The answer is for the tool, and does not end its call.
        if decided.decision.verdict == waiting_pb2.VERDICT_APPROVED:
            self.approved[item.slot] = _with_approval(item, decided.decision)
            self.writes.approved(item)
        elif decided.decision.verdict == waiting_pb2.VERDICT_EDITED:
            self._edit(item, decided.decision)
        if decided.decision.verdict == waiting_pb2.VERDICT_SIGNALLED:
            signal = self.signals.take(item.signal)
            self.decisions[item.slot] = Decision(
                verdict=waiting_pb2.VERDICT_SIGNALLED,
                text=signal.payload.decode(),
                decider=signal.sender,
            )
        elif decided.decision.verdict != waiting_pb2.VERDICT_WITHDRAWN:
            self.decisions[item.slot] = decided.decision
        call = self.open_calls.get(item.slot)
        if call and call.status == call_pb2.CALL_STATUS_WAITING:
            call.status = call_pb2.CALL_STATUS_PROPOSED

    def on_signal_received(self, signal: events.SignalReceived, _: Event) -> None:
        self.signals.add(signal)

    def on_step_finished(self, step: events.StepFinished, _: Event) -> None:
        self.crashes = 0

    def on_child_started(self, started: events.ChildStarted, _: Event) -> None:
        self.children[started.slot] = started.run_id
        self.writes.child_started(started.slot, self.open_calls.get(started.slot))

    def on_child_finished(self, finished: events.ChildFinished, _: Event) -> None:
        del self.children[finished.slot]
        self.child_outcomes[finished.slot] = finished.outcome
        self.session_writes.update((write.key, write) for write in finished.outcome.writes)
        self.writes.child_finished(finished.slot, finished.outcome)
        self.crashes = 0

    def on_undo_started(self, started: UndoStarted, _: Event) -> None:
        self.is_being_undone = True

    def on_undo_finished(self, finished: UndoFinished, _: Event) -> None:
        self.is_being_undone, self.undo = False, finished.report


def _with_approval(item: WaitingItem, approval: Decision) -> WaitingItem:
    """A copy, since the item belongs to the event that opened it."""
    approved = WaitingItem()
    approved.CopyFrom(item)
    approved.approvals.add().CopyFrom(approval)
    approved.approvals[-1].ClearField("changes")
    return approved


def calls_in(journal: Sequence[Event]) -> list[Call]:
    """Calls are not stored apart from the journal, so they are found by folding it."""
    return list(RunState.of(journal).calls.values()) if journal else []
