import json
import os

import pytest

from onceward import AsyncClient, OncewardError
from onceward.api.knowledge.v1.search_pb2 import SEARCH_STATUS_OK, SEARCH_STATUS_PARTIAL
from onceward.spec.document import Spec
from tests.support.documents import POLICIES, Thesaurus, doc, ids, manual
from tests.support.models import Answer, ModelServer, failing


async def test_hybrid_search_finds_by_meaning_and_leaves_out_the_unrelated_and_the_hidden(url):
    async with AsyncClient(database_url=url, plugins=[Thesaurus()]) as client:
        knowledge = client.knowledge
        await knowledge.put("b", [doc("long", manual(9)), *POLICIES], embedder="thesaurus")
        await knowledge.put("b", [doc("secret", "Refunds", users=["ann"])])
        assert ids(await knowledge.search("b", "reimbursement")) == ["refunds"]
        assert (
            ids(await client.as_user("ann").knowledge.search("b", "reimbursement"))[0] == "secret"
        )
        assert ids(await knowledge.search("b", "part7")) == ["long"]
        assert ids(await knowledge.search("b", "zebra")) == []
        await knowledge.remove("b", "refunds")
        assert ids(await knowledge.search("b", "reimbursement")) == []


async def test_bases_with_and_without_vectors_are_searched_together():
    async with AsyncClient(plugins=[Thesaurus()]) as client:
        many = [doc(f"v{n}", f"Refunds w{n} w{n % 3}") for n in range(30)]
        await client.knowledge.put("vectors", many, embedder="thesaurus")
        await client.knowledge.put("words", [doc("w", "A reimbursement form.")])
        found = await client.knowledge.search(["vectors", "words"], "reimbursement", limit=50)
    assert (ids(found)[0], len(found.hits)) == ("w", 31)


async def test_one_long_document_does_not_crowd_the_others_out():
    async with AsyncClient(plugins=[Thesaurus()]) as client:
        short = doc("short", "filler " + " ".join(f"w{n}" for n in range(200)))
        await client.knowledge.put("b", [doc("long", manual(600)), short], embedder="thesaurus")
        assert ids(await client.knowledge.search("b", "filler")) == ["long", "short"]


async def test_only_new_text_is_embedded_and_a_base_can_gain_an_embedder():
    async with AsyncClient(plugins=[thesaurus := Thesaurus()]) as client:
        knowledge = client.knowledge
        await knowledge.put("b", POLICIES)
        assert ids(await knowledge.search("b", "freight")) == []
        assert (await knowledge.put("b", POLICIES[1:], embedder="thesaurus")).replaced == 2
        assert ids(await knowledge.search("b", "freight")) == ["shipping"]
        assert ids(await knowledge.search("b", "gift")) == ["refunds"]
        thesaurus.texts.clear()
        await knowledge.put("b", POLICIES, audience="ann")
        assert thesaurus.texts == [f"Refunds\n{POLICIES[0].text}"]


async def test_an_embedder_that_is_down_makes_a_search_partial_and_stops_an_edit():
    async with AsyncClient(plugins=[thesaurus := Thesaurus()]) as client:
        await client.knowledge.put("b", POLICIES, embedder="thesaurus")
        thesaurus.down = True
        found = await client.knowledge.search("b", "gift")
        assert (ids(found), found.status) == (["refunds"], SEARCH_STATUS_PARTIAL)
        assert "by words alone. The embedder is down." in found.warnings[0]
        with pytest.raises(OncewardError, match="is down"):
            await client.knowledge.put("b", [doc("refunds", "New")])
        assert (await client.knowledge.get("b", "refunds")).text == POLICIES[0].text


