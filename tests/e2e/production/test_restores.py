"""After a restore, no run repeats a write that its journal has forgotten."""

import asyncio
from pathlib import Path

import pytest

from onceward import DidNotHappen, Happened, ToolContext, to_json, tool
from onceward._internal.clock import DAY, Clock
from onceward._internal.ids import uuid7
from onceward_plugins.sql import open_store
from onceward_services.executor.engine.calls import gate
from tests.conftest import started
from tests.e2e.production.backups import pg
from tests.support.agents import Model, agent, call, remote, status
from tests.support.servers import Postgres, Standby
from tests.support.waiting import eventually


class Bank:
    """`pay` has no reconciler, and `wire` has one that goes by the idempotency key."""

    def __init__(self):
        self.paid, self.keys = [], set()

        @tool(once_per="args.invoice")
        def pay(invoice: str) -> str:
            self.paid.append(invoice)
            return "paid"

        @tool(timeout=1)
        def wire(invoice: str, context: ToolContext) -> str:
            self.paid.append(invoice)
            self.keys.add(context.idempotency_key)
            return "wired"

        @wire.reconciler
        def look_up(context: ToolContext):
            return Happened("found") if context.idempotency_key in self.keys else DidNotHappen()

        self.tools = [pay, wire, tool(name="start", effect="read")(lambda: "started")]


# The run waits for this approval while it is backed up.
START = {"name": "start", "approval": True}


@pytest.fixture
def bank(monkeypatch):
    monkeypatch.setattr(gate, "SEND_WINDOW", 1)
    return Bank()


@pytest.fixture
def back_up(database_url, request):
    """Returns the URL of a restored copy."""

    async def back_up():
        if database_url.startswith("sqlite"):
            async with open_store(database_url) as store:
                await store.schema.back_up(Path("copy.db"))
            return "sqlite:///copy.db"
        restored = request.getfixturevalue("postgres").new_database()
        pg("pg_dump", "--format=custom", "--file=copy.dump", database_url)
        pg("pg_restore", "--no-owner", "--single-transaction", f"--dbname={restored}", "copy.dump")
        return restored

    return back_up


@pytest.fixture
def restore(lab, bank, database_url, back_up):
    """Backs a run up at its start, may let it finish, and goes on with it in the copy."""

    async def restore(spec, *, finished_first=True):
        client = await lab.embed(spec, tools=bank.tools, database_url=database_url)
        (item,) = (await client.run("Go.", agent="clerk", run_id="r")).waiting
        restored = await back_up()
        if finished_first:
            await client.approve(item.id)
            assert status(await client.resume("r")) == "completed"
        client = await lab.embed(spec, tools=bank.tools, database_url=restored)
        await client.approve(item.id)
        return client, await client.resume("r")

    return restore


async def test_a_person_settles_each_write(restore, bank):
    model = Model([call("start"), call("pay", invoice="A"), call("pay", invoice="B"), "Done."])
    client, run = await restore(model.spec(agent(tools=[START, "pay"])))
    bank.paid.remove("B")  # As if the old history had ended before it.

    for verdict in "succeeded", "retry":
        (item,) = run.waiting
        assert to_json(item)["kind"] == "reconciliation"
        assert "restored" in item.message
        assert bank.paid == ["A"]
        await client.resolve(item.id, verdict)
        run = await client.resume("r")
    assert (status(run), bank.paid) == ("completed", ["A", "B"])

    # The keys are claimed again.
    model.scripts["clerk"] = [call("pay", invoice="A"), "Done."]
    assert (status(await client.run("Go.")), bank.paid) == ("completed", ["A", "B"])


@pytest.fixture
def forget(lab, bank, database_url, back_up):
    """Does something after a backup, and returns a client of the restored copy."""

    async def forget(spec, act, before=lambda client: client.runs()):
        client = await lab.embed(spec, tools=bank.tools, database_url=database_url)
        await before(client)
        restored = await back_up()
        await act(client)
        return await lab.embed(spec, tools=bank.tools, database_url=restored), restored

    return forget


def is_checked(run):
    return [to_json(item)["kind"] for item in run.waiting] == ["reconciliation"]


async def test_a_new_run_checks_only_its_once_per_calls_until_the_operator_ends_that(forget, bank):
    model = Model(
        [call("wire", invoice="W"), call("pay", invoice="A"), call("wire", invoice="X"), "Done."]
    )
    client, url = await forget(model.spec(agent(tools=["pay", "wire"])), lambda c: c.run("Go."))
    run = await client.run("Again.")
    assert (is_checked(run), bank.paid) == (True, ["W", "A", "X", "W"])
    await client.resolve(run.waiting[0].id, "succeeded")
    assert (status(await client.resume(run.run_id)), bank.paid[4:]) == ("completed", ["X"])

    async with open_store(url) as store:
        await store.schema.clear_restored()
    model.scripts["clerk"] = [call("pay", invoice="B"), "Done."]
    assert (status(await client.run("Go.")), bank.paid[5:]) == ("completed", ["B"])


