"""What the parts of the adapter share during one run."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.durable_exec import DurableOperation, durable_unit_scope

from onceward.integrations.adapter import Adapter, Options
from onceward.workflows.context import WorkflowContext

Operation = DurableOperation[Any, Any, Any]
Overrides = list[tuple[ContextVar[Any], Any]]


@dataclass(frozen=True)
class Scope:
    ctx: WorkflowContext
    adapter: Adapter
    first_agent: Agent[Any, Any]
    overrides_for: Callable[[Agent[Any, Any], Any], Overrides]
    """Given an agent and its run's `output_type`, gives what it still needs to pass the gate."""
    check_alias: Callable[[str, str], None]
    """Given the names by which the model and its toolset know a tool that is being called."""
    called_as: str = ""
    """Within a tool call, the tool's name as the model knows it, with any prefix."""
    check_changed: Callable[[dict[str, Any]], Awaitable[None]] | None = None
    """Within a tool call, runs the tool's `args_validator` on other arguments."""
    to_approve: set[tuple[str | None, int, str]] = field(default_factory=set)
    """By agent run, step and call id, the calls whose approval has been left to the gate."""
    approval_requests: dict[tuple[str, str], Any] = field(default_factory=dict)
    """By tool and arguments, the results of the calls that raised `ApprovalRequired`."""

    @property
    def options(self) -> Options:
        return self.adapter.options


SCOPE: ContextVar[Scope | None] = ContextVar("onceward_pydantic_ai", default=None)


def current() -> Scope:
    scope = SCOPE.get()
    assert scope
    return scope


async def in_unit(operation: Operation, params: Any) -> Any:
    """Runs an operation's own code, and returns its result as JSON data."""
    with durable_unit_scope():
        return operation.result_codec.dump(await operation.handler(params))
