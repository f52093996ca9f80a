"""What the parts of the adapter share during one run."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from onceward.integrations.adapter import Adapter, Options
from onceward.workflows.context import WorkflowContext

T = TypeVar("T")


class Visit:
    """One step of a graph at one node. Its code runs again from the top after each `interrupt`."""

    def __init__(self, position: str) -> None:
        self.position = position
        """Tells it from the run's other visits, and is the same if LangGraph retries the node."""
        self.graph_runs: dict[str, int] = {}
        """Numbers the runs of graphs that its code has started, by LangGraph's random names."""
        self.begun: list[tuple[Hashable, asyncio.Task[Any]]] = []
        self.reusable: dict[Hashable, deque[asyncio.Task[Any]]] = defaultdict(deque)

    def start_over(self) -> None:
        for key, operation in reversed(self.begun):
            self.reusable[key].appendleft(operation)
        self.begun, self.graph_runs = [], {}


@dataclass(frozen=True)
class Scope:
    ctx: WorkflowContext
    adapter: Adapter
    gated: Callable[[Any], Any]
    """Gives the copy of a graph whose nodes pass the gate."""
    read_tool: Callable[[Any], None]
    """Checks a tool that was not there when the spec loaded."""
    visits: tuple[Visit, ...]
    """Those that the code is within, outermost first."""
    is_shown: bool = True
    is_recorded: bool = False
    """The code is the body of a request or a call, and so is not replayed."""
    within: Literal["tool", "node", ""] = ""
    """The kind of call whose own code is running."""
    to_approve: dict[str | None, set[str]] = field(default_factory=dict)
    """By call id, the tools whose approval has been left to the gate."""
    proposed: set[tuple[str | None, str]] = field(default_factory=set)
    """The id and tool of each call that a model has asked for."""
    message_ids: dict[object, str] = field(default_factory=dict)
    """By its random id, the one that a message has on every replay."""

    @property
    def options(self) -> Options:
        return self.adapter.options

    def needs_approval(self, call_id: str | None, tool: str) -> bool:
        """A model may reuse an id, but a tool that a middleware swapped in inherits the need."""
        tools = self.to_approve.get(call_id, set())
        return tool in tools or (bool(tools) and (call_id, tool) not in self.proposed)

    async def once(self, key: Hashable, operation: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Performs an operation, unless the code did so before an `interrupt` had it start over."""
        earlier = (each.reusable[key] for each in reversed(self.visits) if each.reusable.get(key))
        found = next(earlier, None)
        task: asyncio.Task[T] = found.popleft() if found else asyncio.create_task(operation())
        for visit in self.visits[1:]:  # The first is the whole run, which never starts over.
            visit.begun.append((key, task))
        return await task


SCOPE: ContextVar[Scope | None] = ContextVar("onceward_langgraph", default=None)


def replayed() -> Scope | None:
    """The scope, in code that is part of a workflow. Anywhere else, LangChain is left alone."""
    scope = SCOPE.get()
    return None if scope is None or scope.is_recorded else scope
