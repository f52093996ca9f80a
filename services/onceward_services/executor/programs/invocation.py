"""A run of one call, for a host that has its own agent loop."""

from onceward._internal.messages import clip
from onceward.api.common.v1.error_pb2 import Error
from onceward.api.executor.v1.call_pb2 import CALL_STATUS_SUCCEEDED, CALL_STATUS_UNKNOWN, Call
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED, Outcome
from onceward.errors import OncewardError
from onceward_services.executor.engine.calls.binding import ToolBinding, ToolResolver, bind
from onceward_services.executor.engine.calls.gate import Gate
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.program import Incompatible, Program
from onceward_services.executor.programs import tool_scope

SLOT = "1.0"
_MAX_ERROR_BYTES = 4096


class InvocationProgram(Program, ToolResolver):
    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._gate = Gate(run, self, lambda: self.budget)

    async def advance(self) -> None:
        run = self.run
        await self._gate.advance()
        if run.state.open_calls:
            return
        call = run.state.calls[SLOT]
        if call.status == CALL_STATUS_SUCCEEDED:
            run.end(Outcome(status=RUN_STATUS_COMPLETED, output=call.result.text))
        else:
            error = Error(
                kind=call.result.error_kind or "tool_failed",
                message=clip(call.result.text, _MAX_ERROR_BYTES),
                no_effect=call.status != CALL_STATUS_UNKNOWN,
            )
            await self.fail(error)

    def find(self, call: Call) -> ToolBinding:
        run, name = self.run, call.request.name
        pinned = run.pinned.tools[name]
        if (tool := run.runtime.catalog.tools.matching(pinned)) is None:
            raise Incompatible(f"{name} is now missing or changed.", [pinned.fingerprint])
        scope = tool_scope.of_caller(run.started.caller, run.policy)
        if not scope.includes(tool):
            raise OncewardError("tool_withdrawn", f"This caller may no longer use {name}.")
        return bind(pinned, tool, scope.uses_of(name))
