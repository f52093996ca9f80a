"""Tool calls, whether a `ToolNode` makes them or a node's own code."""

import json
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime

from onceward._internal.json import parse_json
from onceward.integrations import langchain_tools, recording
from onceward.integrations.langgraph import calls, codec
from onceward.integrations.langgraph.scope import Scope
from onceward.workflows import values
from onceward.workflows.errors import CallFailed, CallRefused


async def call(scope: Scope, tool: BaseTool, input: Any, **options: Any) -> Any:
    """Takes and returns what `BaseTool.arun` does.

    Raises:
        CallRefused, CallFailed: Only where code made the call. A model is told instead.
    """
    call_id, injected = options.get("tool_call_id"), langchain_tools.injected_into(tool)
    given = input if isinstance(input, dict) else {next(iter(tool.args), "input"): input}
    hidden = {k: v for k, v in given.items() if k in injected or isinstance(v, ToolRuntime)}
    shown = langchain_tools.without_ignored(tool, given).items()
    arguments = parse_json(values.to_json({k: v for k, v in shown if k not in hidden}))

    async def body(approved: dict[str, Any], config: RunnableConfig) -> Any:
        sent = options | {"config": config}
        result = await langchain_tools.run_unguarded(tool, approved | hidden, **sent)
        try:
            return codec.encode(_bare(result) if call_id else result)
        except ValueError as error:
            return f"The call succeeded, but its result cannot be kept: {error}."

    try:
        data = await calls.call(
            scope,
            tool.name,
            arguments,
            body,
            ensure_config(options.get("config")),
            kind="tool",
            function=langchain_tools.function_of(tool),
            approval="true" if scope.needs_approval(call_id, tool.name) else None,
            **langchain_tools.argument_rules(tool),
        )
    except (CallRefused, CallFailed) as error:
        if not call_id:
            raise
        text = recording.text_of_failure(error)
        return ToolMessage(text, tool_call_id=call_id, name=tool.name, status="error")
    result = codec.decode(data)
    return _as_message(result, tool.name, call_id) if call_id else result


def _bare(result: Any) -> Any:
    """Of a message that only wraps text or JSON, the journal holds just that, as for any tool."""
    if not isinstance(result, ToolMessage) or not isinstance(text := result.content, str):
        return result
    if result.artifact is not None or result.status != "success" or result.additional_kwargs:
        return result
    data = recording.from_text(text)
    return data if _as_content(data) == text else text


def _as_content(data: Any) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _as_message(result: Any, name: str, call_id: str) -> Any:
    first = result[0] if isinstance(result, list) and result else result
    if not isinstance(first, ToolOutputMixin):
        return ToolMessage(_as_content(result), tool_call_id=call_id, name=name)
    if isinstance(result, ToolMessage):
        result.tool_call_id = call_id  # A replay with a live model has other ids than the record.
    return result
