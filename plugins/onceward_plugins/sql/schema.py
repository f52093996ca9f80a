"""Checks and upgrades the schema. Alembic is imported only when there is something to migrate."""

from pathlib import Path

import sqlalchemy as sa

from onceward.errors import FailedPrecondition
from onceward_plugins.sql.database import Database

MIGRATIONS = Path(__file__).parent / "migrations"


def revisions() -> list[str]:
    """A migration's revision is the name of its file, and they apply in that order."""
    return sorted(path.stem for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


class SqlSchema:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def prepare(self, *, server: bool) -> None:
        if not (pending := await self._database.read(self._pending)):
            return
        empty = pending == revisions()
        if not (self._database.is_local or (empty and not server)):
            state = "has no Onceward tables" if empty else "is from an older Onceward"
            raise FailedPrecondition(
                "schema_outdated",
                f"The database {self._database.name} {state}. Run `onceward db upgrade`.",
            )
        await self.upgrade()

    async def upgrade(self) -> list[str]:
        pending = await self._database.read(self._pending)
        if pending and pending != revisions():
            await self._database.back_up(f"before-{pending[0]}")
        return await self._database.write(self._migrate) if pending else []

    def _migrate(self, connection: sa.Connection) -> list[str]:
        self._database.lock_schema(connection)
        pending = self._pending(connection)

        from alembic import command, config

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, "head")
        return pending

    def _pending(self, connection: sa.Connection) -> list[str]:
        known = revisions()
        if not sa.inspect(connection).has_table("onceward_version"):
            return known
        current = connection.scalar(sa.text("SELECT version_num FROM onceward_version"))
        if current not in known:
            raise FailedPrecondition(
                "schema_too_new",
                f"The database {self._database.name} is at migration {current}, which this "
                "Onceward does not know. Use the newer Onceward that wrote it.",
            )
        return known[known.index(current) + 1 :]
