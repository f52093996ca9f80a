"""The gate: the one place that decides whether a call is sent. The Once guarantee lives here.

proposed ──► dispatching ──► result
  │  ▲            │
  ▼  │            ▼
 waiting       unknown ──► result, by the reconciler, a late result or a person
"""

from collections.abc import Callable, Sequence
from typing import Any

from onceward._internal.clock import seconds_of, timestamp
from onceward._internal.json import compact_json, fields_of
from onceward._internal.messages import user_message
from onceward.api.executor.v1 import call_pb2, waiting_pb2
from onceward.api.executor.v1.action_pb2 import ACTION_STATUS_UNDER_WAY, Action
from onceward.api.executor.v1.budget_pb2 import Budget, Spend
from onceward.api.executor.v1.call_pb2 import ActionClaim, Call
from onceward.api.executor.v1.event_pb2 import CallResolved, Event
from onceward.api.executor.v1.run_pb2 import Target
from onceward.api.executor.v1.waiting_pb2 import WaitingItem
from onceward.errors import OncewardError
from onceward.journal.status import is_asked_by_call
from onceward.journal.writes import was_sent_to_act
from onceward.spec.agents import ToolUse
from onceward_services.executor.engine import action_claims, budget, waiting
from onceward_services.executor.engine.calls import (
    approvals,
    duplicates,
    preconditions,
    repeats,
    restores,
    results,
)
from onceward_services.executor.engine.calls.arguments import Arguments, normalized
from onceward_services.executor.engine.calls.binding import ToolBinding, ToolResolver
from onceward_services.executor.engine.calls.reconciling import ReconcileAttempt, ask_a_person
from onceward_services.executor.engine.calls.sending import SEND_WINDOW, CallAttempt
from onceward_services.executor.engine.children import ChildContext
from onceward_services.executor.engine.context import RunContext

MAX_IDEMPOTENT_ATTEMPTS = 4
_ONE_CALL, _NOTHING = Spend(tool_calls=1), Spend()