async def test_vectors_of_two_models_are_never_mixed():
    async with AsyncClient(plugins=[Thesaurus()]) as client:
        with pytest.raises(OncewardError, match="Did you mean 'thesaurus'"):
            await client.knowledge.put("b", POLICIES, embedder="tesaurus")
        assert await client.knowledge.bases() == []
        await client.knowledge.put("b", POLICIES, embedder="thesaurus")
        with pytest.raises(OncewardError, match="uses the embedder 'thesaurus'"):
            await client.knowledge.put("b", POLICIES, embedder="local")
    async with AsyncClient(plugins=[Thesaurus("thesaurus-2")]) as client:
        with pytest.raises(OncewardError, match="is now thesaurus-2"):
            await client.knowledge.put("b", [doc("new", "text")])
        assert (await client.knowledge.search("b", "gift")).status == SEARCH_STATUS_PARTIAL


async def test_a_model_that_changes_its_dimensions_cannot_spoil_a_base():
    async with AsyncClient(plugins=[thesaurus := Thesaurus()]) as client:
        await client.knowledge.put("b", POLICIES, embedder="thesaurus")
        thesaurus.vector = lambda text: [1.0, 2.0]
        with pytest.raises(OncewardError, match="2 dimensions"):
            await client.knowledge.put("b", [doc("new", "text")])
        assert (await client.knowledge.search("b", "gift")).status == SEARCH_STATUS_PARTIAL


def openai_embeddings(request):
    data = [
        {"index": index, "embedding": Thesaurus.vector(text)}
        for index, text in enumerate(request.body["input"])
    ]
    return Answer([json.dumps({"data": data[::-1]}).encode()])


def gemini_embeddings(request):
    texts = [each["content"]["parts"][0]["text"] for each in request.body["requests"]]
    embeddings = [{"values": Thesaurus.vector(text)} for text in texts]
    return Answer([json.dumps({"embeddings": embeddings}).encode()])


def spec_with(provider):
    embedders = {"vendor": {"type": "provider", "provider": "p", "model": "small"}}
    return {"providers": {"p": provider}, "embedders": embedders}


@pytest.mark.parametrize(
    ("wire", "answer", "path"),
    [
        ("responses", openai_embeddings, "/embeddings"),
        ("gemini", gemini_embeddings, "/v1beta/models/small:batchEmbedContents"),
    ],
)
async def test_a_providers_embeddings_come_through_the_service_that_has_its_key(
    wire, answer, path, shell
):
    async with ModelServer(failing(429), answer) as vendor:
        spec = shell.folder / "spec.yaml"
        spec.write_text(json.dumps(spec_with(vendor.provider(wire, api_key_env="KEY"))))
        address = shell.serve(spec, "--only", "provider", KEY="only-there").address
        async with AsyncClient(spec, provider_address=address) as client:
            await client.knowledge.put("b", POLICIES, embedder="vendor")
            found = await client.knowledge.search("b", "reimbursement")
    assert (ids(found), found.status) == (["refunds"], SEARCH_STATUS_OK)
    assert {request.path for request in vendor.requests} == {path}
    assert "only-there" in str(vendor.requests[-1].headers)


@pytest.mark.parametrize(
    ("wire", "answer", "kind"),
    [
        ("responses", failing(401), "authentication"),
        ("responses", Answer([b"<html>"]), "malformed_reply"),
        ("responses", Answer([b'{"data": []}']), "embedder_failed"),
        ("anthropic", failing(500), "no_embeddings"),
    ],
)
async def test_a_provider_that_cannot_embed_makes_no_base(wire, answer, kind):
    async with (
        ModelServer(answer) as vendor,
        AsyncClient(Spec.model_validate(spec_with(vendor.provider(wire)))) as client,
    ):
        with pytest.raises(OncewardError) as raised:
            await client.knowledge.put("b", POLICIES, embedder="vendor")
        assert (raised.value.kind, await client.knowledge.bases()) == (kind, [])


async def test_the_local_model_finds_a_paraphrase(local):
    try:
        await local.knowledge.put("b", POLICIES, embedder="local")
    except OncewardError as error:
        if error.kind != "embedder_failed" or os.environ.get("ONCEWARD_TEST_NO_SKIPS"):
            raise
        pytest.skip(error.message)
    assert ids(await local.knowledge.search("b", "How do I get my money back?"))[0] == "refunds"
    assert ids(await local.knowledge.search("b", "violin concerto")) == []
