"""Drives a graph: ask the router for a step, carry it out, record how it went, and ask again."""

import json
from collections.abc import Sequence
from dataclasses import replace

from onceward._internal.messages import clip, text_of
from onceward.api.executor.v1.call_pb2 import EFFECT_READ, EFFECT_WRITE, Call
from onceward.api.executor.v1.event_pb2 import CallProposed, Event
from onceward.api.executor.v1.graph_pb2 import GraphActionEnded, GraphStepStarted
from onceward.api.executor.v1.run_pb2 import Outcome, Target
from onceward.api.provider.v1.message_pb2 import ToolCall
from onceward.api.router.v1.provider_pb2 import ProviderRef
from onceward.api.router.v1.route_pb2 import Action, Evaluation, Route
from onceward.errors import OncewardError
from onceward.spec.agents import ApprovalSpec
from onceward.spec.workflows import GraphSpec
from onceward.tools.aliases import alias
from onceward_services.executor.engine.calls.arguments import violations
from onceward_services.executor.engine.calls.binding import ToolBinding, ToolResolver, bind
from onceward_services.executor.engine.calls.gate import Gate
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.pins import pin
from onceward_services.executor.programs.graph import agent_step, commands, outcomes, routes
from onceward_services.executor.programs.graph.parts import Part, as_json, input_for, parts_of
from onceward_services.executor.programs.graph.progress import Progress
from onceward_services.executor.programs.toolset import Toolset
from onceward_services.executor.programs.workflows.base import WorkflowProgram

_GOOD_ENDINGS = ("completed", "partial", "skipped")
_MAX_SHOWN_BYTES = 8000


