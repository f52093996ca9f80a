"""A workflow's tool calls, on their way through the gate."""

from collections import deque
from collections.abc import Callable
from typing import Any

from onceward._internal.clock import seconds_of
from onceward.api.executor.v1.budget_pb2 import Budget
from onceward.api.executor.v1.call_pb2 import CALL_STATUS_CANCELLED, Call
from onceward.api.executor.v1.event_pb2 import CallProposed, CallResolved, Event
from onceward.api.provider.v1.message_pb2 import ToolCall
from onceward.errors import OncewardError, suggestion
from onceward.journal.writes import was_sent_to_act
from onceward.spec.agents import ToolUse
from onceward.spec.frameworks import FrameworkAgentSpec
from onceward.spec.workflows import PythonSpec
from onceward.workflows.operations import ASK_USER, CallTool
from onceward_services.executor.engine import alarms
from onceward_services.executor.engine.calls import results
from onceward_services.executor.engine.calls.binding import ToolBinding, ToolResolver, bind
from onceward_services.executor.engine.calls.gate import Gate
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.pins import any_version_of, pin
from onceward_services.executor.engine.program import Incompatible, SourceDown
from onceward_services.executor.programs import waiting_tools


class Calls(ToolResolver):
    """The gate looks at every call that it is given on each pass, so it gets only those that have
    had a turn. The rest wait here in order, which keeps any number of calls linear.
    """

    def __init__(
        self,
        run: RunContext,
        spec: PythonSpec | FrameworkAgentSpec,
        limits: Callable[[], Budget],
        asked_at: Callable[[str], CallTool | None],
    ) -> None:
        self._asked_at = asked_at
        self._run = run
        self._spec = spec
        self._gate = Gate(run, self, limits)
        self._backlog = deque(run.state.open_calls.values())
        self._at_gate: list[Call] = []
        self.max_parallel = spec.max_parallel

    def propose(self, slot: int, call: CallTool) -> None:
        request = ToolCall(name=call.name, arguments=call.arguments)
        self._run.record(Event(call_proposed=CallProposed(slot=str(slot), request=request)))
        self._backlog.append(self._run.state.open_calls[str(slot)])

    def cancel(self, call: Call) -> None:
        """A write that was sent goes on to its result."""
        run = self._run
        if was_sent_to_act(call):
            return
        if work := run.work.get(call.slot):
            work.interrupt("the workflow cancelled it")
        else:
            message = "The workflow cancelled it."
            results.refuse(run, call, "cancelled", message, CALL_STATUS_CANCELLED)

    async def advance(self, steps_running: int) -> None:
        run, backlog, open_calls = self._run, self._backlog, self._run.state.open_calls
        # The gate counts all the run's work and children, and those have limits of their own.
        self.max_parallel = self._spec.max_parallel + steps_running + len(run.state.children)
        self._at_gate = [call for call in self._at_gate if call.slot in open_calls]
        if not (self._at_gate or backlog):
            return
        due_since = alarms.due_since(run)
        gate = self._gate
        gate.awaiting_state.clear()
        await gate.advance(self._not_decided_after(due_since, self._at_gate))
        while backlog and not gate.is_full() and len(gate.awaiting_state) < self._spec.max_parallel:
            self._at_gate.append(call := backlog.popleft())
            await gate.advance(self._not_decided_after(due_since, [call]))

    def _not_decided_after(self, time: float, calls: list[Call]) -> list[Call]:
        """The code must first get a timer or a signal that came before a call's approval, since
        it may cancel the call. Both can be read at once, when no executor was there for the first.
        """
        decisions = self._run.state.decisions
        return [
            call
            for call in calls
            if call.slot not in decisions or seconds_of(decisions[call.slot].time) <= time
        ]

    def find(self, call: Call) -> ToolBinding:
        """A call is pinned to its tool when it is first looked at."""
        run, name = self._run, call.request.name
        pins = run.runtime.catalog.tools
        if (asked := self._asked_at(call.slot)) and asked.tool:
            return bind(pin(asked.tool), asked.tool, [*asked.rules, *self._rules_for(name)])
        if name == ASK_USER:
            return waiting_tools.binding_of(waiting_tools.ASK_USER)
        needed = [call.fingerprint or any_version_of(name)]
        if outage := pins.inventory.outage_of(name):
            raise SourceDown(f"The run needs {name}. {outage}", needed)
        pinned = pins.pin(name) if name in pins.inventory else None
        if call.fingerprint and not (pinned and pinned.fingerprint == call.fingerprint):
            raise Incompatible(f"The run is calling {name}, now missing or changed.", needed)
        if pinned is None:
            hint = suggestion(name[:128], pins.inventory)
            raise OncewardError("unknown_tool", f"There is no tool named {name[:128]!r}.{hint}")
        if not call.fingerprint:
            resolved = CallResolved(slot=call.slot, fingerprint=pinned.fingerprint)
            run.record(Event(call_resolved=resolved))
        result_type = asked.result_type if asked else Any
        return bind(pinned, pins.inventory[name], self._rules_for(name), result_type)

    def _rules_for(self, name: str) -> list[ToolUse]:
        current = self._run.policy.current(self._run.pinned.definitions.app, self._spec)
        entries = [*self._spec.tools, *getattr(current, "tools", ())]
        return [use for use in entries if use.name == name]
