"""`onceward calls`."""

from typing import Annotated

import typer

from onceward._internal.json import short_name, to_json
from onceward.api.executor.v1.call_pb2 import CallStatus
from onceward.client.asynchronous import AsyncClient
from onceward_services.cli.common import Json, Limit, new_app, show_table
from onceward_services.cli.render.terminal import one_line, print_json

app = new_app()


@app.command()
async def calls(
    run: Annotated[str, typer.Option(metavar="ID", help="Only this run and its descendants.")] = "",
    tool: Annotated[str, typer.Option(metavar="GLOB")] = "",
    status: Annotated[str | None, typer.Option(help="Such as unknown or succeeded.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List tool calls, newest run first."""
    async with AsyncClient() as client:
        found = await client.calls(run_id=run, tool=tool, status=status, limit=limit)
    if as_json:
        return print_json({"calls": [*map(to_json, found)]})
    rows = [
        [
            call.run_id,
            call.slot,
            one_line(call.request.name, 40),
            short_name(CallStatus.DESCRIPTOR, call.status),
            one_line(call.request.arguments.decode(errors="replace"), 60),
        ]
        for call in found
    ]
    return show_table(["RUN", "SLOT", "TOOL", "STATUS", "ARGUMENTS"], rows, empty="No calls.")
