"""`onceward correct`."""

from typing import Annotated

import typer

from onceward._internal.json import to_json
from onceward.client.asynchronous import AsyncClient
from onceward_services.cli.commands.learn_common import (
    ForAgent,
    ForApp,
    ForUser,
    GuardSource,
    GuardTools,
    show_proposal,
    show_trial,
    whom,
)
from onceward_services.cli.common import Json, new_app
from onceward_services.cli.render.terminal import print_json, say, show

app = new_app()


@app.command()
async def correct(
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    guard: GuardSource = None,
    tool: GuardTools = None,
    app_name: ForApp = None,
    agent: ForAgent = None,
    user: ForUser = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show which recent calls the guard would block.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Give a standing correction. It is in every later model request, and a guard enforces it."""
    async with AsyncClient() as client:
        if dry_run:
            trial = await client.learning.preview_guard(
                guard or "", tool or (), app=app_name, agent=agent, user=user
            )
            return print_json(to_json(trial)) if as_json else show_trial(trial)
        added = await client.learning.correct(
            text, guard=guard or "", tools=tool or (), app=app_name, agent=agent, user=user
        )
    if as_json:
        return print_json(to_json(added))
    correction = added.correction
    when = "now" if added.created else "already"
    show(f"{correction.id} {when} binds {whom(correction.scope)}.")
    if added.HasField("repeats"):
        say(f"It repeats {added.repeats.id}: {added.repeats.text}")
    return show_proposal(added.repeats if added.created else correction)