class GraphProgram(WorkflowProgram, ToolResolver):
    """One action is under way at a time, so the open call is always the current action's."""

    max_parallel = 16

    def __init__(self, run: RunContext, spec: GraphSpec) -> None:
        super().__init__(run, spec)
        self._spec = spec
        self._progress = Progress()
        self._toolset = Toolset(run, spec)
        self._gate = Gate(run, self, lambda: self.budget)
        self._router = routes.router_for(run.runtime, run.started.caller)

    @property
    def folds(self) -> Sequence[object]:
        return [self._progress]

    async def prepare(self) -> None:
        self._toolset.check()
        if self._progress.opened:
            await routes.check_commands(self.run, self._progress.opened, self._spec)
        else:
            self.run.record(Event(graph_opened=await routes.open_graph(self.run, self._spec)))

    async def advance(self) -> None:
        run, state = self.run, self.run.state
        while not (run.ending or state.children):
            await self._gate.advance()
            if state.open_calls:
                return
            if not self._progress.step:
                await self._take_next_step()
            elif ended := await self._carry_out(self._progress.step):
                run.record(Event(graph_action_ended=ended))

    async def _take_next_step(self) -> None:
        run, spec, progress = self.run, self._spec, self._progress
        # An authority that has been withdrawn since the run began no longer counts.
        current = run.policy.current(run.pinned.definitions.app, spec) or spec
        granted = set(spec.authorities) & set(getattr(current, "authorities", ()))
        query = progress.query(granted)
        if progress.denied and await routes.is_satisfied(self._router, query, progress.denied):
            raise OncewardError(
                "graph_failed",
                f"'{progress.denied}' was denied, but the facts in its `satisfiedBy` would pass "
                f"it all the same. {progress.last_step}",
            )
        step = await routes.next_step(self._router, query)
        if isinstance(step, Evaluation):
            return self._end(step)
        if progress.visits[key := step.route.after_action.record_node] > spec.max_repeats:
            raise OncewardError(
                "loop_exhausted",
                f"'{key}' is due again, past max_repeats: {spec.max_repeats}. {progress.last_step}",
            )
        step.number = progress.steps + 1
        return run.record(Event(graph_step_started=step))

    def _end(self, evaluation: Evaluation) -> None:
        progress, ending = self._progress, f"the graph ended as {evaluation.outcome}"
        if evaluation.outcome in _GOOD_ENDINGS:
            return self.complete(Outcome(output=progress.output), ending)
        reasons = [diagnostic.message for diagnostic in evaluation.diagnostics[:5]]
        if evaluation.outcome:
            raise OncewardError("graph_failed", f"{ending.capitalize()}. {progress.last_step}")
        raise OncewardError(
            f"graph_{evaluation.status_code}", " ".join([*reasons, progress.last_step])
        )

    async def _carry_out(self, step: GraphStepStarted) -> GraphActionEnded | None:
        """Begins the step's next action or, if that is over, says how it went."""
        state, progress, parts = self.run.state, self._progress, parts_of(step.route)
        assert progress.opened
        part, slot = parts[progress.actions_ended], f"{step.number}.{progress.actions_ended + 1}"
        action = part.action or Action()
        # Read before the action begins too, so that an unusable one is found before it acts.
        output_schema = await routes.schema_at(self.run, self._provider, action.output_schema)
        if slot in state.child_outcomes:
            ended = outcomes.judge_agent(state.child_outcomes[slot], progress.opened.gate_facts)
        elif slot in state.calls:
            ended = outcomes.judge_call(state.calls[slot], output_schema)
        elif problem := await self._begin(slot, part, output_schema):
            ended = outcomes.failure(f"Its input was not accepted. {problem}")
        else:
            return None
        ended.slot = slot
        # Only a gate's last action can end it well, or an inspection could pass it unasked.
        if ended.outcome in _GOOD_ENDINGS and progress.actions_ended + 1 < len(parts):
            ended.outcome = ""
        return ended

    async def _begin(self, slot: str, part: Part, output_schema: bytes) -> str | None:
        """Returns what is wrong with the action's input, if anything is."""
        run, progress, action = self.run, self._progress, part.action or Action()
        declared = await routes.schema_at(run, self._provider, action.input_schema)
        name, schema = "", json.loads(declared) if declared else None
        if part.handler:
            name = self._spec.tools_by_handler[part.handler].tool_name
            schema = schema or {"properties": {}} | json.loads(run.pinned.tools[name].parameters)
        given = input_for(schema, text_of(run.started.input), progress)
        if declared and (problem := violations(declared, given)):
            return problem
        if action.runner == "agent":
            agent = self._spec.agent_for(action.id)
            assert agent
            (await self.child_context()).start(
                slot,
                Target(agent=agent),
                agent_step.step_input(run.started.input, progress, agent, given),
                brief=agent_step.brief(progress, action, output_schema),
            )
            return None
        if not part.action:
            given = {"facts": progress.facts, "response": progress.said.text}
        request = ToolCall(
            name=name or self._own_tool(part).name, arguments=as_json(given).encode()
        )
        run.record(Event(call_proposed=CallProposed(slot=slot, request=request)))
        return None

    @property
    def _provider(self) -> ProviderRef:
        assert self._progress.opened
        return self._progress.opened.query.provider

    @property
    def _route(self) -> Route:
        assert self._progress.step
        return self._progress.step.route

    def _own_tool(self, part: Part) -> ToolBinding:
        tool = (
            commands.command_tool(
                self._router, self._provider, self._route, part.action, self._spec.timeout
            )
            if part.action
            else commands.gate_tool(self._route)
        )
        return bind(pin(tool), tool)

    def find(self, call: Call) -> ToolBinding:
        progress = self._progress
        part = parts_of(self._route)[progress.actions_ended]
        binding = (
            self._toolset.named(alias(call.request.name)) if part.handler else self._own_tool(part)
        )
        if part.action and part.action.effect != "read" and binding.effect == EFFECT_READ:
            binding = replace(binding, effect=EFFECT_WRITE)
        if not part.asks:
            return binding
        found = f"\n{clip(progress.result, _MAX_SHOWN_BYTES)}" if progress.actions_ended else ""
        approval = ApprovalSpec(expires_after=self._spec.gate_expires_after)
        question = (part.asks.prompt + found).strip()
        return replace(binding, approvals=[approval, *binding.approvals], question=question)
