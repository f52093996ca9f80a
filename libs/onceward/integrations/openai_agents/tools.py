"""Function tools, on their way through the gate."""

import inspect
import json
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from copy import copy
from typing import Any, cast

import agents
from agents import Agent, FunctionTool, ToolOriginType, function_tool
from agents.function_schema import function_schema
from agents.tool import get_function_tool_origin
from agents.tool_context import ToolContext
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from onceward._internal.json import compact_json
from onceward.errors import ToolError
from onceward.integrations import recording
from onceward.integrations.adapter import closed
from onceward.integrations.openai_agents.scope import SCOPE
from onceward.integrations.refusals import refusal
from onceward.tools.base import DEFAULT_TIMEOUT, NotSent
from onceward.workflows import values
from onceward.workflows.errors import CallFailed, CallRefused

Invoke = Callable[[ToolContext[Any], str], Awaitable[Any]]

HOSTED_READS = (
    agents.WebSearchTool,
    agents.FileSearchTool,
    agents.CodeInterpreterTool,
    agents.ImageGenerationTool,
    agents.ToolSearchTool,
)
"""The vendor runs these within a request, and they change nothing outside it."""


def agent_behind(tool: FunctionTool) -> str | None:
    """The agent's name, for a tool that `as_tool` made."""
    origin = get_function_tool_origin(tool)
    return origin.agent_name if origin and origin.type == ToolOriginType.AGENT_AS_TOOL else None


def function_behind(tool: FunctionTool) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(tool, "__wrapped__", tool.on_invoke_tool)
    return function


def gated(tool: FunctionTool, invoke: Invoke | None = None) -> FunctionTool:
    """A copy whose approval and time limit are the gate's to keep."""
    twin = copy(tool)
    twin.on_invoke_tool = _Gated(tool, invoke or tool.on_invoke_tool)
    twin.needs_approval, twin.timeout_seconds = False, None
    return twin


def needs_gating(tool: FunctionTool, delegates: Collection[str]) -> bool:
    """False if it passes the gate already, or only runs agents, whose own calls do."""
    is_gated = isinstance(tool.on_invoke_tool, _Gated)
    return not (is_gated or agent_behind(tool) or tool.qualified_name in delegates)


def check_gated(tools: Collection[agents.Tool]) -> None:
    """For a tool that was not there when the spec loaded, such as one of a clone of the agent."""
    scope = SCOPE.get()
    assert scope
    scope.check_listing([tool.name for tool in tools])
    for tool in tools:
        if not isinstance(tool, FunctionTool):
            check_kind(tool)
        elif needs_gating(tool, scope.options.delegates):
            raise refusal(f"The tool '{tool.name}' was added late, and would not pass the gate.")


def check_kind(tool: agents.Tool) -> None:
    if not isinstance(tool, (FunctionTool, *HOSTED_READS)):
        raise refusal(
            f"The calls of a {type(tool).__name__} cannot pass the gate. Use a function tool."
        )


def _as_data(result: Any) -> Any:
    return to_jsonable_python(result, fallback=str, bytes_mode="base64")


class _Gated:
    def __init__(self, tool: FunctionTool, invoke: Invoke) -> None:
        self._tool = tool
        self._invoke = invoke
        self._model = None
        self._returns: Any = Any
        self._parameters = tool.params_json_schema
        if function := getattr(tool, "__wrapped__", None):
            # The tool's own invoker turns every exception into text that invites another try.
            self._invoke = function_tool(
                function, name_override=tool.name, failure_error_function=None, strict_mode=False
            ).on_invoke_tool
            if inspect.isroutine(function):
                self._model = function_schema(
                    function, strict_json_schema=False
                ).params_pydantic_model
                self._parameters = closed(self._parameters)
                self._returns = values.result_type(function)

    def _check(self, arguments: dict[str, Any]) -> None:
        try:
            if self._model:
                self._model.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(str(error)) from None

    async def __call__(self, context: ToolContext[Any], written: str) -> Any:
        scope, tool = SCOPE.get(), self._tool
        assert scope
        arguments = recording.from_text(written or "{}")
        if not isinstance(arguments, dict):
            return "The arguments must be a JSON object. The call was not made."

        async def invoke(approved: dict[str, Any]) -> Any:
            sent = json.dumps(approved)
            if approved != arguments:
                await self._check_changed(context, sent)
            return _as_data(await self._invoke(context, sent))

        try:
            result = await recording.call_tool(
                scope.ctx,
                tool.qualified_name,
                arguments,
                invoke,
                scope.options.rules,
                parameters=self._parameters,
                check=self._check,
                timeout=tool.timeout_seconds or DEFAULT_TIMEOUT,
                approval="true" if await self._needs_approval(context, arguments) else None,
            )
        except (CallRefused, CallFailed) as error:
            return recording.text_of_failure(error)
        return self._as_returned(result)

    async def _check_changed(self, context: ToolContext[Any], arguments: str) -> None:
        """The SDK ran the tool's guardrails before the gate or an approver changed its call."""
        changed = copy(context)
        changed.tool_arguments = arguments
        if context.tool_call:
            changed.tool_call = context.tool_call.model_copy(update={"arguments": arguments})
        for guardrail in self._tool.tool_input_guardrails or ():
            name = guardrail.get_name()
            try:
                data = agents.ToolInputGuardrailData(changed, cast(Agent[Any], context.agent))
                behavior = (await guardrail.run(data)).behavior
            except Exception as error:
                raise NotSent(f"The guardrail {name} failed: {error!r}.") from error
            if behavior["type"] != "allow":
                raise ToolError(str(behavior.get("message", f"The guardrail {name} said no.")))

    def _as_returned(self, data: Any) -> Any:
        """Guardrails, hooks and a `tool_use_behavior` expect the type that the function gave."""
        if isinstance(data, dict | list) and self._returns is not Any:
            with suppress(Exception):  # The call is over, whatever a validator makes of it.
                typed = values.adapter(self._returns).validate_json(compact_json(data))
                if _as_data(typed) == data:  # Otherwise the annotation would lose a part of it.
                    return typed
        return data

    async def _needs_approval(self, context: ToolContext[Any], arguments: dict[str, Any]) -> bool:
        if not callable(rule := self._tool.needs_approval):
            return rule
        try:
            if self._model:  # The rule must see what the function will: 500, and not "500".
                arguments = self._model.model_validate(arguments).model_dump(mode="json")
            verdict = rule(context, arguments, context.tool_call_id)
            return bool(await verdict if inspect.isawaitable(verdict) else verdict)
        except Exception:
            return True
