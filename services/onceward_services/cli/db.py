"""`onceward db`."""

from onceward.client.connection import Setup
from onceward.settings import Settings
from onceward_services.cli.common import Json, execute, new_app, print_json, show
from onceward_services.host.host import Host

app = new_app(group="Look after the database in ONCEWARD_DATABASE_URL.")


@app.command()
def upgrade(as_json: Json = False) -> None:
    """Create the tables, or bring them up to date. Safe to run twice at once."""

    async def command() -> None:
        async with Host(Setup(Settings.from_environment()), server=False).open_store() as store:
            applied = await store.schema.upgrade()
        if as_json:
            print_json({"applied": applied})
        else:
            show(f"Applied {', '.join(applied)}." if applied else "The database is up to date.")

    execute(command(), as_json=as_json)
