"""`onceward triggers`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from onceward._internal.json import parse_json, short_name, to_json
from onceward.api.executor.v1.run_pb2 import RunStatus
from onceward.api.executor.v1.trigger_pb2 import FIRING_STATUS_STARTED, FiringStatus, Trigger
from onceward.client.asynchronous import AsyncClient
from onceward.errors import InvalidArgument
from onceward_services.cli.common import Json, execute, local_time, new_app, show_table
from onceward_services.cli.render.outcomes import see_through
from onceward_services.cli.render.terminal import print_json, say, show

app = new_app()

Name = Annotated[str, typer.Argument(metavar="ID", help="The trigger's id in the spec.")]
Spec = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The spec, unless ONCEWARD_ADDRESS is set.")
]


def _client(spec: Path | None) -> AsyncClient:
    if not (spec or os.environ.get("ONCEWARD_ADDRESS")):
        raise InvalidArgument("invalid_request", "Give --spec, or set ONCEWARD_ADDRESS.")
    return AsyncClient(spec)


@app.callback(invoke_without_command=True)
def triggers(context: typer.Context, spec: Spec = None, as_json: Json = False) -> None:
    """List, pause, resume and fire schedules and webhooks. With no command, list them."""
    if context.invoked_subcommand is None:
        execute(list_triggers(spec, as_json), as_json=as_json)


@app.command("list")
async def list_triggers(spec: Spec = None, as_json: Json = False) -> None:
    """List triggers, with their next and last times."""
    async with _client(spec) as client:
        found = await client.triggers.list()
    if as_json:
        return print_json({"triggers": [*map(to_json, found)]})
    show_table(["ID", "WHEN", "DOES", "NEXT", "LAST"], [*map(_row, found)], empty="No triggers.")
    for note in filter(None, (trigger.note for trigger in found)):
        say(note)
    return None


@app.command()
async def pause(trigger: Name, spec: Spec = None, as_json: Json = False) -> None:
    """Have a schedule skip its slots, or a webhook refuse new deliveries."""
    async with _client(spec) as client:
        paused = await client.triggers.pause(trigger)
    return print_json(to_json(paused)) if as_json else show(f"Paused {paused.id}.")


@app.command()
async def resume(trigger: Name, spec: Spec = None, as_json: Json = False) -> None:
    """End a pause. The slots that passed meanwhile are not caught up."""
    async with _client(spec) as client:
        resumed = await client.triggers.resume(trigger)
    return print_json(to_json(resumed)) if as_json else show(f"Resumed {resumed.id}.")


@app.command()
async def fire(
    trigger: Name,
    body: Annotated[
        str | None, typer.Option(metavar="JSON", help="For a webhook, the delivery's body.")
    ] = None,
    request_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Repeating an id changes nothing.")
    ] = None,
    spec: Spec = None,
    as_json: Json = False,
) -> int | None:
    """Fire a trigger now. Without a server, also see its run through, as `onceward run` does."""
    try:
        data = None if body is None else parse_json(body)
    except ValueError as error:
        raise InvalidArgument("invalid_request", f"--body is not JSON: {error}.") from None
    async with _client(spec) as client:
        fired = await client.triggers.fire(trigger, data, request_id=request_id)
        summary = f"{short_name(FiringStatus.DESCRIPTOR, fired.status)} {fired.run_id}".strip()
        if fired.status == FIRING_STATUS_STARTED and not os.environ.get("ONCEWARD_ADDRESS"):
            say(summary)
            return await see_through(client, await client.get(fired.run_id), as_json=as_json)
    if as_json:
        print_json(to_json(fired))
    else:
        show(summary)
    return None


def _row(trigger: Trigger) -> list[str]:
    run, upcoming, last = trigger.last_run, "paused" if trigger.paused else "-", "-"
    if trigger.HasField("next_time"):
        upcoming = local_time(trigger.next_time)
    if run.run_id:
        last = f"{local_time(run.create_time)} {short_name(RunStatus.DESCRIPTOR, run.status)}"
    does = trigger.target.agent or trigger.target.workflow or f"signal {trigger.signal}"
    return [trigger.id, trigger.schedule or f"{trigger.verify} webhook", does, upcoming, last]
