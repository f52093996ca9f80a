import asyncio
import json

import pytest

from onceward import AsyncClient, Client, to_json
from onceward.api.knowledge.v1 import document_pb2 as api
from onceward.documents import audience_of
from onceward.errors import InvalidArgument, NotFound, PermissionDenied, Unavailable
from tests.support.documents import POLICIES, doc, ids, manual
from tests.support.servers import Postgres
from tests.support.waiting import eventually


def counts(done):
    return done.added, done.replaced, done.unchanged


async def test_adding_again_replaces_by_id_and_skips_what_is_unchanged(client):
    knowledge = client.knowledge
    assert counts(await knowledge.put("b", POLICIES)) == (3, 0, 0)
    edited = [doc("refunds", "Vouchers only."), *POLICIES[1:], doc("new", "Hello")]
    assert counts(await knowledge.put("b", edited)) == (1, 1, 2)
    assert (await knowledge.get("b", "refunds")).text == "Vouchers only."
    assert [to_json(base) for base in await knowledge.bases()] == [
        {"name": "b", "embedder": "", "documents": 4, "passages": 4}
    ]


async def test_a_removed_document_is_gone_from_everything_and_can_come_back(client):
    knowledge = client.knowledge
    await knowledge.put("b", POLICIES)
    assert await knowledge.remove("b", "stock", "absent") == ["stock"]
    assert ids(await knowledge.search("b", "warehouse")) == ["shipping"]
    assert [each.id for each in await knowledge.documents("b")] == ["refunds", "shipping"]
    with pytest.raises(NotFound, match="no document 'stock'"):
        await knowledge.get("b", "stock")
    assert counts(await knowledge.put("b", POLICIES)) == (1, 0, 2)
    assert ids(await knowledge.search("b", "monday")) == ["stock"]


async def test_an_audience_lasts_through_edits_until_it_is_lifted(client):
    async def readers():
        users = ["ann", "bob"]
        return [u for u in users if (await client.as_user(u).knowledge.search("b", "pay")).hits]

    await client.knowledge.put("b", [doc("d", "pay")], audience="ann")
    await client.knowledge.put("b", [doc("d", "pay rise")])
    assert await readers() == ["ann"]
    await client.knowledge.put("b", [doc("d", "pay rise", users=[])], audience="everyone")
    assert await readers() == []
    done = await client.knowledge.put("b", [doc("d", "pay rise")], audience="everyone")
    assert (counts(done), await readers()) == ((0, 1, 0), ["ann", "bob"])


async def test_a_bad_document_is_named_and_the_rest_are_added(client):
    bad = [doc("", "x"), doc("a\nb", "x"), doc("ok", "again"), doc("huge", "x" * (2**24 + 1))]
    request = api.AddDocumentsRequest(base="b", documents=[doc("ok", "a\0b\r\nc"), *bad])
    direct = await client.transport.call(request, api.AddDocumentsResponse)
    assert [each.source for each in direct.rejected] == ["", "a\nb", "ok", "huge"]
    assert (await client.knowledge.put("b", request.documents)).rejected == direct.rejected
    assert (await client.knowledge.get("b", "ok")).text == "ab\nc"
    with pytest.raises(InvalidArgument, match="cannot name a base"):
        await client.knowledge.put("a/b", POLICIES)


async def test_the_server_loads_files_that_are_sent_to_it(client):
    files = [
        api.File(name="a.html", data=b"<title>Hours</title><p>Nine", audience=audience_of(["ann"])),
        api.File(name="b.pdf", data=b"not a PDF"),
    ]
    request = api.AddDocumentsRequest(base="b", files=files)
    done = await client.transport.call(request, api.AddDocumentsResponse)
    assert (done.added, [each.source for each in done.rejected]) == (1, ["b.pdf"])
    assert await client.knowledge.get("b", "a.html") == doc("a.html", "Nine", "Hours", ["ann"])


