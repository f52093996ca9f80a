"""What the parts of the adapter share during one run."""

from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import Agent, Tool

from onceward.integrations.adapter import Options
from onceward.integrations.recording import current_call
from onceward.workflows.context import WorkflowContext


@dataclass(frozen=True)
class Scope:
    ctx: WorkflowContext
    options: Options
    speakers: Mapping[int, bool]
    """By `id()`, the agents that may give the answer, and whether watchers see their text."""
    check_listing: Callable[[Collection[str]], None]
    read_agent: Callable[[Agent[Any]], None]
    """Checks one, unless it was there when the spec loaded."""
    mcp_tools: dict[int, tuple[Agent[Any], list[Tool]]] = field(default_factory=dict)
    """By the `id()` of their agent, which is kept so that no other gets that id."""


SCOPE: ContextVar[Scope | None] = ContextVar("onceward_openai_agents", default=None)


def current() -> Scope | None:
    """None where the agent is being run without Onceward, or as part of a call."""
    return None if current_call() else SCOPE.get()
