"""`onceward erase` and `onceward prune`."""

from typing import Annotated

import typer

from onceward._internal.json import to_json
from onceward.api.admin.v1.operations_pb2 import Removed
from onceward.client.asynchronous import AsyncClient
from onceward.errors import InvalidArgument
from onceward_services.cli.commands.admin_common import Tenant, seconds_in
from onceward_services.cli.common import Json, new_app
from onceward_services.cli.render.terminal import print_json, show

erase_app = new_app()
prune_app = new_app()


@erase_app.command()
async def erase(
    user: Annotated[str, typer.Option(metavar="ID", help="All of this user's data.")] = "",
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="With --user: only this session.")
    ] = None,
    run: Annotated[str, typer.Option(metavar="ID", help="One run and its descendants.")] = "",
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """Delete a run, a session or a user, for good. Their runs must have ended."""
    if session == "":  # As from an unset variable. It must not widen to the whole user.
        raise InvalidArgument("invalid_request", "--session is empty.")
    async with AsyncClient(tenant=tenant) as client:
        removed = await client.admin.erase(user=user, session=session or "", run_id=run)
    _tell(removed, as_json)
    if not (removed.rows or as_json):
        show("Nothing is stored under that id. It was erased already, or it is mistyped.")


@prune_app.command()
async def prune(
    older_than: Annotated[str, typer.Option(metavar="SPAN", help="Such as 30d.")],
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """Delete runs that ended, and sessions that were last used, longer ago than this."""
    age = seconds_in(older_than, "--older-than")
    async with AsyncClient(tenant=tenant) as client:
        _tell(await client.admin.prune(age), as_json)


def _tell(removed: Removed, as_json: bool) -> None:
    if as_json:
        print_json({"removed": to_json(removed)})
    else:
        show(f"Deleted runs: {removed.runs}, sessions: {removed.sessions}, rows: {removed.rows}.")
        if removed.fragments_may_remain:
            show(
                "The database is too large to rewrite while other tenants use it, so its file may "
                "still hold fragments. To clear them, stop the servers and repeat this without one."
            )
        for name in removed.backups_kept:
            show(f"The backup {name}, beside the database, may still hold this data. Delete it.")
