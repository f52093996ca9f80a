"""`onceward tokens`."""

import time
from typing import Annotated

import typer

from onceward._internal.clock import seconds_of
from onceward._internal.json import short_name, to_json
from onceward.api.admin.v1.access_pb2 import Token
from onceward.api.common.v1.identity_pb2 import Role
from onceward.client.asynchronous import AsyncClient
from onceward_services.cli.commands.admin_common import Tenant, seconds_in
from onceward_services.cli.common import Json, Limit, local_time, new_app, show_table
from onceward_services.cli.render.terminal import print_json, say, show

app = new_app(group="Create, list and revoke API tokens.")


@app.command()
async def create(
    name: Annotated[str, typer.Argument(help="What it is for.")],
    user: Annotated[
        str, typer.Option(metavar="ID", help="Its holder. A new user by default.")
    ] = "",
    role: Annotated[str, typer.Option(help="caller, approver or operator.")] = "caller",
    act_as: Annotated[bool, typer.Option("--act-as", help="It may name any user.")] = False,
    expires: Annotated[str | None, typer.Option(metavar="SPAN", help="Such as 90d.")] = None,
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """Print a new token, once. From then on, servers on this database need tokens."""
    ttl = None if expires is None else seconds_in(expires, "--expires")
    async with AsyncClient(tenant=tenant) as client:
        made = await client.admin.create_token(name, user=user, role=role, act_as=act_as, ttl=ttl)
    if as_json:
        return print_json(to_json(made))
    say(f"Created {made.token.id}. Keep its secret, which cannot be shown again:")
    return show(made.secret)


@app.command("list")
async def list_tokens(tenant: Tenant = None, limit: Limit = 50, as_json: Json = False) -> None:
    """List stored tokens, newest first."""
    async with AsyncClient(tenant=tenant) as client:
        tokens = await client.admin.tokens(limit=limit)
    if as_json:
        return print_json({"tokens": [*map(to_json, tokens)]})
    headings = ["ID", "NAME", "USER", "ROLE", "STATE"]
    return show_table(headings, [*map(_row, tokens)], empty="No tokens.")


@app.command()
async def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID")],
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """End a token. Every server refuses it within seconds."""
    async with AsyncClient(tenant=tenant) as client:
        token = await client.admin.revoke_token(token_id)
    return print_json({"token": to_json(token)}) if as_json else show(f"Revoked {token.id}.")


def _row(token: Token) -> list[str]:
    holder, state = token.identity, "active"
    if token.HasField("revoke_time"):
        state = f"revoked {local_time(token.revoke_time)}"
    elif expiry := seconds_of(token.expire_time):
        state = f"{'until' if expiry > time.time() else 'expired'} {local_time(token.expire_time)}"
    role = short_name(Role.DESCRIPTOR, max(holder.roles)) + ", act_as" * holder.act_as
    return [token.id, token.name, holder.user, role, state]
