"""`onceward db`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from onceward._internal.settings import Settings
from onceward.client.connection import Setup
from onceward.errors import FailedPrecondition, InvalidArgument
from onceward.stores.store import Store
from onceward_services.cli.common import Json, new_app
from onceward_services.cli.render.terminal import print_json, show
from onceward_services.host.host import Host

app = new_app(
    group="Look after the database in ONCEWARD_DATABASE_URL. These never use ONCEWARD_ADDRESS."
)


def _database() -> str:
    """Without its credentials. It may not be the one that the server at ONCEWARD_ADDRESS uses."""
    settings = Settings.from_environment()
    return str(settings.database_file or settings.database_url.rpartition("@")[2].partition("?")[0])


@asynccontextmanager
async def _store(*, may_be_empty: bool = False) -> AsyncIterator[Store]:
    """As it is: opening it upgrades nothing."""
    settings = Settings.from_environment()
    # A query would create the file.
    is_missing = settings.database_file and not settings.database_file.exists()
    async with Host(Setup(settings), server=False).open_store() as store:
        if not may_be_empty and (is_missing or not await store.schema.applied()):
            raise FailedPrecondition(
                "database_empty",
                f"The database {_database()} has no Onceward tables. Check ONCEWARD_DATABASE_URL.",
            )
        yield store


@app.command()
async def upgrade(as_json: Json = False) -> None:
    """Create the tables, or bring them up to date. Safe to run twice at once."""
    async with _store(may_be_empty=True) as store:
        applied = await store.schema.upgrade()
    if as_json:
        print_json({"applied": applied})
    else:
        show(f"Applied {', '.join(applied)}." if applied else "The database is up to date.")


@app.command()
async def snapshot() -> None:
    """Print the names and digests of its migrations, for `doctor --upgrade-plan`."""
    from onceward_services.cli.doctor.upgrade_plan import Snapshot, SnapshotRow

    async with _store() as store:
        applied = await store.schema.applied()
    taken = Snapshot(
        format="onceward.upgrade-snapshot.v1",
        captured_at=datetime.now(UTC),
        migrations=[SnapshotRow(name=name, sha256=applied[name]) for name in sorted(applied)],
    )
    print_json(taken.model_dump(mode="json"))


@app.command()
async def backup(file: Annotated[Path, typer.Argument(help="It must not exist yet.")]) -> None:
    """Copy a SQLite database as of one moment, even while it is in use."""
    if not file.parent.is_dir():
        raise InvalidArgument("invalid_request", f"There is no folder {file.parent}.")
    async with _store() as store:
        await store.schema.back_up(file)
    show(f"Wrote {file}, a copy of {_database()}.")


@app.command()
async def mark_restored(as_json: Json = False) -> None:
    """After a restore that Onceward cannot notice, such as of a disk's snapshot.

    Each run that has not ended then has its writes checked before they are sent.
    """
    async with _store() as store:
        await store.schema.prepare(server=True)
        keys = await store.schema.mark_restored()
    if as_json:
        print_json({"marked": keys})
    else:
        show("\n".join([*keys, f"Runs marked in {_database()}: {len(keys)}."]))


@app.command()
async def clear_restored() -> None:
    """Stop checking new runs' writes after a restore, once you know that none can be a repeat.

    Runs that have been marked stay so.
    """
    async with _store() as store:
        await store.schema.prepare(server=True)
        was_restored = await store.actions.restored_at()
        await store.schema.clear_restored()
    if was_restored:
        show(f"New runs in {_database()} are no longer checked.")
    else:
        show(f"No restore is on record in {_database()}. Is that the database that you mean?")


class Replication(StrEnum):
    SYNCHRONOUS = "synchronous"
    ASYNCHRONOUS = "asynchronous"


@app.command()
async def replication(
    mode: Annotated[Replication | None, typer.Argument(help="Leave it out to see it.")] = None,
    as_json: Json = False,
) -> None:
    """Say how PostgreSQL replicates. Unless it is synchronous, a failover counts as a restore."""
    said = None if mode is None else mode is Replication.SYNCHRONOUS
    async with _store() as store:
        await store.schema.prepare(server=True)
        synchronous = await store.schema.replication(synchronous=said)
    if as_json:
        print_json({"synchronous": synchronous})
    elif synchronous:
        show("Replication is synchronous: runs go on unchecked after a failover.")
    else:
        show("Replication is asynchronous: a failover counts as a restore.")
