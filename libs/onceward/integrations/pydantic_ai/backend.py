"""Turns each of Pydantic AI's durable operations into an operation of the workflow."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic_ai import durable_exec as durable

from onceward.integrations import recording
from onceward.integrations.pydantic_ai import calls, models
from onceward.integrations.pydantic_ai.scope import Operation, current, in_unit


class Backend(durable.DurableOperationBackend[None]):
    def bind(self, operation: Operation) -> "_Bound":
        return _Bound(operation)

    def config_for_tool(
        self, operation: Operation, *, tool: object | None, tool_name: str
    ) -> Literal[False] | None:
        """False has the tool run as workflow code, so that its agents' steps are recorded."""
        is_call = isinstance(operation.operation_id, durable.ToolsetCallToolId)
        scope = current()
        return False if is_call and scope.called_as in scope.options.delegates else None

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


class _Bound(durable.BoundDurableOperation[Any, Any, Any]):
    def __init__(self, operation: Operation) -> None:
        self._operation = operation

    @property
    def operation(self) -> Operation:
        return self._operation

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        operation, scope = self._operation, current()
        match id := operation.operation_id:
            case durable.EventStreamHandlerId():
                return None  # Watchers get everything but the model's text from the journal.
            case durable.ModelRequestId() | durable.ModelCompactMessagesId():
                payload = await models.request(scope, operation, params)
            case durable.ToolsetCallToolId():
                payload = await calls.call(scope, operation, params)
            case durable.CapabilityOperationId():
                # Nothing says that it only reads. The capability's code decides on a repeat.
                payload = await recording.call_tool(
                    scope.ctx,
                    f"{id.capability_id}.{id.operation}",
                    {},
                    lambda _: in_unit(operation, params),
                    scope.options.rules,
                    repeatable=True,
                )
            case durable.ToolsetValidateToolArgumentsId() if recording.current_call():
                payload = await in_unit(operation, params)  # Of a changed call, and part of it.
            case _:

                async def body() -> Any:
                    return await in_unit(operation, params)

                payload = await recording.read(
                    scope.ctx, type(id).__name__.removesuffix("Id"), body
                )
        return operation.result_codec.load(payload)
