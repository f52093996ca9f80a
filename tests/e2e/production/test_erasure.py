"""Erasure and retention."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from onceward._internal.clock import DAY
from onceward_plugins.sql import open_database
from onceward_plugins.sql.admin.ownership import TABLES
from onceward_plugins.sql.tables.learning import ledger
from onceward_services.admin import retention
from tests.e2e.production.outcomes import kind_of
from tests.e2e.production.world import all_rows, furnish_tenant, furnish_user, tables_with
from tests.support.agents import Model
from tests.support.waiting import eventually

# What stays when a user, a session or a run goes, and what has a way of its own.
SHARED_TABLES = {
    *("definitions", "publications", "policies", "executors", "leases", "daily_spend", "origin"),
    *("knowledge_bases", "knowledge_documents", "knowledge_passages", "knowledge_keys"),
    *("knowledge_files", "knowledge_file_documents", "triggers", "firings"),
    "knowledge_former_audiences",
    *("graph_bundles", "graph_providers", "rates", "rate_marks", "learning_books"),
}
HANDLED_APART = {"runs", "journal", "sessions", "tokens", "audit", "lessons"}


def test_every_table_is_either_erased_or_known_to_be_shared():
    rest = {table.name for table in TABLES if not table.info}
    assert rest == SHARED_TABLES | HANDLED_APART


@pytest.fixture
async def shop(lab, database_url):
    """Annika's data, between a neighbour's and that of her namesake in another tenant."""
    other = await lab.embed(database_url=database_url, tenant="other")
    await furnish_tenant(other, "rules")
    await furnish_user(other.as_user("annika"), "far", "distant")
    client = await lab.embed(database_url=database_url)
    await furnish_tenant(client, "rules")
    await furnish_user(client.as_user("bob"), "bob", "neighbourly")
    client.ids = await furnish_user(client.as_user("annika"), "hers", "zanzibar")
    return client


def lost(before, after, *words):
    gone = {table: before[table] - after[table] for table in before}
    return set().union(*(tables_with(gone, word) for word in words))


def of_this_tenant(rows):
    return {t: {r for r in held if "'other" not in r} for t, held in rows.items()}


async def test_erasing_a_user_leaves_nothing_of_theirs_and_all_of_everyone_elses(
    shop, database_url
):
    shared = await shop.as_user("annika").learning.correct("Be brief.")
    before = await all_rows(database_url)
    assert await kind_of(shop.admin.erase(user="annika")) == "runs_unfinished"
    assert not lost(before, await all_rows(database_url), "")
    await shop.cancel("hers-waiting")

    removed = await shop.admin.erase(user="annika")

    after = await all_rows(database_url)
    assert (removed.runs, removed.sessions) == (4, 2)
    assert len(tables_with(of_this_tenant(before), "annika")) >= 11
    assert tables_with(of_this_tenant(after), "annika") == set()
    assert tables_with(after, "zanzibar") == set()
    assert tables_with(after, "hers-") == {"audit"}
    assert not lost(before, after, "'other", "bob", "neighbourly")
    assert shared.correction.id in [each.id for each in await shop.learning.corrections()]
    assert (await shop.admin.erase(user="annika")).rows == 0


async def test_an_erased_users_corrections_leave_the_executors_memory(lab):
    model = Model(["Done."])
    client = await lab.embed(model.spec())
    annika = client.as_user("annika")
    await annika.learning.correct("Always say zanzibar.", user="annika")
    await annika.run("Hello.")
    await client.admin.erase(user="annika")
    await annika.run("Hello.")
    assert ["zanzibar" in str(request) for request in model.requests] == [True, False]


async def test_erasing_a_session_or_a_run_takes_only_its_rows(shop, database_url):
    annika = shop.as_user("annika")
    await annika.run("Second thoughts.", agent="clerk", run_id="later", session="hers-session")
    before = await all_rows(database_url)

    assert (await shop.admin.erase(run_id="later")).runs == 1
    assert (await shop.admin.erase(run_id="hers-errand")).runs == 2
    after = await all_rows(database_url)
    assert tables_with(after, "Second thoughts") == set()
    assert tables_with(after, "hers-errand") == {"audit"}
    assert not lost(before, after, "hers-chat", "hers-waiting", "bob", "'other")

    await shop.admin.erase(user="annika", session="hers-session")
    after = await all_rows(database_url)
    assert tables_with(after, "hers-chat") | tables_with(after, "hers-session") == {"audit"}
    assert len([row for row in after["state"] if "annika" in row and "'other" not in row]) == 1
    assert not lost(before, after, "hers-waiting", "bob", "'other")
    again = await annika.run("Hello.", agent="clerk", session="hers-session")
    assert again.output == "Noted.", "It remembers no earlier turn."


@pytest.mark.parametrize(
    "names", [{}, {"session": "s"}, {"user": "u", "run_id": "r"}, {"run_id": "r~1"}, {"user": "\0"}]
)
async def test_an_erasure_that_is_unclear_is_refused(lab, names):
    assert await kind_of((await lab.embed(None)).admin.erase(**names)) == "invalid_request"


def test_an_empty_session_does_not_stand_for_the_whole_user(shell):
    refused = shell("erase", "--user", "ann", "--session", "")
    assert (refused.code, refused.err) == (2, "error: --session is empty.\n")


def test_erasing_what_is_not_there_says_so(shell):
    assert "mistyped" in shell("erase", "--run", "nothing").out


async def test_pruning_spares_what_is_young_or_unfinished(shop, database_url):
    await shop.as_user("bob").run("Pay.", agent="careful", run_id="open", session="bob-session")
    before = await all_rows(database_url)
    assert (await shop.admin.prune(3600)).rows == 0

    assert (await shop.admin.prune(1e-6)).runs == 6

    after = await all_rows(database_url)
    assert {run.run_id for run in await shop.runs()} == {"open", "hers-waiting", "bob-waiting"}
    assert tables_with(after, "hers-errand") | tables_with(after, "hers-session") == set()
    assert tables_with(after, "bob-chat") == {"turns"}, "A session in use keeps its memory."
    assert not lost(before, after, "'other", "hers-waiting")


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_pruning_finds_a_runs_entries_without_parsing_the_ledger(shop, database_url):
    database = open_database(database_url)
    of_runs = ledger.select().filter_by(tenant="default").where(ledger.c.root_run_id.is_not(None))
    await database.change(ledger.update().values(body=b"\xff"))
    assert await database.rows(of_runs)
    await shop.admin.prune(1e-6)
    assert not await database.rows(of_runs)
    await database.close()


async def test_a_server_applies_retention_to_every_tenant(lab, database_url, monkeypatch):
    for tenant in ("a", "b"):
        client = await lab.embed(database_url=database_url, tenant=tenant)
        if tenant == "a":  # More than one batch.
            await asyncio.gather(*[client.run("Hello.", agent="clerk") for _ in range(210)])
        await client.run("Hello.", agent="clerk", session="s")
        await client.cancel((await client.run("Pay.", agent="careful")).run_id)
    two_days_on = SimpleNamespace(time=lambda: time.time() + 2 * DAY)
    monkeypatch.setattr(retention, "time", two_days_on)
    await lab.serve(database_url=database_url, retention_days=1, audit_retention_days=1)

    async def emptied():
        rows = await all_rows(database_url)
        return not any(
            rows[t] for t in ("runs", "journal", "waiting", "sessions", "turns", "audit")
        )

    await eventually(emptied, "retention")


async def test_retention_frees_no_id_that_a_client_may_still_retry(lab, database_url):
    client = await lab.embed(database_url=database_url)
    first = await client.run("Hello.", agent="clerk", run_id="retried")
    await client.admin.create_token()
    await lab.serve(database_url=database_url, retention_days=1e-9, audit_retention_days=1e-9)

    async def applied():
        return not (await all_rows(database_url))["audit"]

    await eventually(applied, "retention")
    again = await client.run("Hello.", agent="clerk", run_id="retried")
    assert again.create_time == first.create_time
