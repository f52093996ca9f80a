"""`onceward actions`."""

from typing import Annotated

import typer

from onceward._internal.json import to_json
from onceward.client.asynchronous import AsyncClient
from onceward_services.cli.common import Json, Limit, new_app, show_table
from onceward_services.cli.render.terminal import one_line, print_json, show

app = new_app()

_KEY = "The value of the tool's `once_per` expression. If it is not a string, as compact JSON."


@app.command("list")
async def list_actions(
    tool: Annotated[str, typer.Argument(help="Only this tool's.")] = "",
    key: Annotated[str, typer.Argument(help=_KEY)] = "",
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List the actions that calls have claimed under `once_per`, newest first."""
    async with AsyncClient() as client:
        found = [*map(to_json, await client.tools.actions(tool, key=key, limit=limit))]
    if as_json:
        return print_json({"actions": found})
    rows = [
        [
            one_line(each["tool"], 40),
            each["status"],
            each["run_id"],
            each["slot"],
            each["update_time"][:19],
        ]
        for each in found
    ]
    return show_table(["TOOL", "STATUS", "RUN", "SLOT", "SINCE"], rows, empty="No actions.")


@app.command()
async def release(
    tool: Annotated[str, typer.Argument(help="The tool.")],
    key: Annotated[str, typer.Argument(help=_KEY)],
    as_json: Json = False,
) -> None:
    """Forget that an action was made, so that the next call with its key is sent."""
    async with AsyncClient() as client:
        action = await client.tools.release_action(tool, key)
    if as_json:
        return print_json(to_json(action))
    return show(f"Released. Run {action.run_id} had claimed it.")