class Gate:
    def __init__(
        self, run: RunContext, resolver: ToolResolver, limits: Callable[[], Budget]
    ) -> None:
        self._run = run
        self._resolver = resolver
        self._limits = limits
        self._behind: dict[str, Call] = {}
        """By slot, the open call that each call would repeat, and so waits for."""
        self.awaiting_state: set[str] = set()
        """The slots of the calls that wait for another to be done with the state."""

    async def advance(self, only: Sequence[Call] | None = None) -> None:
        """Takes each open call, or each of these, as far as it can go now."""
        run, state = self._run, self._run.state
        calls = list(state.open_calls.values()) if only is None else only
        if self.awaiting_state:
            self.awaiting_state.difference_update(call.slot for call in calls)
        for call in calls:
            slot = call.slot
            if run.ending:
                return None
            if slot in state.open_calls and slot not in run.work and slot not in state.children:
                await self._advance(call)
        behind, self._behind = self._behind, {}
        if any(first.slot not in state.open_calls for first in behind.values()):
            return await self.advance(only)
        for call in calls:
            if call.HasField("resume_time") and call.slot not in behind and self._is_idle(call):
                run.look_again_at(seconds_of(call.resume_time))
        return None

    def _is_idle(self, call: Call) -> bool:
        """Whether only time stands between the call and its next step."""
        run = self._run
        due = seconds_of(call.resume_time) <= run.now()
        return (
            call.slot in run.state.open_calls
            and call.slot not in run.work
            and not run.state.item_at(call.slot)
            and not (due and (self.is_full() or call.slot in self.awaiting_state))
        )

    def is_full(self) -> bool:
        return len(self._run.work) + len(self._run.state.children) >= self._resolver.max_parallel

    def _is_state_in_use(self) -> bool:
        """A call works on a copy of the state, so of two at once, one would lose its changes."""
        under_way = self._run.work.values()
        return any(isinstance(work, CallAttempt) and work.uses_state for work in under_way)

    async def _advance(self, call: Call) -> None:
        run = self._run
        item = run.state.item_at(call.slot)
        if item and is_asked_by_call(item):  # The attempt that asked died with its executor.
            waiting.withdraw(run, item)
            item = None
        if results.finish_if_settled(run, call) or (item and not item.action_digest):
            return
        if call.HasField("resume_time") and seconds_of(call.resume_time) > run.now():
            return
        if call.status == call_pb2.CALL_STATUS_DISPATCHING and was_sent_to_act(call):
            await self._recover(call)
        try:
            binding = self._resolver.find(call)
            if binding.tool and binding.tool.sensitive and not call.sensitive:
                run.record(Event(call_resolved=CallResolved(slot=call.slot, sensitive=True)))
            arguments = normalized(binding, call)
            is_unknown = call.status == call_pb2.CALL_STATUS_UNKNOWN
            if not is_unknown or self._may_send_again(call, binding, arguments.values):
                await self._admit(call, binding, arguments)
        except OncewardError as error:
            if error.retryable:
                raise
            if call.status == call_pb2.CALL_STATUS_UNKNOWN and call.slot not in run.state.decisions:
                ask_a_person(run, call, None, Any, f" {error.message}")
            else:
                results.refuse(run, call, error.kind, error.message)

    async def _recover(self, call: Call) -> None:
        """It was committed for sending, and not by us. Whoever held the run may have sent it."""
        if call.attempts == 1 and not await action_claims.are_held(self._run, call):
            results.not_sent(self._run, call, "another call has claimed the same action")
        else:
            results.lose(self._run, call, "The executor stopped during the call")

    def _may_send_again(self, call: Call, binding: ToolBinding, arguments: dict[str, Any]) -> bool:
        """For a call whose effect is unknown. Where it may not, sets about finding out."""
        run = self._run
        decision = run.state.decisions.get(call.slot)
        if decision is not None and decision.verdict == waiting_pb2.VERDICT_RETRY:
            return True
        idempotent = max(call.effect, binding.effect) == call_pb2.EFFECT_IDEMPOTENT
        if restores.is_being_checked(run.state, call) and restores.applies(
            run.state, call, binding
        ):
            idempotent = False  # A forgotten call may have made its action under another key.
        if idempotent and not call.error_reported and call.attempts < MAX_IDEMPOTENT_ATTEMPTS:
            if call.attempts == 1 or call.HasField("resume_time"):
                return True
            results.defer(run, call, run.now() + 2 ** (call.attempts - 2), "It will be repeated.")
        elif binding.tool and binding.tool.reconcile:
            run.queue(ReconcileAttempt(run, call, binding, arguments))
        else:
            ask_a_person(run, call, arguments, binding.result_type)
        return False

    async def _admit(self, call: Call, binding: ToolBinding, arguments: Arguments) -> None:
        """Sends the call, unless a rule refuses it or has it wait."""
        run, tool, values = self._run, binding.tool, arguments.values
        if tool:
            preconditions.check_call(run, binding, values)
        await run.guard.check(call, binding.name, values, starts_child=bool(binding.delegate))
        if not await self._resolver.screen(call, binding, values):
            return
        if binding.set_alarm:
            binding.set_alarm(run, call.slot, values)
            return
        if not (tool or binding.delegate):
            question = WaitingItem(kind=waiting_pb2.WAITING_KIND_INPUT, message=values["question"])
            self._ask(call, binding, arguments, question)
            return
        if (found := await self._earlier_calls(call, binding, arguments)) is None:
            return
        if item := await approvals.needed(run, call, binding, arguments, found.repeats):
            self._ask(call, binding, arguments, item)
        elif self.is_full():
            return
        elif tool and tool.uses_state and (self.awaiting_state or self._is_state_in_use()):
            self.awaiting_state.add(call.slot)
        elif binding.delegate:
            await self._delegate(call, binding.delegate, arguments)
        elif not (
            tool
            and preconditions.is_limited(tool)
            and await preconditions.is_put_off(run, call, tool)
        ):
            await budget.reserve(run, self._limits(), _NOTHING if call.attempts else _ONE_CALL)
            now = run.now()
            began = restores.latest_intent_time(run.state, call, binding, now)
            settles_at = began + SEND_WINDOW + binding.timeout
            self._dispatch(call, binding.effect, arguments, found.claims, settles_at)
            run.queue(CallAttempt(run, call, binding, values, now + SEND_WINDOW))

    async def _earlier_calls(
        self, call: Call, binding: ToolBinding, arguments: Arguments
    ) -> repeats.RepeatCheck | None:
        """None if the call must wait for one of them to end."""
        if not (binding.tool and binding.effect != call_pb2.EFFECT_READ):
            return repeats.RepeatCheck(list(call.claims))
        await restores.tell_new_run(self._run, binding)
        if call.attempts:
            found = await repeats.find_since_sent(self._run, call)
        else:
            found = await repeats.find(
                self._run, call, binding, arguments, has_delegates=self._resolver.has_delegates
            )
        if isinstance(first := found.waits_for, Action):
            await duplicates.wait_for(self._run, call, first)
            return None
        if item := self._run.state.item_at(call.slot):
            waiting.withdraw(self._run, item)
        if first:
            self._behind[call.slot] = first
        return None if first else found

    def _dispatch(
        self,
        call: Call,
        effect: call_pb2.Effect.ValueType,
        arguments: Arguments,
        actions: Sequence[ActionClaim] = (),
        settles_at: float = 0,
    ) -> None:
        """Records the intent. The call is sent only once this has been committed."""
        event = Event()
        dispatched = event.call_dispatched
        dispatched.slot, dispatched.attempt = call.slot, call.attempts + 1
        dispatched.effect, dispatched.digest = effect, arguments.digest
        if settles_at and effect != call_pb2.EFFECT_READ:
            dispatched.settle_time.CopyFrom(timestamp(settles_at))
        if actions:
            dispatched.claims.extend(actions)
        self._run.record(event)
        action_claims.record(self._run, call, ACTION_STATUS_UNDER_WAY)

    async def _delegate(self, call: Call, use: ToolUse, arguments: Arguments) -> None:
        run, target = self._run, Target(agent=use.agent, workflow=use.workflow)
        child_context = await ChildContext.of(run, self._limits())
        child_context.delegate(use, self._resolver.max_depth)
        child_context.check(target)
        await budget.reserve(run, self._limits(), _ONE_CALL, for_children=True)
        self._dispatch(call, call_pb2.EFFECT_WRITE, arguments)
        child_context.start(call.slot, target, user_message(arguments.values.get("input", "")))

    def _ask(
        self, call: Call, binding: ToolBinding, arguments: Arguments, item: WaitingItem
    ) -> None:
        item.tool = binding.name
        if arguments.values != fields_of(call.request.arguments):
            item.arguments = compact_json(arguments.values)
        waiting.open_for_call(self._run, call, item)
