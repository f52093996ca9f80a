"""Model requests."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.constants import TAG_NOSTREAM

from onceward.api.provider.v1.completion_pb2 import Completion, Usage
from onceward.errors import ModelError
from onceward.integrations import chat_streams, recording
from onceward.integrations.langgraph import codec
from onceward.integrations.langgraph.scope import SCOPE, Scope
from onceward.integrations.refusals import refusal

_UNREACHABLE = {"APIConnectionError", "TransportError", "ConnectionError", "TimeoutError"}
"""By name, since each vendor's package has classes of its own."""
_ENDINGS = ("finish_reason", "normalized_finish_reason", "stop_reason", "done_reason")
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_TOKEN_LIMIT = {"length", "max_tokens", "max_output_tokens"}
DECLINED = {"content_filter", "refusal"}


async def request(
    scope: Scope, model: BaseChatModel, input: Any, config: RunnableConfig | None, **options: Any
) -> AIMessage:
    _check_vendors_tools(model, options)
    config = ensure_config(config)
    tags = [*config.get("tags", ()), *(model.tags or ())]
    is_shown = scope.is_shown and TAG_NOSTREAM not in tags
    name = _first_of(model, "model_name", "model", "model_id") or type(model).__name__

    async def send() -> Completion:
        SCOPE.set(replace(scope, is_recorded=True))
        try:
            with chat_streams.checked(marks_end=model.require_finish_signal is not False) as seen:
                if is_shown and scope.options.stream:
                    message = await _streamed(model, input, config, options, seen.marks_end)
                else:
                    message = await model.ainvoke(input, config, **options)
        except ModelError:
            raise
        except Exception as error:
            raise _failure(error) from error
        if seen.refusal:  # LangChain keeps it only from a reply that is not streamed.
            message.additional_kwargs["refusal"] = seen.refusal
        used = seen.running_total or _usage(message.usage_metadata)
        if _is_cut_off(message):
            completion = recording.cut_off(used)
        else:
            completion = recording.reply(
                codec.encode(message),
                message.text,
                used,
                has_calls=bool(message.tool_calls),
                is_cut=bool(endings_of(message) & (_TOKEN_LIMIT | DECLINED)),
            )
        completion.model = message.response_metadata.get("model_name") or ""
        return completion

    limit = next(filter(None, map(options.get, _CAPS)), None) or _first_of(model, *_CAPS)
    latest = input[-1] if isinstance(input, list) and input else input
    native = await scope.once(
        ("model", name, str(getattr(latest, "content", latest))),
        lambda: recording.request_model(
            scope.ctx, send, vendor="", model=name, max_output_tokens=limit, is_shown=is_shown
        ),
    )
    reply: AIMessage = codec.decode(native)
    scope.proposed.update((call["id"], call["name"]) for call in reply.tool_calls)
    return reply


def _failure(error: Exception) -> ModelError:
    if isinstance(error, ValueError) and str(error).startswith("No generation chunks"):
        return recording.cut_stream()
    code = _first_of(error, "status_code", "code")
    is_lost = any(kind.__name__ in _UNREACHABLE for kind in type(error).__mro__)
    return recording.model_failure(
        error,
        code if isinstance(code, int) else None,
        is_unreachable=is_lost or getattr(error, "is_retryable", False),
    )


def _check_vendors_tools(model: BaseChatModel, options: Mapping[str, Any]) -> None:
    kinds = [each.get("type") for each in options.get("tools") or () if isinstance(each, dict)]
    if "mcp" in kinds or options.get("mcp_servers") or getattr(model, "mcp_servers", None):
        raise refusal(
            "The model is given an MCP server, whose tools its vendor would call without the "
            "gate. Give the graph that server's tools, with `langchain.mcp`."
        )


