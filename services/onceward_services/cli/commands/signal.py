"""`onceward signal`."""

import os
import shlex
from typing import Annotated

import typer

from onceward._internal.json import parse_json
from onceward.client.asynchronous import AsyncClient
from onceward.errors import InvalidArgument
from onceward.stores.keys import root_key
from onceward_services.cli.common import Json, User, new_app, read_stdin
from onceward_services.cli.render.terminal import print_json, say, show

app = new_app()


@app.command()
async def signal(
    run: Annotated[str, typer.Argument(help="The id of the run that waits, or will.")],
    name: Annotated[str, typer.Argument(help="The signal's name.")],
    payload: Annotated[
        str, typer.Argument(metavar="[JSON]", help="What it carries, or - for standard input.")
    ] = "null",
    signal_id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="A signal with an id that the run has is dropped."),
    ] = None,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Send a signal to a run. One that comes early is kept until the run waits for it."""
    try:
        text = read_stdin() if payload == "-" else payload
        value = parse_json(text)
    except ValueError as error:
        message = f"""The signal is not JSON: {error}. Write a text as '"text"'."""
        raise InvalidArgument("invalid_request", message) from None
    async with AsyncClient(user=user) as client:
        await client.signal(run, name, value, id=signal_id)
    if as_json:
        return print_json({"run_id": run, "name": name})
    show(f"{run}: sent {name}")
    if not os.environ.get("ONCEWARD_ADDRESS"):
        say(f"to carry on: onceward runs resume {shlex.quote(root_key(run))}")
    return None
