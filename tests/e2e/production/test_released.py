"""Databases that released versions wrote, and backups, are opened whole."""

import gzip
import json
from pathlib import Path

import pytest

from onceward import to_json
from tests.e2e.production.backups import load, pg
from tests.e2e.production.release import RELEASED
from tests.e2e.production.world import SHOP
from tests.support.agents import status
from tests.support.waiting import eventually


@pytest.mark.parametrize("release", sorted(path.name for path in RELEASED.iterdir()))
async def test_a_released_database_goes_on_where_it_stopped(lab, database_url, release):
    folder, kind = RELEASED / release, "sqlite" if "sqlite" in database_url else "postgres"
    if kind == "sqlite":
        Path("onceward.db").write_bytes(gzip.decompress((folder / "sqlite.db.gz").read_bytes()))
    else:
        load(database_url, (folder / "postgres.sql").read_text())
    ids = json.loads((folder / "ids.json").read_text())[kind]

    server = await lab.serve(database_url=database_url, lease_ttl=0.5)
    ann = await lab.connect(server, ids["secret"])
    operator = await lab.embed(database_url=database_url)

    assert (await ann.get("ann-chat")).output == "Noted."
    assert [run.run_id for run in await ann.runs(parent="ann-errand")] != []
    assert (await ann.run("Again.", agent="clerk", session="ann-session")).output == "Noted again."
    assert (await ann.knowledge.search("handbook", "returns")).hits[0].document_id == "returns"
    assert (await ann.graphs.status("ann-graph"))[0]["facts"] == {"note": "zanzibar"}
    assert [each.text for each in await ann.learning.corrections()] == ["Always say zanzibar"]
    assert [each.id for each in await operator.learning.lessons()] == [ids["lesson"]]
    assert "own" in [each.target.agent for each in await ann.targets()]
    assert "CreateToken" in [record.action for record in await operator.admin.audit()]

    await operator.approve(ids["item"])
    assert (await ann.wait("ann-waiting")).output == "Paid."
    (unknown,) = await eventually(lambda: operator.waiting(run_id="crashed"), "the recovery")
    assert to_json(unknown)["kind"] == "reconciliation"
    await operator.resolve(unknown.id, "succeeded", "Done.")
    assert (await operator.wait("crashed")).output == "Paid."
    assert Path("payments.txt").read_text() == "ann-waiting\n"


@pytest.mark.parametrize("cancelled_first", [True, False])
async def test_a_restore_repeats_a_later_write_unless_its_run_is_cancelled(
    lab, shell, postgres, database_url, cancelled_first
):
    """The procedure of docs/operations.md, and what leaving out its last step costs."""
    client = await lab.embed(SHOP, database_url=database_url)
    await client.run("Hello.", agent="clerk", run_id="ended")
    (item,) = (await client.run("Pay.", agent="careful", run_id="open")).waiting
    if database_url.startswith("sqlite"):
        assert shell("db", "backup", "copy.db", ONCEWARD_DATABASE_URL=database_url).code == 0
        restored = "sqlite:///copy.db"
    else:
        pg("pg_dump", "--format=custom", "--file=copy.dump", database_url)
        restored = postgres.new_database()
        pg("pg_restore", "--no-owner", "--single-transaction", f"--dbname={restored}", "copy.dump")
    await client.approve(item.id)
    await client.resume("open")

    if cancelled_first:
        told = shell("db", "cancel-unfinished", "--json", ONCEWARD_DATABASE_URL=restored).json
        assert told == {"cancelled": ["default/open"]}
    client = await lab.embed(SHOP, database_url=restored)
    await client.approve(item.id)

    assert (await client.get("ended")).output == "Noted."
    assert status(await client.resume("open")) == ("cancelled" if cancelled_first else "completed")
    assert Path("payments.txt").read_text().count("open") == (1 if cancelled_first else 2)