async def _streamed(
    model: BaseChatModel,
    input: Any,
    config: RunnableConfig,
    options: dict[str, Any],
    marks_end: bool,
) -> AIMessage:
    if getattr(model, "stream_usage", True) is None:  # Or a stream would come without its usage.
        model = model.model_copy(update={"stream_usage": True})
    chunks: list[Any] = []
    async for chunk in model.astream(input, config, **options):
        chunks.append(chunk)
        thoughts = (each.get("reasoning", "") for each in chunk.content_blocks)
        recording.show(chunk.text, "".join(map(str, thoughts)))
    message: AIMessage = chunks[0]
    if not isinstance(message, AIMessageChunk):
        return message
    whole = add_ai_message_chunks(*chunks)
    if marks_end and _was_cut(whole):
        raise recording.cut_stream()
    return _with_only_whole_calls(whole)


def _was_cut(reply: AIMessageChunk) -> bool:
    """A vendor ends a stream with a reason or with its usage. A fake model names no vendor."""
    facts = reply.response_metadata
    return "model_provider" in facts and not (reply.usage_metadata or any(map(facts.get, _ENDINGS)))


def endings_of(reply: AIMessage) -> set[str]:
    """Why it ended, under each name that a vendor has for that."""
    facts = reply.response_metadata
    reasons = [*map(facts.get, _ENDINGS), (facts.get("incomplete_details") or {}).get("reason")]
    return {str(each).lower() for each in reasons if each}


def _is_cut_off(reply: AIMessage) -> bool:
    """A graph would make a call with defaults for what it lacks, or end with no answer."""
    endings = endings_of(reply)
    if reply.invalid_tool_calls:  # The cut came after the other calls, so they are whole.
        return bool(endings & _TOKEN_LIMIT) and not reply.tool_calls
    if reply.tool_calls:
        return bool(endings & (_TOKEN_LIMIT | DECLINED))
    return bool(endings & _TOKEN_LIMIT) and not reply.text


def _with_only_whole_calls(reply: AIMessageChunk) -> AIMessage:
    """LangChain completes a stream's broken JSON, so `{"amount": 49` would pass for 4900.

    Such a call becomes an invalid one, as it does in a reply that is not streamed.
    """
    whole, broken = [], []
    for call in reply.tool_call_chunks:
        try:
            json.loads(call["args"] or "{}", strict=False)
        except (ValueError, RecursionError) as error:
            name, written, problem = call["name"], call["args"], f"It is not valid JSON: {error}"
            broken.append(invalid_tool_call(name=name, args=written, id=call["id"], error=problem))
        else:
            whole.append(call)
    if broken:
        parsed = AIMessageChunk(content="", tool_call_chunks=whole)
        reply.tool_calls = parsed.tool_calls
        reply.invalid_tool_calls = [*parsed.invalid_tool_calls, *broken]
    return cast(AIMessage, message_chunk_to_message(reply))


async def count(scope: Scope, model: str, used: Mapping[str, Any]) -> None:
    """Records what the requests that were part of a call have used."""

    async def send() -> Completion:
        return recording.reply(None, "", _usage(used), has_calls=False)

    await recording.request_model(
        scope.ctx, send, vendor="", model=model, max_output_tokens=1, is_shown=False
    )


def _first_of(holder: object, *names: str) -> Any:
    return next(filter(None, (getattr(holder, name, None) for name in names)), None)


def _usage(used: Mapping[str, Any] | None) -> Usage | None:
    if not used:
        return None
    inputs, outputs = used.get("input_token_details", {}), used.get("output_token_details", {})
    return Usage(
        input_tokens=used["input_tokens"],
        cached_input_tokens=_count(inputs, "cache_read"),
        cache_write_tokens=_count(inputs, "cache_creation"),
        output_tokens=used["output_tokens"],
        reasoning_tokens=_count(outputs, "reasoning"),
    )


def _count(details: Mapping[str, int | None], kind: str) -> int:
    """OpenAI's names start with the service tier, as in `flex_cache_read`."""
    return sum(count or 0 for name, count in details.items() if name.endswith(kind))
