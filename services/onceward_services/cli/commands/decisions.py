"""`onceward waiting`, `approve`, `deny`, `answer` and `resolve`."""

import os
import shlex
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

import typer

from onceward._internal.json import parse_json, short_name, to_json
from onceward.api.executor.v1.waiting_pb2 import Verdict, WaitingItem, WaitingKind
from onceward.client.asynchronous import AsyncClient
from onceward.journal.status import is_asked_by_call
from onceward.stores.keys import root_key
from onceward_services.cli.common import Json, Limit, User, new_app
from onceward_services.cli.render.outcomes import complete, describe_approvals, describe_item
from onceward_services.cli.render.terminal import print_json, say, show

ItemId = Annotated[str, typer.Argument(metavar="ID", help="From `onceward waiting`.")]
Reason = Annotated[str, typer.Option(help="Kept in the journal.")]

waiting_app, approve_app, deny_app, answer_app, resolve_app = (new_app() for _ in range(5))


@waiting_app.command()
async def waiting(
    run: Annotated[str, typer.Option(metavar="ID", help="Only this run and its descendants.")] = "",
    kind: Annotated[
        str | None,
        typer.Option(
            help="approval, reconciliation, input, outage, incompatible, timer or signal."
        ),
    ] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List what runs are waiting for, oldest first."""
    async with AsyncClient() as client:
        items = await client.waiting(run_id=run, kind=kind, limit=limit)
        if as_json:
            return print_json(
                {"waiting": [to_json(await complete(client, item)) for item in items]}
            )
    for item in items:
        show(
            f"{item.id}  {short_name(WaitingKind.DESCRIPTOR, item.kind)} for "
            f"{item.user}\n{describe_item(item)}"
        )
    return None if items else say("Nothing is waiting.")


@approve_app.command()
async def approve(
    item: ItemId,
    reason: Reason = "",
    arguments: Annotated[
        str, typer.Option(metavar="JSON", help="New values for arguments that are editable.")
    ] = "{}",
    user: User = None,
    as_json: Json = False,
) -> None:
    """Approve one call, with exactly the arguments that were shown, or with your changes."""
    try:
        if not isinstance(edit := parse_json(arguments), dict):
            raise ValueError("it is not an object")
    except ValueError as error:
        raise typer.BadParameter(f"--arguments must be a JSON object: {error}.") from None
    await _decide(lambda client: client.approve(item, reason, arguments=edit), user, as_json)


@deny_app.command()
async def deny(item: ItemId, reason: Reason = "", user: User = None, as_json: Json = False) -> None:
    """Refuse a call. The model is told, with the reason."""
    await _decide(lambda client: client.deny(item, reason), user, as_json)


@answer_app.command()
async def answer(item: ItemId, text: str, user: User = None, as_json: Json = False) -> None:
    """Answer an agent's question."""

    async def send(client: AsyncClient) -> WaitingItem:
        # Embedded, a command may act as any user.
        if not (user or os.environ.get("ONCEWARD_ADDRESS")):
            client = client.as_user((await client.waiting_item(item)).user)
        return await client.answer(item, text)

    await _decide(send, user, as_json)


@resolve_app.command()
async def resolve(
    item: ItemId,
    succeeded: Annotated[
        str | None, typer.Option(metavar="RESULT", help="It took effect, with this result.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="It did not take effect.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Send it again, under the same key.")
    ] = False,
    reason: Reason = "",
    user: User = None,
    as_json: Json = False,
) -> None:
    """Say what became of a call whose effect is unknown."""
    if (succeeded is not None) + failed + retry != 1:
        raise typer.BadParameter("give one of --succeeded RESULT, --failed and --retry.")
    if succeeded is not None:
        await _decide(lambda client: client.resolve(item, "succeeded", succeeded), user, as_json)
    else:
        outcome: Literal["failed", "retry"] = "failed" if failed else "retry"
        await _decide(lambda client: client.resolve(item, outcome, reason), user, as_json)


async def _decide(
    send: Callable[[AsyncClient], Awaitable[WaitingItem]], user: str | None, as_json: bool
) -> None:
    async with AsyncClient(user=user) as client:
        item = await send(client)
    if as_json:
        return print_json(to_json(item))
    if not item.HasField("decision"):
        return show(f"{item.id}: {describe_approvals(item)}")
    show(f"{item.id}: {short_name(Verdict.DESCRIPTOR, item.decision.verdict)}")
    if item.decision.changes and item.approvals_needed > 1:
        say("A new item will ask the others to approve the new arguments.")
    if not (os.environ.get("ONCEWARD_ADDRESS") or is_asked_by_call(item)):
        say(f"to carry on: onceward runs resume {shlex.quote(root_key(item.run_id))}")
    return None
