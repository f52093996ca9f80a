"""What a workflow's context asks of the executor."""

from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Executor, Future
from contextvars import Context, ContextVar
from dataclasses import dataclass
from threading import Thread
from typing import Any, Protocol
from uuid import UUID

from onceward.api.executor.v1.event_pb2 import RunStarted
from onceward.api.provider.v1.completion_pb2 import Completion, Delta
from onceward.spec.agents import ToolUse
from onceward.tools.base import Tool

ASK_USER = "ask_user"


@dataclass(frozen=True, slots=True)
class CallTool:
    name: str
    arguments: bytes
    tool: Tool | None = None
    """One that the code brings with it, as another framework's agent does."""
    rules: tuple[ToolUse, ...] = ()
    result_type: Any = Any


@dataclass(frozen=True, slots=True)
class RequestModel:
    """Its result is the content of the reply's `provider_state`."""

    vendor: str
    model: str
    max_output_tokens: int
    complete: Callable[[Callable[[Delta], None]], Awaitable[Completion]]
    """Raises ModelError."""
    waits_out_outage: bool = True


@dataclass(frozen=True, slots=True)
class RunChild:
    name: str
    input: str
    output_schema: bytes = b""


@dataclass(frozen=True, slots=True)
class RunStep:
    name: str
    digest: str
    """Of the arguments, to tell on replay whether it is the same step."""
    function: Callable[[], Any]
    encode: Callable[[Any], bytes]
    """Turns the function's result into JSON. Raises ValueError."""
    context: Context


@dataclass(frozen=True, slots=True)
class Sleep:
    seconds: float


@dataclass(frozen=True, slots=True)
class AwaitSignal:
    name: str
    timeout: float | None


Operation = CallTool | RequestModel | RunChild | RunStep | Sleep | AwaitSignal


class OwnThreads(Executor):
    """For a framework that gives its user's plain functions to an executor.

    A workflow's loop calls them in place instead, since they are part of the workflow's code.
    """

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        Thread(target=run, daemon=True).start()  # A tool that hangs must not hold up an exit.
        return future


DEFAULT_EXECUTOR: ContextVar[Callable[[Callable[[], Any]], Coroutine[Any, Any, Any]] | None] = (
    ContextVar("onceward_default_executor", default=None)
)
"""How a workflow's loop runs plain functions, for a framework that gives them to no executor."""


class Runner(Protocol):
    """The executor's side of a WorkflowContext."""

    started: RunStarted

    async def perform(self, operation: Operation) -> str:
        """Gives the operation the next slot, and returns its result from the journal."""

    def tool_name(self, function: Callable[..., Any]) -> str | None:
        """The name under which the executor offers this function as a tool, if it does."""

    def tool_function(self, name: str) -> Callable[..., Any] | None:
        """The function behind a tool, if it is written in Python."""

    def now(self) -> float: ...

    def uuid(self) -> UUID: ...

    def changed(self, name: str) -> bool: ...
