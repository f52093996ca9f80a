"""The three things that a framework does to the world, as operations of a workflow.

The framework's own loop is workflow code, which is replayed. The bodies that are given here run on
the executor's event loop, and only when the journal has no result for them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

from onceward._internal.json import compact_json, parse_json
from onceward.api.executor.v1.call_pb2 import CallResult
from onceward.api.provider.v1 import completion_pb2
from onceward.api.provider.v1.completion_pb2 import Completion, Delta, Usage
from onceward.api.provider.v1.message_pb2 import SPEAKER_ASSISTANT
from onceward.errors import ModelError, OncewardError
from onceward.secrets import redact
from onceward.spec.agents import ToolUse
from onceward.tools.base import Tool, ToolContext
from onceward.workflows import operations
from onceward.workflows.context import WorkflowContext

T = TypeVar("T")
Body = Callable[..., Coroutine[Any, Any, T]]

_PASSING_STATUSES = (408, 409, 429)

_call: ContextVar[ToolContext | None] = ContextVar("onceward_call", default=None)
_tool: ContextVar[str] = ContextVar("onceward_tool", default="")
_on_delta: ContextVar[Callable[[Delta], None] | None] = ContextVar("onceward_delta", default=None)


def current_call() -> ToolContext | None:
    """Returns the call that a framework's tool is running for, with its `idempotency_key`.

    Outside such a tool, and so when the agent runs without Onceward, it returns None.
    """
    return _call.get()


def current_tool() -> str:
    """The name of the tool or node whose call is running, if one is."""
    return _tool.get()


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        with suppress(ValueError):  # A run that is let go is closed from another context.
            variable.reset(token)


def show(text: str = "", reasoning: str = "") -> None:
    """Streams a piece of the reply that is being requested to those who watch the run."""
    if (text or reasoning) and (on_delta := _on_delta.get()):
        on_delta(Delta(text=text, reasoning=reasoning))


async def _within(context: Context, variable: ContextVar[T], value: T, body: Body[Any]) -> Any:
    """Frameworks keep their state in context variables, so a body gets its caller's."""
    inner = context.copy()
    inner.run(variable.set, value)
    return await asyncio.create_task(body(), context=inner)


async def request_model(
    ctx: WorkflowContext,
    send: Body[Completion],
    *,
    vendor: str,
    model: str,
    max_output_tokens: int | None,
    is_shown: bool = True,
    waits_out_outage: bool = True,
) -> Any:
    """Returns the `native` of the `reply` that `send` gave. Raises ModelError.

    Only the reply is stored, since a replay makes the same request from what came before it.
    """
    context = copy_context()

    async def complete(on_delta: Callable[[Delta], None]) -> Completion:
        completion: Completion = await _within(
            context, _on_delta, on_delta if is_shown else None, send
        )
        if not is_shown:
            del completion.message.parts[:]
        return completion

    request = operations.RequestModel(
        vendor, model, max_output_tokens or 0, complete, waits_out_outage
    )
    return parse_json(await ctx._runner.perform(request))


def reply(
    native: Any, text: str, usage: Usage | None, *, has_calls: bool, is_cut: bool = False
) -> Completion:
    """`native` is JSON data from which the framework's response can be made again."""
    completion = Completion(usage=usage, stop_reason=completion_pb2.STOP_REASON_COMPLETE)
    if has_calls:
        completion.stop_reason = completion_pb2.STOP_REASON_TOOL_USE
    elif is_cut:
        completion.stop_reason = completion_pb2.STOP_REASON_MAX_TOKENS
    message = completion.message
    message.speaker, message.provider_state.content = SPEAKER_ASSISTANT, compact_json(native)
    if text:
        message.parts.add(text=text)
    return completion


def model_failure(error: Exception, status: int | None, *, is_unreachable: bool) -> ModelError:
    """For an exception of a model client, with the HTTP status if there was one."""
    is_passing = is_unreachable or status in _PASSING_STATUSES or (status or 0) >= 500
    return ModelError(
        "unavailable" if is_passing else "model_failed",
        redact(f"{type(error).__name__}: {error}")[:2000],
        retryable=is_passing,
        no_effect=status is not None,
        details={"status": str(status or "")},
    )


def cut_stream() -> ModelError:
    """The frameworks' clients would take what they have got for the whole reply.

    This kind gets only a few tries, since each is paid for and some servers never mark an end.
    """
    return ModelError(
        "malformed_reply",
        "The stream ended before the reply did. If this model never marks the end of a reply, "
        "set `stream: false`.",
        retryable=True,
    )


def cut_off(usage: Usage | None) -> Completion:
    """In place of `reply`. The request is paid for and fails, and a retry of the run asks again."""
    return Completion(usage=usage, stop_reason=completion_pb2.STOP_REASON_MAX_TOKENS)


async def call_tool(
    ctx: WorkflowContext,
    name: str,
    arguments: Mapping[str, Any],
    invoke: Callable[[dict[str, Any]], Coroutine[Any, Any, Any]],
    rules: Sequence[ToolUse],
    **facts: Any,
) -> Any:
    """Passes a call through the gate, and returns the JSON data that `invoke` gave.

    While the outcome is unknown this waits, so the framework never sees that. A result that a
    person gave comes back as it was typed. `facts` are fields of `Tool`.

    Raises:
        CallRefused: It was not sent.
        CallFailed: It was sent, and failed.
    """
    context = copy_context()
    context.run(_tool.set, name)

    async def run(values: dict[str, Any], call: ToolContext) -> CallResult:
        result = await _within(context, _call, call, lambda: invoke(values))
        return CallResult(text=redact(as_text(result)))

    facts.setdefault("parameters", {"type": "object"})
    tool = Tool(name=name, description="", invoke=run, **facts)
    own = tuple(rule for rule in rules if rule.name == name)
    call = operations.CallTool(name, compact_json(arguments), tool, own)
    return from_text(await ctx._runner.perform(call))


def text_of_failure(error: OncewardError) -> str:
    """What the tool or the gate said, without the tool's name before it."""
    return error.message.removeprefix(f"{error.details.get('tool')}: ")


def as_text(value: Any) -> str:
    """Text stays as it is, for people to read, unless it could be taken for JSON."""
    if isinstance(value, str) and from_text(value) is value:
        return value
    return compact_json(value).decode()


def from_text(text: str) -> Any:
    try:
        return parse_json(text)
    except (ValueError, RecursionError):
        return text


async def read(ctx: WorkflowContext, name: str, body: Callable[[], Awaitable[Any]]) -> Any:
    """Records the JSON data that code which only reads gives. Raises StepFailed."""
    step = operations.RunStep(name, "", body, compact_json, copy_context())
    return parse_json(await ctx._runner.perform(step))
