"""Gives an agent stand-ins for its model and its tools, which act only within a run on Onceward.

The SDK reaches other agents through closures, so copies would be bypassed. Tools and hooks may also
make agents as they run. Every turn begins with `get_all_tools`, so that is wrapped to find those.
"""

from dataclasses import replace
from functools import cache, wraps
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, Tool

from onceward.integrations.openai_agents import mcp
from onceward.integrations.openai_agents import tools as gate
from onceward.integrations.openai_agents.models import RecordedModel
from onceward.integrations.openai_agents.scope import SCOPE, Scope, current
from onceward.integrations.recording import current_tool
from onceward.integrations.refusals import runs_an_agent


@cache
def install() -> None:
    own = Agent.get_all_tools

    @wraps(own)
    async def get_all_tools(agent: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
        if (scope := SCOPE.get()) and (caller := current_tool()):
            # It is part of that call, so it may only ask its model.
            if agent.mcp_servers or not all(isinstance(t, gate.HOSTED_READS) for t in agent.tools):
                raise runs_an_agent(caller)
        elif scope:
            scope.read_agent(agent)
            if not _has_stand_ins(agent):
                give_stand_ins(agent)
                return await agent.get_all_tools(run_context)
        return await own(agent, run_context)

    Agent.get_all_tools = get_all_tools  # type: ignore[method-assign, assignment]


def _has_stand_ins(agent: Agent[Any]) -> bool:
    return isinstance(agent.model, RecordedModel) and "get_all_tools" in vars(agent)


def give_stand_ins(agent: Agent[Any]) -> None:
    if _has_stand_ins(agent):
        return
    own_mcp_tools = agent.get_mcp_tools
    own_tools, twins = agent.get_all_tools, dict[int, tuple[FunctionTool, FunctionTool]]()

    def gated(tool: Tool, scope: Scope) -> Tool:
        if not isinstance(tool, FunctionTool):
            return tool
        if not gate.needs_gating(tool, scope.options.delegates):
            return tool
        if id(tool) not in twins:
            twins[id(tool)] = tool, gate.gated(tool)
        return twins[id(tool)][1]

    async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
        scope, tools = current(), await own_tools(run_context)
        return [gated(tool, scope) for tool in tools] if scope else tools

    async def get_mcp_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
        if agent.mcp_servers and (scope := current()):
            return await mcp.tools_of(scope, agent, run_context)
        return await own_mcp_tools(run_context)

    # Default settings follow a model's name, which the stand-in would hide, so they are fixed now.
    agent.model_settings = replace(agent.model_settings)
    agent.model = RecordedModel(agent)
    agent.get_all_tools = get_all_tools  # type: ignore[method-assign]
    agent.get_mcp_tools = get_mcp_tools  # type: ignore[method-assign]