@pytest.mark.parametrize(("within", "is_in_doubt"), [(None, True), ("400d", True), ("30d", False)])
async def test_a_lost_key_is_in_doubt_for_as_long_as_it_would_have_held(
    forget, bank, within, is_in_doubt
):
    rule = {"key": "args.invoice", "within": within}
    spec = Model([call("wire", invoice="A"), "Done."]).spec(
        agent(tools=[{"name": "wire", "once_per": rule}])
    )
    client, url = await forget(spec, lambda client: client.run("Go."))
    await client.runs()
    later = Clock()
    later.advance(365 * DAY)
    async with remote(spec, tools=bank.tools, database_url=url, clock=later) as client:
        run = await client.run("Go.")
    assert (is_checked(run), bank.paid) == (is_in_doubt, ["A"] if is_in_doubt else ["A", "A"])


@pytest.mark.parametrize("make_id", [lambda: "invoice-A", uuid7], ids=["name", "uuid7"])
async def test_a_run_whose_chosen_id_the_restore_forgot_is_checked(forget, bank, make_id):
    run_id = make_id()
    spec = Model([call("wire", invoice="A"), "Done."]).spec(agent(tools=["wire"]))
    client, _ = await forget(spec, lambda client: client.run("Go.", run_id=run_id))
    assert (is_checked(await client.run("Go.", run_id=run_id)), bank.paid) == (True, ["A"])
    assert status(await client.run("Another.")) == "completed"


async def test_a_direct_call_whose_chosen_id_the_restore_forgot_is_checked(forget, bank):
    def invoke(client):
        return client.tools.invoke("wire", {"invoice": "A"}, invocation_id="invoice-A")

    bank.tools[1].reconciler(lambda invoice: Happened("found"))
    client, _ = await forget(Model([]).spec(agent(tools=["wire"])), invoke)
    assert ((await invoke(client)).call.result.text, bank.paid) == ("found", ["A"])


async def test_a_start_that_is_retried_across_a_restore_is_checked(forget, lab, bank):
    spec, run_id = Model([call("wire", invoice="A"), "Done."]).spec(agent(tools=["wire"])), uuid7()
    _, url = await forget(spec, lambda client: client.run("Go.", run_id=run_id))
    client = await lab.connect(await lab.serve(spec, tools=bank.tools, database_url=url))
    assert (is_checked(await client.run("Go.", run_id=run_id)), bank.paid) == (True, ["A"])
    assert status(await client.run("Another.")) == "completed"


async def test_a_webhook_that_is_delivered_again_is_checked(forget, bank, monkeypatch):
    async def deliver(client):
        fired = await client.triggers.fire("invoices", {"invoice": "A"})
        return await client.resume(fired.run_id)

    monkeypatch.setenv("HOOK", "a secret of some length")
    webhook = {"verify": "bearer", "secret_env": "HOOK"}
    trigger = {"id": "invoices", "webhook": webhook, "key": "body.invoice", "agent": "clerk"}
    model = Model([call("wire", invoice="A"), "Done."])
    client, _ = await forget(model.spec(agent(tools=["wire"]), triggers=[trigger]), deliver)
    assert (is_checked(await deliver(client)), bank.paid) == (True, ["A"])


async def test_an_undo_that_the_restore_forgot_is_checked(forget, bank):
    async def undo(client):
        return await client.resume((await client.undo("r")).run_id)

    @bank.tools[0].undo
    def take_back(invoice: str) -> str:
        bank.paid.append(f"-{invoice}")
        return "taken back"

    spec = Model([call("pay", invoice="A"), "Done."]).spec(agent(tools=["pay"]))
    client, _ = await forget(spec, undo, before=lambda c: c.run("Go.", run_id="r"))
    assert (is_checked(await undo(client)), bank.paid) == (True, ["A", "-A"])


async def test_an_idempotent_call_is_checked_if_its_once_per_key_may_be_forgotten(restore, bank):
    """In other words it has another idempotency key, so its backend would not know it."""

    @tool(effect="idempotent", once_per="args.invoice")
    def bill(invoice: str, memo: str) -> str:
        bank.paid.append(invoice)
        return "billed"

    def reworded(_):
        return call("bill", invoice="A", memo=f"Take {len(bank.paid)}")

    bank.tools.append(bill)
    model = Model([call("start"), reworded, "Done."])
    client, run = await restore(model.spec(agent(tools=[START, "bill"])))
    (item,) = run.waiting
    assert (to_json(item)["kind"], bank.paid) == ("reconciliation", ["A"])

    await client.resolve(item.id, "retry")
    assert (status(await client.resume("r")), bank.paid) == ("completed", ["A", "A"])


