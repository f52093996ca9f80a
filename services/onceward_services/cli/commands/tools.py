"""`onceward tools`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from onceward._internal.ids import uuid7
from onceward._internal.json import parse_json, short_name, to_json
from onceward.api.common.v1.tool_pb2 import ToolInfo
from onceward.api.executor.v1.call_pb2 import CallStatus
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_SUSPENDED
from onceward.api.executor.v1.tool_pb2 import ListToolsResponse
from onceward.client.asynchronous import AsyncClient
from onceward.errors import InvalidArgument, NotFound, suggestion
from onceward_services.cli.common import Json, User, new_app, show_table
from onceward_services.cli.exit_codes import DONE, FAILED, SUSPENDED
from onceward_services.cli.render.outcomes import describe_item, wait_for_answer
from onceward_services.cli.render.terminal import one_line, print_json, say, show

app = new_app(group="List, explain, search and call tools. For SPEC, `-` means the server's.")

Spec = Annotated[str, typer.Argument(metavar="SPEC", help="A spec, or `-` for ONCEWARD_ADDRESS.")]
Name = Annotated[str, typer.Argument(metavar="TOOL")]


def _client(spec: str, user: str | None) -> AsyncClient:
    if spec == "-" and not os.environ.get("ONCEWARD_ADDRESS"):
        raise InvalidArgument("invalid_request", "Name a spec, or set ONCEWARD_ADDRESS.")
    return AsyncClient(None if spec == "-" else spec, user=user)


async def _listed(spec: str, user: str | None) -> ListToolsResponse:
    if spec != "-":
        from onceward_services.host.wiring.tools import tools_of

        return await tools_of(Path(spec))
    async with _client(spec, user) as client:
        return await client.tools.list()


def _approval(tool: ToolInfo) -> str:
    return "always" if "true" in tool.approvals else " || ".join(tool.approvals) or "never"


@app.command("list")
async def list_(spec: Spec = "-", user: User = None, as_json: Json = False) -> None:
    """List each tool with the reason for its effect, and say why anything was left out."""
    listed = await _listed(spec, user)
    if as_json:
        return print_json({key: to_json(listed)[key] for key in ("tools", "left_out")})
    rows = [
        [t.name, t.source, one_line(_approval(t), 30), t.effect, t.effect_reason]
        for t in listed.tools
    ]
    show_table(["TOOL", "SOURCE", "APPROVAL", "EFFECT", "BECAUSE"], rows, empty="No tools.")
    if listed.left_out:
        show("")
        rows = [[one_line(i.name), i.source, one_line(i.reason, 400)] for i in listed.left_out]
        show_table(["LEFT OUT", "SOURCE", "WHY"], rows, empty="")
    return None


@app.command("show")
async def show_(spec: Spec, name: Name, user: User = None, as_json: Json = False) -> None:
    """Show one tool in full, or why it was left out."""
    listed = await _listed(spec, user)
    tools = {tool.name: tool for tool in listed.tools}
    if name not in tools:
        for item in listed.left_out:
            if item.name == name:
                raise NotFound(item.kind, f"'{name}' was left out. {item.reason}")
        raise NotFound("tool_not_found", f"There is no tool '{name}'.{suggestion(name, tools)}")
    return print_json(to_json(tools[name])) if as_json else _explain(tools[name])


def _explain(tool: ToolInfo) -> None:
    facts = {
        "tool": tool.name,
        "source": ", ".join([tool.source, *tool.labels]),
        "effect": f"{tool.effect}, because {tool.effect_reason}",
        "approval": _approval(tool),
        "time-out": f"{tool.timeout:g} s",
        "rate limit": " and ".join(tool.rate_limits),
        "reconciler": "yes" * tool.reconciles,
        "subject": "required" * tool.needs_subject,
        "sensitive": "yes" * tool.sensitive,
        "fingerprint": tool.fingerprint,
        "arguments": tool.parameters.decode(),
    }
    lines = "\n".join(f"{label + ':':<13}{value}" for label, value in facts.items() if value)
    show("\n\n".join(filter(None, [lines, tool.description, tool.guidance])))


@app.command()
async def search(
    spec: Spec,
    query: str,
    agent: Annotated[str, typer.Option(metavar="ID", help="Among what it can discover.")] = "",
    embedder: Annotated[str, typer.Option(help="Rank by meaning too, such as with `local`.")] = "",
    limit: Annotated[int, typer.Option(help="1 to 12.")] = 8,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Search tools as an agent does."""
    async with _client(spec, user) as client:
        found = await client.tools.search(query, limit=limit, agent=agent, embedder=embedder)
    if as_json:
        return print_json(to_json(found))
    rows = [[t.name, t.effect, one_line(t.description)] for t in found.tools]
    show_table(["TOOL", "EFFECT", "DESCRIPTION"], rows, empty="No candidates.")
    return say(f"{found.returned_count} of {found.authorized_total} tools. {found.warning}".strip())


@app.command()
async def call(
    spec: Spec,
    name: Name,
    arguments: Annotated[str, typer.Argument(help="A JSON object.")] = "{}",
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Reuse it to carry on.")] = None,
    user: User = None,
    as_json: Json = False,
) -> int:
    """Make one governed call, as a run of its own."""
    try:
        if not isinstance(given := parse_json(arguments), dict):
            raise ValueError("it is some other value")
    except ValueError as error:
        raise InvalidArgument("invalid_arguments", f"Give a JSON object: {error}.") from None
    chosen = run_id or uuid7()
    say(f"to carry on: onceward runs resume {shlex.quote(chosen)}")
    async with _client(spec, user) as client:
        made = await client.tools.invoke(name, given, invocation_id=chosen)
        while await wait_for_answer(client, made.waiting):
            made = await client.tools.invoke(name, given, invocation_id=chosen)
    if as_json:
        print_json(to_json(made))
    elif made.status == RUN_STATUS_COMPLETED:
        show(made.call.result.text)
    elif made.waiting:
        say("\n".join(map(describe_item, made.waiting)))
    else:
        say(f"{short_name(CallStatus.DESCRIPTOR, made.call.status)}: {made.call.result.text}")
    return {RUN_STATUS_COMPLETED: DONE, RUN_STATUS_SUSPENDED: SUSPENDED}.get(made.status, FAILED)
