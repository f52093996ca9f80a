"""Model requests."""

from collections.abc import AsyncIterable, Iterable
from typing import Any

from pydantic_ai import RunContext, messages
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.durable_exec import durable_unit_scope
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError
from pydantic_ai.native_tools import MCPServerTool

from onceward.api.provider.v1.completion_pb2 import Completion, Usage
from onceward.errors import ModelError
from onceward.integrations import chat_streams, recording
from onceward.integrations.pydantic_ai.scope import Operation, Scope
from onceward.integrations.refusals import refusal

_CUT = ("length", "content_filter")


async def request(scope: Scope, operation: Operation, params: Any) -> Any:
    run: RunContext[Any] = params.run_context
    asked = getattr(params, "request_context", params)
    check_native_tools(asked.model_request_parameters.native_tools)
    scope.adapter.check_listing(
        [each.name for each in asked.model_request_parameters.function_tools]
    )

    is_streamed = getattr(operation.operation_id, "streaming", False)

    async def send() -> Completion:
        try:
            with durable_unit_scope(), chat_streams.checked(marks_end=is_streamed) as seen:
                result = await operation.handler(params)
        except ModelError:
            raise
        except Exception as error:
            raise _failure(error) from error
        response: Any = getattr(result, "response", result)
        if is_streamed and _was_cut(response):
            raise recording.cut_stream()
        used = seen.running_total or _usage(response)
        if _is_cut_off(response, is_typed=bool(asked.model_request_parameters.output_object)):
            completion = recording.cut_off(used)
        else:
            completion = recording.reply(
                _without_nulls(operation.result_codec.dump(result)),
                response.text or "",
                used,
                has_calls=bool(response.tool_calls),
                is_cut=response.finish_reason in _CUT,
            )
        completion.provider = response.provider_name or ""
        completion.model = response.model_name or ""
        return completion

    # That capability goes on to another model when it sees the failure.
    has_fallback = any(isinstance(each, ModelFallback) for each in run.capabilities.values())
    try:
        return await recording.request_model(
            scope.ctx,
            send,
            vendor=run.model.system,
            model=run.model.model_name,
            max_output_tokens=(asked.model_settings or {}).get("max_tokens"),
            is_shown=run.agent is scope.first_agent and not scope.called_as,
            waits_out_outage=not has_fallback,
        )
    except ModelError as error:
        name = run.model.model_name
        if status := error.details.get("status"):
            raise ModelHTTPError(int(status), name, error.message) from error
        if error.retryable:
            raise ModelAPIError(name, error.message) from error
        raise


def check_native_tools(tools: Iterable[object]) -> None:
    if any(isinstance(tool, MCPServerTool) for tool in tools):
        raise refusal(
            "With an MCPServerTool the vendor makes the calls, so they cannot pass the gate. "
            "Use an MCPToolset, or `MCP(native=False)`."
        )


async def show_text(_: RunContext[Any], events: AsyncIterable[messages.AgentStreamEvent]) -> None:
    async for event in events:
        match getattr(event, "delta", None) or (
            event.part if isinstance(event, messages.PartStartEvent) else None
        ):
            case messages.TextPart(content=text) | messages.TextPartDelta(content_delta=text):
                recording.show(text)
            case messages.ThinkingPart(content=thought):
                recording.show(reasoning=thought)
            case messages.ThinkingPartDelta(content_delta=more):
                recording.show(reasoning=more or "")


def _was_cut(streamed: messages.ModelResponse) -> bool:
    has_reason = streamed.finish_reason or "finish_reason" in (streamed.provider_details or {})
    return streamed.state == "incomplete" and not has_reason


def _is_cut_off(response: messages.ModelResponse, *, is_typed: bool) -> bool:
    """A call would get defaults for what it lacks, or the reply would fail each retry of a run."""
    if response.parts and isinstance(response.parts[-1], messages.ToolCallPart):
        return response.finish_reason in _CUT
    is_usable = response.tool_calls or (response.text and not is_typed)
    return response.finish_reason == "length" and not is_usable


def _failure(error: Exception) -> ModelError:
    cause: BaseException = error
    while isinstance(cause, ExceptionGroup):  # Of a FallbackModel, whose models all failed.
        cause = cause.exceptions[-1]
    status = cause.status_code if isinstance(cause, ModelHTTPError) else None
    is_unreachable = isinstance(cause, ModelAPIError) and status is None
    return recording.model_failure(error, status, is_unreachable=is_unreachable)


def _usage(response: messages.ModelResponse) -> Usage | None:
    used = response.usage
    if not (used.input_tokens or used.output_tokens):
        return None
    return Usage(
        input_tokens=used.input_tokens,
        cached_input_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
        output_tokens=used.output_tokens,
        reasoning_tokens=used.details.get("reasoning_tokens", 0),
    )


def _without_nulls(response: Any) -> Any:
    """Most of a response's fields are null, which is also their default."""
    return {name: value for name, value in response.items() if value is not None}
