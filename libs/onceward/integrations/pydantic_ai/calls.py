"""Tool calls, and what Pydantic AI's ways of ending one say about its effect."""

import inspect
import json
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_ai import ApprovalRequired, FunctionToolset, ModelRetry, RunContext, ToolFailed
from pydantic_ai.durable_exec import ToolsetCallToolParams, durable_unit_scope
from pydantic_core import to_jsonable_python

from onceward._internal.json import parse_json
from onceward.errors import ToolError
from onceward.integrations import recording
from onceward.integrations.pydantic_ai.scope import Operation, Scope
from onceward.tools.base import DEFAULT_TIMEOUT, NotSent, OutcomeUnknown, ReportedError
from onceward.workflows import values
from onceward.workflows.errors import CallFailed, CallRefused

_NATIVE = "$pydantic_ai"
"""The one key of a result that is more than a value, and so is kept in the framework's form."""
_PLAIN = {"kind": "tool_return", "content_file_digests": []}
"""Around a plain value. The empty list keeps a mapping that looks like a file a mapping."""
_NEVER = 1e9


async def call(scope: Scope, operation: Operation, params: Any) -> Any:
    """Returns a CallToolResult as JSON data."""
    tool = params.tool if isinstance(params, ToolsetCallToolParams) else None
    definition = tool.tool_def if tool else params.tool_def
    schema = definition.parameters_json_schema
    proposed = _as_written(params.tool_args, schema)
    toolset = tool.toolset if tool else None
    timeout = definition.timeout or (isinstance(toolset, FunctionToolset) and toolset.timeout)
    scope.check_alias(scope.called_as or params.name, params.name)

    def validated(arguments: dict[str, Any]) -> dict[str, Any]:
        """For arguments that the gate or an approver changed."""
        try:
            checked = tool.args_validator.validate_python(arguments) if tool else arguments
        except ValidationError as error:
            raise ToolError(str(error)) from None
        return dict(_keeping_unchanged(params.tool_args, checked))

    def normalize(arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments if arguments == proposed else _as_written(validated(arguments), schema)

    async def invoke(arguments: dict[str, Any]) -> Any:
        sent = params if arguments == proposed else replace(params, tool_args=validated(arguments))
        if sent is not params and scope.check_changed:
            await scope.check_changed(sent.tool_args)
        if timeout:  # The gate keeps it. The framework would tell the model to try again.
            untimed = replace(definition, timeout=_NEVER)
            change = {"tool": replace(tool, tool_def=untimed)} if tool else {"tool_def": untimed}
            sent = replace(sent, **change)
        with durable_unit_scope():
            result = await operation.handler(sent)
        try:
            payload = operation.result_codec.dump(result)
        except (ValueError, TypeError):
            return "The call succeeded, but its result cannot be shown, since it is not JSON."
        return _outcome(payload)

    run = params.ctx
    needs_approval = (run.run_id, run.run_step, run.tool_call_id) in scope.to_approve
    name = scope.called_as or params.name
    action = (name, json.dumps(proposed, sort_keys=True))
    if not needs_approval and action in scope.approval_requests:
        # The gate would ask about the repeat, and then the tool would ask about the same call.
        return scope.approval_requests[action]
    try:
        result = await recording.call_tool(
            scope.ctx,
            name,
            proposed,
            invoke,
            scope.options.rules,
            # Only a function's arguments have been validated by now, and not an MCP tool's.
            **({"normalize": normalize} if tool else {"parameters": schema}),
            timeout=timeout or DEFAULT_TIMEOUT,
            approval="true" if needs_approval else None,
        )
    except (CallRefused, CallFailed) as error:
        text = recording.text_of_failure(error)
        first, _, warning = text.partition("\n")
        if not _is_native(said := recording.from_text(first)):
            return {"kind": "tool_failed", "message": text}
        payload = said[_NATIVE]
        if payload["kind"] == "approval_required":
            scope.approval_requests[action] = payload
        return payload | {"message": f"{payload['message']}\n{warning}"} if warning else payload
    return result[_NATIVE] if _is_native(result) else _PLAIN | {"result": result}


async def check_changed(ctx: RunContext[Any], name: str, arguments: dict[str, Any]) -> None:
    """The framework ran the `args_validator` before the gate or an approver changed the call."""
    assert ctx.tool_manager
    if (validator := (ctx.tool_manager.tools or {})[name].args_validator_func) is None:
        return
    try:
        if inspect.isawaitable(result := validator(ctx, **arguments)):
            await result
    except (ModelRetry, ToolFailed) as error:
        raise ToolError(error.message) from None
    except ApprovalRequired:
        raise NotSent("The changed arguments need an approval of their own.") from None
    except Exception as error:
        raise NotSent(f"Its `args_validator` failed: {error!r}.") from error


def _keeping_unchanged(old: Any, new: Any) -> Any:
    """`new` was made from JSON, which lacks some values, such as that of a `SecretStr`."""
    if _as_data(old) == _as_data(new):
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        return {k: _keeping_unchanged(old[k], v) if k in old else v for k, v in new.items()}
    if isinstance(new, BaseModel) and type(old) is type(new):
        return new.model_copy(update=_keeping_unchanged(dict(old), dict(new)))
    return new


def _as_data(value: Any) -> Any:
    """The same in every process, which the order of a set is not."""
    try:
        return parse_json(values.to_json(value))
    except ValueError:
        return to_jsonable_python(value, bytes_mode="base64")


def _as_written(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Validated arguments in the shape of the schema, which spreads a sole parameter's fields."""
    plain: dict[str, Any] = _as_data(arguments)
    if len(plain) == 1 and "properties" in schema:
        ((name, value),) = plain.items()
        if isinstance(value, dict) and value.keys() & schema["properties"].keys():
            return plain if name in schema["properties"] else value
    return plain


def _outcome(payload: Any) -> Any:
    native = {_NATIVE: payload}
    match payload["kind"]:
        case "approval_required":  # Its contract is that the tool is run again from the top.
            raise ToolError(recording.as_text(native))
        case "model_retry" | "tool_failed":
            raise ReportedError(recording.as_text(native))
        case "validation_error":  # From the tool's body, perhaps about the reply to its write.
            raise OutcomeUnknown(f"It raised a ValidationError for {payload['title']}")
        case "run_cancelled":
            raise OutcomeUnknown(payload["message"])
    result = payload.get("result")
    is_plain = _PLAIN | payload == _PLAIN | {"result": result} and not _is_native(result)
    return result if is_plain else native


def _is_native(result: Any) -> bool:
    return isinstance(result, dict) and result.keys() == {_NATIVE}