async def test_a_write_that_is_denied_is_not_said_to_be_unmade(restore):
    model = Model([call("start"), call("pay", invoice="A"), "Done."])
    spec = model.spec(agent(tools=[START, {"name": "pay", "approval": True}]))
    client, run = await restore(spec, finished_first=False)
    await client.deny(run.waiting[0].id)
    await client.resume("r")
    assert "may have been made before" in model.requests[-1].results[-1].text


async def test_a_reconciler_settles_the_write_of_a_child_that_is_started_again(restore, bank):
    model = Model(
        [call("start"), call("payer", input="Pay."), "Done."],
        payer=[call("wire", invoice="A"), "Paid."],
    )
    spec = model.spec(agent(tools=[START, {"agent": "payer"}]), agent("payer", tools=["wire"]))
    _, run = await restore(spec)
    assert (status(run), bank.paid) == ("completed", ["A"])
    assert model.asked("payer")[-1].results[0].text == "found"


async def test_finding_nothing_under_a_new_key_is_no_proof(restore, bank):
    def reworded(_):
        return call("wire", invoice="a" if bank.paid else "A")

    _, run = await restore(
        Model([call("start"), reworded, "Done."]).spec(agent(tools=[START, "wire"]))
    )
    assert "another key" in run.waiting[0].message
    assert bank.paid == ["A"]


async def test_a_reconciler_that_looks_for_the_action_clears_it_alone(restore, bank):
    bank.tools[1].reconciler(lambda invoice: Happened() if invoice in bank.paid else DidNotHappen())
    model = Model([call("start"), call("wire", invoice="A"), "Done."])
    _, run = await restore(model.spec(agent(tools=[START, "wire"])), finished_first=False)
    assert (status(run), bank.paid) == ("completed", ["A"])


async def test_a_failover_under_a_running_executor_repeats_no_write(lab):
    """The call is under way at the failover, and ends while the executor knows nothing of it."""
    may_ask, may_return, paid = asyncio.Event(), asyncio.Event(), []

    async def ask(_):
        await may_ask.wait()
        return call("pay")

    @tool
    async def pay() -> str:
        paid.append("once")
        await may_return.wait()
        return "paid"

    model = Model([ask, "Done."])
    with started(lambda: Postgres(containers=False)) as primary:
        spec, url = model.spec(agent(tools=["pay"])), primary.new_database()
        client = await lab.connect(await lab.serve(spec, tools=[pay], database_url=url))
        await client.start("Go.", run_id="r")
        await eventually(lambda: model.requests, "the first request")
        with Standby(primary) as standby:
            standby.kill()  # It misses the payment.
            may_ask.set()
            await eventually(lambda: paid, "the payment")
            standby.take_over()
            may_return.set()

            (item,) = await eventually(lambda: client.waiting(run_id="r"), "the check")
            await client.resolve(item.id, "succeeded")
            assert ((await client.wait("r")).output, paid) == ("Done.", ["once"])
            await lab.aclose()


def test_the_operator_reports_a_restore_and_synchronous_replication(shell, postgres):
    database = {"ONCEWARD_DATABASE_URL": postgres.new_database()}
    shell("db", "upgrade", **database)
    assert shell("db", "mark-restored", "--json", **database).json == {"marked": []}
    assert "db clear-restored" in shell("doctor", **database).out
    tokens = """[{"token": "any-callers-token"},
        {"token": "an-operator-token", "role": "operator"}]"""
    address = shell.serve(ONCEWARD_TOKENS=tokens, **database).address
    server = {"ONCEWARD_ADDRESS": address, "ONCEWARD_TOKEN": "an-operator-token"}
    assert "Not checked" in shell("doctor", **server | {"ONCEWARD_TOKEN": "any-callers-token"}).out
    for command in ("doctor", "status"):
        assert "db clear-restored" in shell(command, **server).out
    assert "no longer" in shell("db", "clear-restored", **database).out
    again = shell("db", "clear-restored", **database).out
    assert "No restore" in again
    assert database["ONCEWARD_DATABASE_URL"].rpartition("/")[2] in again
    assert "db clear-restored" not in shell("doctor", **database).out
    assert "db clear-restored" not in shell("status", **server).out
    for words, expected in [(["synchronous"], True), ([], True)]:
        told = shell("db", "replication", *words, "--json", **database).json
        assert told == {"synchronous": expected}


def test_backing_up_a_database_that_is_not_there_creates_nothing(shell):
    refused = shell("db", "backup", "copy.db", ONCEWARD_DATABASE_URL="sqlite:///data/typo.db")
    assert refused.code
    assert "typo.db has no Onceward tables" in refused.err
    assert not Path(shell.folder, "data").exists()
