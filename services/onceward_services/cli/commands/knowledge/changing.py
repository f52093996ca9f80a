"""The commands that change a base."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from onceward._internal.json import to_json
from onceward.api.knowledge.v1.document_pb2 import AddDocumentsResponse
from onceward.client.asynchronous import AsyncClient
from onceward.client.knowledge import Readers
from onceward.errors import InvalidArgument
from onceward_services.cli.commands.knowledge.common import Base, SpecFile
from onceward_services.cli.common import Json
from onceward_services.cli.exit_codes import DONE, FAILED
from onceward_services.cli.render.terminal import print_json, say, show

Embedder = Annotated[
    str, typer.Option(metavar="NAME", help="Search by meaning too, as with `local`.")
]
Audience = Annotated[
    list[str] | None, typer.Option(metavar="USER", help="Only for this user. Repeatable.")
]
Everyone = Annotated[bool, typer.Option("--everyone", help="Lift any audience.")]


def _readers(audience: list[str] | None, everyone: bool) -> Readers:
    if everyone and audience:
        raise InvalidArgument("invalid_request", "Give --audience or --everyone, not both.")
    return "everyone" if everyone else audience or None


async def _upload(send: Callable[..., Awaitable[AddDocumentsResponse]], as_json: bool) -> int:
    hidden = not sys.stderr.isatty()
    with typer.progressbar(length=1000, label="Adding", file=sys.stderr, hidden=hidden) as bar:
        done = await send(on_progress=lambda share: bar.update(int(share * 1000) - bar.pos))
    for warning in done.warnings:
        say(f"warning: {warning.source}: {warning.reason}")
    for skipped in done.rejected:
        say(f"Skipped {skipped.source}: {skipped.reason}")
    counts = f"{done.added} added, {done.replaced} replaced, {done.unchanged} unchanged"
    if as_json:
        print_json(to_json(done))
    else:
        show(f"{counts}, {done.removed} removed." if done.removed else f"{counts}.")
    return FAILED if done.rejected else DONE


async def add(
    base: Base,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...")],
    embedder: Embedder = "",
    audience: Audience = None,
    everyone: Everyone = False,
    spec: SpecFile = None,
    as_json: Json = False,
) -> int:
    """Add files and folders. Adding a file again replaces all that it held."""
    async with AsyncClient(spec) as client:
        readers = _readers(audience, everyone)
        send = partial(client.knowledge.add, base, *paths, embedder=embedder, audience=readers)
        return await _upload(send, as_json)


async def sync(
    base: Base,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")],
    embedder: Embedder = "",
    audience: Audience = None,
    everyone: Everyone = False,
    spec: SpecFile = None,
    as_json: Json = False,
) -> int:
    """Add a folder, and remove the files that have gone from it."""
    async with AsyncClient(spec) as client:
        readers = _readers(audience, everyone)
        send = partial(client.knowledge.sync, base, folder, embedder=embedder, audience=readers)
        return await _upload(send, as_json)


async def set_audience(
    base: Base,
    ids: Annotated[list[str], typer.Argument(metavar="ID...")],
    audience: Audience = None,
    everyone: Everyone = False,
    as_json: Json = False,
) -> None:
    """Restrict documents or files to some users, or open them to everyone."""
    async with AsyncClient() as client:
        if (readers := _readers(audience, everyone)) is None:
            raise InvalidArgument("invalid_request", "Give --audience or --everyone.")
        changed = await client.knowledge.set_audience(base, *ids, audience=readers)
        print_json({"changed": changed}) if as_json else show(f"{changed} changed.")


async def remove(
    base: Base,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    whole: Annotated[bool, typer.Option("--all", help="Remove the base itself.")] = False,
    as_json: Json = False,
) -> int:
    """Remove documents by id, files by name, or a whole base."""
    async with AsyncClient() as client:
        if whole == bool(ids):
            raise InvalidArgument("invalid_request", "Give either documents' ids or --all.")
        if not ids:
            await client.knowledge.remove_base(base)
            print_json({"removed_base": base}) if as_json else show(f"Removed the base {base}.")
            return DONE
        removed = await client.knowledge.remove(base, *ids)
        for missing in (absent := sorted(set(ids) - set(removed))):
            say(f"The base '{base}' has no document '{missing}'.")
        print_json({"removed": removed}) if as_json else show(f"{len(removed)} removed.")
        return FAILED if absent else DONE
