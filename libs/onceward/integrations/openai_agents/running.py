"""Runs an agent of the SDK, and those that it hands over to or asks, as workflow code."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import agents
from agents import Agent, FunctionTool, RunConfig, Runner, RunResult

from onceward.errors import OncewardError
from onceward.integrations.adapter import (
    Adapter,
    Exchange,
    Options,
    rules_from,
    values_or_entries_used_by,
)
from onceward.integrations.openai_agents import stand_ins
from onceward.integrations.openai_agents import tools as gate
from onceward.integrations.openai_agents.scope import SCOPE, Scope
from onceward.integrations.recording import setting
from onceward.integrations.refusals import refusal
from onceward.workflows import values
from onceward.workflows.context import WorkflowContext

_TRIPWIRES = (agents.InputGuardrailTripwireTriggered, agents.OutputGuardrailTripwireTriggered)


async def run(
    ctx: WorkflowContext,
    agent: Agent[Any],
    input: Any,
    *,
    tools: Sequence[Mapping[str, Any]] = (),
    delegates: Sequence[str] = (),
    others: Sequence[Agent[Any]] = (),
    stream: bool = True,
    **options: Any,
) -> RunResult:
    """Like `Runner.run`, inside a workflow. Each reply is recorded, and each call passes the gate.

    Args:
        ctx: The workflow's context.
        agent: The agent to start with.
        input: What the user says, or a list of input items.
        tools: Rules for its tools, written as under `tools` in a spec.
        delegates: The function tools that do nothing but run other agents.
        others: The agents that it reaches through `as_tool` or `handoff`.
        stream: Whether to ask the model for streamed replies.
        **options: For `Runner.run`, such as `context` and `max_turns`.

    Raises:
        InvalidArgument: A rule names no tool, or the agent has something that cannot be made safe.
    """
    rules = rules_from(tools)
    namespace = {str(at): other for at, other in enumerate(others)}
    adapter = OpenAIAgentsAdapter(
        agent, Options(rules=rules, delegates=delegates, stream=stream, namespace=namespace)
    )
    adapter.check_names()
    return await adapter.run(ctx, input, **options)


class OpenAIAgentsAdapter(Adapter):
    def __init__(self, agent: object, options: Options) -> None:
        super().__init__(options)
        if not isinstance(agent, Agent):
            raise refusal(f"It is a {type(agent).__name__}, not an agents.Agent.")
        self._agent: Agent[Any] = agent
        self._in_module = [each for each in options.namespace.values() if isinstance(each, Agent)]
        self._agents: dict[int, Agent[Any]] = {}
        self._speakers: dict[int, bool] = {}
        self._tools: list[FunctionTool] = []
        stand_ins.install()
        self._add(agent, speaks=True)
        for other in self._in_module if options.delegates else ():
            self._add(other)  # A delegate may reach its agent in a way that its code hides.
        self.listings_vary |= len(self._agents) > 1
        for tool in self._tools:
            function = gate.function_behind(tool)
            self.check_tool_code(tool.qualified_name, function, (Agent,))
            for value in (
                values_or_entries_used_by(function)
                if tool.qualified_name not in options.delegates
                else ()
            ):
                if isinstance(value, FunctionTool):
                    self.inner_calls.check(tool.qualified_name, value.qualified_name)
        for each in self._agents.values():
            stand_ins.give_stand_ins(each)

    def _add(self, agent: Agent[Any], *, speaks: bool = False) -> None:
        if id(agent) in self._agents:
            return
        self._agents[id(agent)] = agent
        if speaks:  # Text must not get ahead of its guardrail.
            self._speakers[id(agent)] = not agent.output_guardrails
        if agent.mcp_servers:
            self.has_unlisted_tools = True
            filters = (getattr(server, "tool_filter", None) for server in agent.mcp_servers)
            self.listings_vary |= any(map(callable, filters))
        for handoff in agent.handoffs:
            for other in (
                [handoff] if isinstance(handoff, Agent) else self._named(handoff.agent_name)
            ):
                self._add(other, speaks=speaks)
        guardrails: list[Any] = [*agent.input_guardrails, *agent.output_guardrails]
        functions = [rail.guardrail_function for rail in guardrails]
        for tool in self._read(agent):
            if name := gate.agent_behind(tool):
                for other in self._named(name):
                    self._add(other)
            else:
                self._tools.append(tool)
                functions.append(gate.function_behind(tool))
        for value in (
            each for function in functions for each in values_or_entries_used_by(function)
        ):
            if isinstance(value, Agent):
                self._add(value)
            elif isinstance(value, FunctionTool):  # Such as for an agent that the function makes.
                self._read_tool(value)

    def _read(self, agent: Agent[Any]) -> list[FunctionTool]:
        """Returns its function tools."""
        for tool in agent.tools:
            gate.check_kind(tool)
        tools = [tool for tool in agent.tools if isinstance(tool, FunctionTool)]
        for tool in tools:
            self._read_tool(tool)
        return tools

    def _read_if_new(self, agent: Agent[Any]) -> None:
        if id(agent) not in self._agents:
            self._read(agent)

    def _read_tool(self, tool: FunctionTool) -> None:
        is_agent = bool(gate.agent_behind(tool))
        if not is_agent:
            self.add_tool(
                tool.qualified_name, gate.function_behind(tool), asks=bool(tool.needs_approval)
            )
        if is_agent or tool.qualified_name in self.options.delegates:
            if tool.needs_approval:
                raise refusal(
                    f"'{tool.name}' only runs an agent, so put `needs_approval` on its tools."
                )
            if self.options.restricts(tool.qualified_name):
                raise refusal(f"'{tool.name}' only runs an agent, so set rules on its tools.")

    def _named(self, name: str) -> list[Agent[Any]]:
        known = [*self._agents.values(), *self._in_module]
        if not (found := [each for each in known if each.name == name]):
            raise refusal(
                f"It uses the agent '{name}', which must be a variable of the same module, or be "
                "given to `run` among `others`."
            )
        return found

    async def run(self, ctx: WorkflowContext, input: Any, **options: Any) -> RunResult:
        # By default the SDK sends each run's trace to OpenAI, whichever vendor the model is of.
        config = options.pop("run_config", None) or RunConfig(tracing_disabled=True)
        if config.model or options.get("session"):
            raise refusal("Set the model on the agent, and give earlier turns as input items.")
        scope = Scope(ctx, self.options, self._speakers, self.check_listing, self._read_if_new)
        with setting(SCOPE, scope):
            return await Runner.run(self._agent, input, run_config=config, **options)

    async def answer(
        self, ctx: WorkflowContext, input: str, earlier: Sequence[Exchange], deps: Any
    ) -> Exchange:
        before = [item for each in earlier for item in _items_of(each)]
        asked = {"role": "user", "content": input}
        limit = {"max_turns": most} if (most := self.options.max_turns) else {}
        try:
            result = await self.run(ctx, [*before, asked], context=deps, **limit)
        except _TRIPWIRES as error:
            name = error.guardrail_result.guardrail.get_name()
            raise OncewardError("guardrail_tripped", f"The guardrail {name} said no.") from None
        native = json.dumps([asked, *(item.to_input_item() for item in result.new_items)])
        return Exchange(input, values.to_text(result.final_output), native.encode())


def _items_of(exchange: Exchange) -> list[Any]:
    if exchange.native:
        return list(json.loads(exchange.native))
    return [
        {"role": "user", "content": exchange.input},
        {"role": "assistant", "content": exchange.output},
    ]
