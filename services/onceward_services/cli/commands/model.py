"""`onceward model`."""

import json
from contextlib import aclosing
from pathlib import Path
from typing import Annotated, Any

import typer

from onceward._internal.json import to_json
from onceward._internal.messages import calls_of, text_of, user_message
from onceward._internal.settings import Settings
from onceward.api.provider.v1.completion_pb2 import Completion, ModelSetup
from onceward.api.provider.v1.message_pb2 import ToolDefinition
from onceward.api.provider.v1.service_pb2 import CompleteRequest, CompleteResponse
from onceward.client.connection import Setup, connect
from onceward.errors import InvalidArgument, suggestion
from onceward.spec.agents import AgentSpec
from onceward.spec.document import Definitions
from onceward.spec.setup import model_setup
from onceward.tools.aliases import alias
from onceward_services.cli.common import Json, new_app
from onceward_services.cli.render.terminal import print_json, say, show
from onceward_services.host.host import Host
from onceward_services.host.wiring.environment import environment

app = new_app(group="Check an agent's model.")


@app.command()
async def check(
    spec: Annotated[Path, typer.Argument(help="The spec that holds the agent.")],
    prompt: Annotated[str, typer.Argument(help="What to ask.")] = "Say hello in a few words.",
    agent: Annotated[
        str | None, typer.Option(metavar="ID", help="Needed if there are several.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make one real call with an agent's model, options and tools. No tool is run."""
    settings = Settings.from_environment()
    async with Host(Setup(settings, spec), server=False) as host:
        request = CompleteRequest(setup=await _setup(host, agent), messages=[user_message(prompt)])
        if settings.address:
            transport = await host.stack.enter_async_context(connect(host.setup))
        else:
            transport = host.transport("provider")
        async with aclosing(transport.stream(request, CompleteResponse)) as steps:
            async for step in steps:
                completion = step.completion
    (print_json if as_json else _tell)(_document(completion))


async def _setup(host: Host, agent_id: str | None) -> ModelSetup:
    configured = await environment(host)
    agent = _chosen(configured.definitions, agent_id)
    tools = []
    for use in agent.tools:
        if not (use.agent or use.workflow):
            tool = configured.tools[use.tool_name]
            tools.append(
                ToolDefinition(
                    name=alias(use.tool_name),
                    description=use.description or tool.description,
                    parameters=json.dumps(dict(tool.parameters)).encode(),
                )
            )
    return model_setup(agent, tools=tools)


def _chosen(definitions: Definitions, agent_id: str | None) -> AgentSpec:
    agents = definitions.agents_by_id
    if agent_id is None and len(agents) == 1:
        return next(iter(agents.values()))
    if agent_id is None:
        choice = ", ".join(agents) or "the spec has none"
        raise InvalidArgument("agent_required", f"Choose an agent with --agent: {choice}.")
    if agent_id not in agents:
        message = f"The spec has no agent '{agent_id}'.{suggestion(agent_id, agents)}"
        raise InvalidArgument("unknown_agent", message)
    return agents[agent_id]


def _document(completion: Completion) -> dict[str, Any]:
    plain = to_json(completion)
    calls = map(to_json, calls_of(completion.message))
    return {
        "text": text_of(completion.message),
        "tool_calls": [{"name": call["name"], "arguments": call["arguments"]} for call in calls],
        **{key: plain[key] for key in ("stop_reason", "usage", "provider", "model")},
    }


def _tell(reply: dict[str, Any]) -> None:
    if reply["text"]:
        show(reply["text"])
    for call in reply["tool_calls"]:
        show(f"It would call {call['name']}({json.dumps(call['arguments'], ensure_ascii=False)})")
    spent = "usage not reported"
    if usage := reply["usage"]:
        cost = "price unknown" if usage["cost_usd"] is None else f"${usage['cost_usd']:.6f}"
        spent = f"{usage['input_tokens']} tokens in, {usage['output_tokens']} out, {cost}"
    served = "/".join(filter(None, [reply["provider"], reply["model"]]))
    say(f"{served}: {reply['stop_reason']}; {spent}")
