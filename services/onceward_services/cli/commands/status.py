"""`onceward status`."""

from onceward._internal.json import to_json
from onceward.client.asynchronous import AsyncClient
from onceward_services.cli.commands.admin_common import Tenant
from onceward_services.cli.common import Json, new_app, show_table
from onceward_services.cli.doctor.findings import RESTORED, RESTORED_FIX
from onceward_services.cli.exit_codes import DONE, FAILED
from onceward_services.cli.render.terminal import print_json, show

app = new_app()


@app.command()
async def status(tenant: Tenant = None, as_json: Json = False) -> int:
    """Show health, executors and the tenant's usage. Exits with 1 if a check fails."""
    async with AsyncClient(tenant=tenant) as client:
        me, health = await client.admin.who_am_i(), await client.admin.health()
        cluster, usage = await client.admin.executors(), await client.admin.usage()
    if as_json:
        parts = {"identity": me, "health": health, "usage": usage}
        print_json({name: to_json(part) for name, part in parts.items()} | to_json(cluster))
        return DONE if health.ok else FAILED
    show(f"User {me.user} of tenant {me.tenant}.\n")
    show_table(["CHECK", "RESULT"], [[c.name, c.problem or "ok"] for c in health.checks], empty="")
    show(f"\n{RESTORED} {RESTORED_FIX}\n" if health.restored else "")
    rows = [[e.id, str(e.runs), "held" if e.alive else "lost"] for e in cluster.executors]
    show_table(["EXECUTOR", "RUNS", "LEASE"], rows, empty="No executors.")
    limits = usage.limits
    show(f"\nActive runs: {usage.active_runs:,}, of which queued: {cluster.queued_runs:,}.")
    if limits.max_tokens_per_day:
        show(f"Tokens today: {usage.tokens_today:,} of {limits.max_tokens_per_day:,}.")
    if limits.max_cost_usd_per_day:
        show(f"Cost today: ${usage.cost_usd_today:,.2f} of ${limits.max_cost_usd_per_day:,.2f}.")
    return DONE if health.ok else FAILED
