"""The built-in tools that only wait: for an answer, a time or a signal."""

from typing import Any

from onceward._internal.json import compact_json
from onceward._internal.limits import MAX_WAIT_SECONDS
from onceward.api.provider.v1.message_pb2 import ToolDefinition
from onceward.spec.agents import AgentSpec
from onceward.tools.schemas import object_schema
from onceward_services.executor.engine import alarms
from onceward_services.executor.engine.calls.binding import ToolBinding
from onceward_services.executor.engine.context import RunContext

_SECONDS = {"type": "number", "minimum": 0, "maximum": MAX_WAIT_SECONDS}

ASK_USER = ToolDefinition(
    name="ask_user",
    description=(
        "Asks the user a question and returns the answer. Use it only if you cannot go on without."
    ),
    parameters=compact_json(object_schema("question", question={"type": "string"})),
)
SLEEP = ToolDefinition(
    name="sleep",
    description="Waits for so many seconds, and then returns. Days are fine.",
    parameters=compact_json(object_schema("seconds", seconds=_SECONDS)),
)
WAIT_FOR_SIGNAL = "wait_for_signal"


def offered_to(agent: AgentSpec) -> dict[str, ToolDefinition]:
    offered = [ASK_USER] * agent.ask_user + [SLEEP] * agent.sleep
    if agent.signals:
        name = {"type": "string", "enum": list(agent.signals)}
        offered.append(
            ToolDefinition(
                name=WAIT_FOR_SIGNAL,
                description="Waits for a signal from another system, and returns its data.",
                parameters=compact_json(object_schema("name", name=name, timeout_seconds=_SECONDS)),
            )
        )
    return {each.name: each for each in offered}


def binding_of(tool: ToolDefinition) -> ToolBinding:
    return ToolBinding(tool.name, tool.parameters, set_alarm=_ALARMS.get(tool.name))


def _sleep(run: RunContext, slot: str, arguments: dict[str, Any]) -> None:
    alarms.set_timer(run, slot, arguments["seconds"])


def _wait_for_signal(run: RunContext, slot: str, arguments: dict[str, Any]) -> None:
    alarms.await_signal(run, slot, arguments["name"], arguments.get("timeout_seconds"))


_ALARMS = {SLEEP.name: _sleep, WAIT_FOR_SIGNAL: _wait_for_signal}
