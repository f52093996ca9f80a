"""Erased text is in no later turn, and nowhere in SQLite's files."""

import asyncio
import gzip
import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from onceward import AsyncClient, tool
from onceward._internal.clock import DAY
from onceward._internal.settings import Settings
from onceward_plugins.sql import open_store
from onceward_plugins.sql.backends import sqlite
from onceward_services.admin import retention
from tests.e2e.production.conftest import Lab
from tests.e2e.production.outcomes import kind_of
from tests.e2e.production.release import RELEASED
from tests.e2e.production.world import all_rows, tables_with
from tests.support.agents import Model, agent, call, kinds
from tests.support.waiting import eventually

OVERFLOW = {"error": {"kind": "context_overflow"}}


@pytest.mark.parametrize(
    ("own_calls", "third"), [(0, "Third."), (3, "Third." * 6000)], ids=["short", "long"]
)
async def test_erasing_a_run_takes_it_out_of_a_later_compaction(
    lab, database_url, own_calls, third
):
    """With calls of its own, the later run's request is kept in the summary's message."""
    plan = []

    def script(request):
        if request.setup.system_prompt.startswith("You summarise"):
            return "They said things about zanzibar."
        return plan.pop(0) if plan else "Noted."

    model, look = Model(script), tool(name="look", effect="read")(lambda: "seen " * len(third))
    spec = model.spec(agent(tools=["look"]))
    client = await lab.embed(spec, tools=[look], database_url=database_url)
    await client.run("First. " * 300, session="s")
    await client.run("I live in zanzibar.", session="s", run_id="secret")
    plan += [*[call("look")] * own_calls, OVERFLOW]
    later = await client.run(third, session="s")
    assert "history_compacted" in kinds(await client.events(later.run_id))
    await client.run("Fourth.", session="s")
    assert "zanzibar" in str(model.requests[-1].history)

    await client.admin.erase(run_id="secret")

    await client.run("Fifth.", session="s")
    said = [text for text in model.requests[-1].texts if text != "Noted."]
    assert said == ["First. " * 300, third, "Fourth.", "Fifth."]
    rows = await all_rows(database_url)
    assert tables_with(rows, "zanzibar") == set()


async def test_a_retried_run_does_not_bring_back_its_summary_of_an_erased_run(lab, database_url):
    plan = []

    def script(request):
        if request.setup.system_prompt.startswith("You summarise"):
            return "They said things about zanzibar."
        return plan.pop(0) if plan else "Noted."

    model = Model(script)
    client = await lab.embed(model.spec(), database_url=database_url)
    await client.run("First. " * 300, session="s")
    await client.run("I live in zanzibar.", session="s", run_id="secret")
    plan += [OVERFLOW, {"error": {"kind": "billing"}}]
    assert (await client.run("Third.", session="s", run_id="later")).error.kind == "billing"

    await client.admin.erase(run_id="secret")

    assert (await client.retry("later")).output == "Noted."
    assert model.requests[-1].texts == ["First. " * 300, "Noted.", "Third."]
    assert tables_with(await all_rows(database_url), "zanzibar") == set()


@pytest.mark.parametrize("target", [{"agent": "clerk"}, {"workflow": "steps"}])
async def test_a_run_is_not_erased_while_another_has_it_in_memory(lab, target):
    """The workflow is parked while its step is at work."""
    steps = {"id": "steps", "type": "sequential", "steps": [{"ref": "clerk"}]}
    go_on = asyncio.Future()
    model = Model(["Noted.", lambda _: go_on])
    client = await lab.embed(model.spec(workflows=[steps]))
    await client.run("I live in zanzibar.", agent="clerk", session="s", run_id="secret")
    later = asyncio.create_task(client.run("Second.", session="s", **target))
    await eventually(lambda: len(model.requests) == 2, "the second run")
    assert await kind_of(client.admin.erase(run_id="secret")) == "runs_unfinished"
    go_on.set_result("Noted.")
    await later
    assert (await client.admin.erase(run_id="secret")).runs == 1


