"""`onceward usage`."""

from typing import Annotated

import typer

from onceward._internal.json import to_json
from onceward.api.admin.v1.operations_pb2 import UsageRow
from onceward.client.asynchronous import AsyncClient
from onceward_services.cli.commands.admin_common import Tenant, seconds_in
from onceward_services.cli.common import Json, Limit, new_app, show_table
from onceward_services.cli.render.terminal import print_json, say

app = new_app()


@app.command()
async def usage(
    by: Annotated[str, typer.Option(metavar="GROUP", help="agent, model, user or day.")] = "agent",
    since: Annotated[
        str | None, typer.Option(metavar="AGE", help="Such as 7d. Whole days count, by UTC.")
    ] = None,
    limit: Limit = 50,
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """Show model calls, tokens and cost."""
    age = None if since is None else seconds_in(since, "--since")
    async with AsyncClient(tenant=tenant) as client:
        report = await client.admin.usage_report(by, since=age, limit=limit)
    if as_json:
        return print_json(to_json(report))
    rows = [[row.name or "(unknown)", *_amounts(row)] for row in report.rows]
    show_table(
        [by.upper(), "CALLS", "TOKENS", "IN", "CACHED", "OUT", "COST"],
        [*rows, ["Total", *_amounts(report.total)]] if report.total.calls else [],
        empty="No model calls.",
    )
    if unpriced := report.total.unpriced_calls:
        say(f"The cost of {unpriced:,} of the calls is not known, or only estimated.")
    return None


def _amounts(row: UsageRow) -> list[str]:
    counts = row.calls, row.tokens, row.input_tokens, row.cached_input_tokens, row.output_tokens
    return [*(f"{count:,}" for count in counts), f"${row.cost_usd:,.4f}"]
