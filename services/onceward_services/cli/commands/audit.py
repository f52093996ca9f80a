"""`onceward audit`."""

from typing import Annotated

import typer

from onceward._internal.json import to_json
from onceward.client.asynchronous import AsyncClient
from onceward_services.cli.commands.admin_common import Tenant
from onceward_services.cli.common import Json, Limit, local_time, new_app, show_table
from onceward_services.cli.render.terminal import one_line, print_json

app = new_app()


@app.command()
async def audit(
    user: Annotated[str, typer.Option(metavar="ID", help="Only what this user did.")] = "",
    action: Annotated[str, typer.Option(metavar="RPC", help="Such as Decide.")] = "",
    tenant: Tenant = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List decisions and changes, newest first."""
    async with AsyncClient(tenant=tenant) as client:
        records = await client.admin.audit(user=user, action=action, limit=limit)
    if as_json:
        return print_json({"records": [*map(to_json, records)]})
    rows = [
        [
            local_time(record.time),
            record.user,
            record.action,
            record.outcome,
            one_line(" ".join(map("=".join, sorted(record.subject.items()))), 120),
        ]
        for record in records
    ]
    headings = ["TIME", "USER", "ACTION", "OUTCOME", "SUBJECT"]
    return show_table(headings, rows, empty="No records.")