@pytest.mark.parametrize("how", ["user", "session", "run", "prune"])
async def test_erased_text_is_in_none_of_sqlites_files(lab, monkeypatch, how):
    def as_most_builds_connect(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA secure_delete = OFF")
        return connection

    def files():
        return b"".join(path.read_bytes() for path in Path().glob("data.db*"))

    monkeypatch.setattr(sqlite3, "connect", as_most_builds_connect)
    spec = Model(lambda request: request.texts[-1]).spec()
    client, sizes = await lab.embed(spec, database_url="sqlite:///data.db"), random.Random(1)
    ids = sizes.sample(range(1000), 40)
    await asyncio.gather(
        *(
            client.as_user(user).run(
                word * sizes.choice([1, 20, 100, 2000]), session=f"s{n % 7}", run_id=f"{n}-{user}"
            )
            for n in ids
            for user, word in [("ann", "zanzibar "), ("bob", "timbuktu ")]
        )
    )
    assert b"zanzibar" in files()

    if how == "prune":
        await client.admin.prune(1e-6)
    for names in {
        "user": [{"user": "ann"}],
        "session": [{"user": "ann", "session": f"s{n}"} for n in range(7)],
        "run": [{"run_id": f"{n}-ann"} for n in ids],
    }.get(how, []):
        await client.admin.erase(**names)

    assert files().count(b"zanzibar") == 0
    assert (b"timbuktu" in files()) == (how != "prune")


async def test_what_a_release_deleted_without_zeroing_goes_too_and_its_backup_is_named(lab):
    path = Path("old.db")
    path.write_bytes(gzip.decompress((RELEASED / "0.1.0/sqlite.db.gz").read_bytes()))
    leave_fragment(path)
    assert b"samarkand" in path.read_bytes()
    client = await lab.embed(database_url="sqlite:///old.db")
    removed = await client.admin.erase(user="nobody")
    assert removed.backups_kept == ["old.db.before-0009_requests.backup"]
    assert b"samarkand" not in path.read_bytes()


def leave_fragment(path):
    """Text that no row holds, and that only a rewrite removes."""
    with closing(sqlite3.connect(path, timeout=30)) as database:
        database.executescript(f"""
            PRAGMA secure_delete = OFF;
            CREATE TABLE gone AS SELECT '{"samarkand " * 100_000}'; DROP TABLE gone
        """)


async def test_a_large_database_is_rewritten_unless_that_would_hold_up_another_tenant(
    lab, monkeypatch
):
    monkeypatch.setattr(sqlite, "_BRIEF_REWRITE", 0)
    path, url = Path("data.db"), "sqlite:///data.db"
    admin = (await lab.embed(None, database_url=url)).admin

    async def erase(admin):
        leave_fragment(path)
        reported = (await admin.erase(user="ann")).fragments_may_remain
        assert reported == (b"samarkand" in path.read_bytes())
        return "fragments" if reported else "clean"

    async with Lab() as running:
        spec = Model(lambda _: "Noted.").spec()
        client = await running.connect(await running.serve(spec, database_url=url))
        await client.run("Hello.")
        assert await erase(client.admin) == await erase(admin) == "clean"
        await (await running.embed(spec, database_url=url, tenant="other")).run("Hello.")
        assert await erase(client.admin) == await erase(admin) == "fragments"
    assert await erase(admin) == "clean"


async def test_the_hourly_pruning_rewrites_a_small_database(lab, monkeypatch):
    path, url, spec = Path("data.db"), "sqlite:///data.db", Model(["Noted."]).spec()
    async with AsyncClient(spec, database_url=url) as client:
        await client.run("Hello.")
    leave_fragment(path)
    monkeypatch.setattr(retention, "time", SimpleNamespace(time=lambda: time.time() + 2 * DAY))
    assert b"samarkand" in path.read_bytes()
    async with open_store(url) as store:
        await retention.apply_retention(Settings(retention_days=1), store)
    assert b"samarkand" not in path.read_bytes()


async def test_runs_go_on_while_an_erasure_waits_for_a_long_read(lab):
    client = await lab.embed(Model(lambda _: "Noted.").spec(), database_url="sqlite:///data.db")
    await client.run("I live in zanzibar.", run_id="secret")
    with closing(sqlite3.connect("data.db")) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM runs")
        erasing = asyncio.create_task(client.admin.erase(run_id="secret"))

        async def is_deleted():
            return not await client.runs()

        await eventually(is_deleted, "the deletion")
        await client.run("Hello.")
        assert not erasing.done()
    assert (await erasing).runs == 1