async def test_more_documents_than_one_request_or_page_holds(client):
    names = [f"{n:04}" for n in range(1100)]
    assert (await client.knowledge.put("b", (doc(name, "x") for name in names))).added == 1100
    assert [each.id for each in await client.knowledge.documents("b", limit=5000)] == names
    assert await client.knowledge.remove("b", *names) == names
    assert ids(await client.knowledge.search("b", "x")) == []


async def test_replicas_that_write_at_once_lose_nothing(url):
    async with AsyncClient(database_url=url) as one, AsyncClient(database_url=url) as two:

        async def write(client, name):
            for n in range(10):
                await client.knowledge.put("b", [doc(f"{name}{n}", "tea"), doc("both", name)])
                assert f"{name}{n}" in ids(await client.knowledge.search("b", "tea", limit=100))

        await asyncio.gather(write(one, "a"), write(two, "b"), write(one, "c"), write(two, "d"))
        assert len((await two.knowledge.search("b", "tea", limit=100)).hits) == 40


async def test_a_kill_leaves_each_document_wholly_old_or_wholly_new(url, shell):
    def version(word):
        return manual(8).replace("This", word)

    lines = (json.dumps({"_id": str(n), "text": version("newer")}) + "\n" for n in range(1500))
    (shell.folder / "new.jsonl").write_text("".join(lines))
    async with AsyncClient(database_url=url) as client:
        knowledge = client.knowledge
        await knowledge.put("b", [doc(str(n), version("older")) for n in range(0, 1500, 10)])
        adding = shell.start("knowledge", "add", "b", "new.jsonl", ONCEWARD_DATABASE_URL=url)

        async def begun():
            return (await knowledge.search("b", "newer", limit=1)).hits

        await eventually(begun, "the first commit")
        adding.kill()
        old = set(ids(await knowledge.search("b", "older", limit=1000)))
        assert 0 < len(old) < 150
        for name in map(str, range(0, 1500, 10)):
            text = (await knowledge.get("b", name)).text
            assert text == version("newer") or (name in old and text == version("older"))
        assert not old & set(ids(await knowledge.search("b", "newer", limit=1000)))


def test_tenants_are_apart_and_only_an_operator_changes_or_lists(shell):
    holders = {
        "operator": {"role": "operator"},
        "caller": {},
        "stranger": {"role": "operator", "tenant": "other"},
    }
    tokens = [{"token": name * 4, **holder} for name, holder in holders.items()]
    address = shell.serve("--only", "knowledge", ONCEWARD_TOKENS=json.dumps(tokens)).address
    with (
        Client(address=address, token="operator" * 4) as operator,
        Client(address=address, token="caller" * 4) as caller,
        Client(address=address, token="stranger" * 4) as stranger,
    ):
        operator.knowledge.put("b", POLICIES)
        (hit,) = caller.knowledge.search("b", "gift").hits
        assert caller.knowledge.read(hit.ref).content == POLICIES[0].text
        for method, *arguments in [("put", POLICIES), ("get", "stock"), ("documents",)]:
            with pytest.raises(PermissionDenied):
                getattr(caller.knowledge, method)("b", *arguments)

        with pytest.raises(NotFound):
            stranger.knowledge.search("b", "gift")
        with pytest.raises(InvalidArgument, match="another user"):
            stranger.knowledge.read(hit.ref)
        stranger.knowledge.put("b", [doc("refunds", "A gift of their own.")])
        stranger.knowledge.remove_base("b")
        assert caller.knowledge.search("b", "gift").hits[0].revision == hit.revision


@pytest.mark.usefixtures("postgres")
async def test_an_outage_is_never_an_empty_result():
    with Postgres() as database:
        async with AsyncClient(database_url=database.url()) as client:
            await client.knowledge.put("b", POLICIES)
            assert not (await client.knowledge.search("b", "zebra")).hits
            database.kill()
            with pytest.raises(Unavailable) as raised:
                await client.knowledge.search("b", "zebra")
    assert raised.value.kind == "knowledge_unavailable"
