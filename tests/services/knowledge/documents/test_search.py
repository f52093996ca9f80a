import gc
import tracemalloc

import pytest

from onceward import AsyncClient
from onceward.api.knowledge.v1 import search_pb2
from onceward.errors import InvalidArgument, NotFound
from onceward_services.knowledge.lexical import TextIndex
from tests.support.documents import POLICIES, doc, ids, manual


async def test_finds_by_stem_and_quotes_the_sentence_that_matches(client):
    await client.knowledge.put("shop", POLICIES)
    found = await client.knowledge.search("shop", "Is a gift card refundable?")
    assert ids(found) == ["refunds"]
    assert (found.hits[0].title, found.hits[0].summary) == (
        "Refunds",
        "Gift cards cannot be refunded.",
    )
    assert found.trust == search_pb2.TRUST_REFERENCE_ONLY


async def test_no_match_is_an_empty_success_and_a_missing_base_is_an_error(client):
    await client.knowledge.put("shop", POLICIES)
    found = await client.knowledge.search("shop", "what is the zebra")
    assert (ids(found), found.status) == ([], search_pb2.SEARCH_STATUS_OK)
    with pytest.raises(NotFound, match=r"no knowledge base 'shpo'\. Did you mean 'shop'"):
        await client.knowledge.search(["shop", "shpo"], "refund")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("退款", "zh"),
        ("如何申请退款", "zh"),
        ("猫", "cat"),
        ("返品", "ja"),
        ("환불", "ko"),
        ("cafe creme", "fr"),
        ("CRÈME", "fr"),
        ("cre\u0300me", "fr"),
        ("strasse", "de"),
        ("lodz", "pl"),
        ("ДЕНЬГИ", "ru"),
        ("वापसी", "hi"),
        ("ERR-4012", "code"),
        ("order_total", "code"),
        ("IT", "it"),
        ('" OR * NEAR( 4012; --', "code"),
    ],
)
async def test_scripts_accents_and_codes(local, query, expected):
    texts = {
        "zh": "客户可以在七天内申请退款。",
        "cat": "我的小猫很可爱。",
        "ja": "商品の返品は三十日以内です。",
        "ko": "환불은 칠일 이내에 가능합니다",
        "fr": "Un café crème, s'il vous plaît.",
        "de": "Die Straße ist gesperrt.",
        "pl": "Magazyn: Łódź",
        "ru": "Деньги вернут",
        "hi": "धन वापसी नीति",
        "code": "ERR-4012 means the order_total is wrong.",
        "it": "Ask IT for a laptop.",
    }
    await local.knowledge.put("b", [doc(name, text) for name, text in texts.items()])
    assert ids(await local.knowledge.search("b", query))[0] == expected


async def test_the_cap_of_three_binds_only_hints(client):
    await client.knowledge.put("b", [doc(str(n), f"apple {'pie ' * n}") for n in range(30)])
    assert len((await client.knowledge.search("b", "apple", limit=25)).hits) == 25
    assert len((await client.knowledge.search("b", "apple")).hits) == 10
    assert len((await client.knowledge.search("b", "apple", view="hints")).hits) == 3
    with pytest.raises(InvalidArgument, match="from 1 to 3, not 4"):
        await client.knowledge.search("b", "apple", view="hints", limit=4)


async def test_hints_that_overflow_are_dropped_and_it_says_so(local):
    documents = [doc(f"{n}{'x' * 1000}", "退款" * 300, "退" * 300) for n in range(3)]
    await local.knowledge.put("b", documents)
    found = await local.knowledge.search("b", "退款", view="hints")
    assert (len(found.hits), found.truncated) == (2, True)
    assert found.ByteSize() <= 4096
    assert (len(found.hits[0].title), len(found.hits[0].summary)) == (100, 60)
    assert len((await local.knowledge.search("b", "退款")).hits[0].summary) == 200


async def test_a_long_document_counts_once_except_among_passages(local):
    await local.knowledge.put("b", [doc("long", manual(200)), doc("short", "filler " + "x " * 900)])
    assert ids(await local.knowledge.search("b", "filler", limit=2)) == ["long", "short"]
    passages = await local.knowledge.search("b", "filler", view="passages")
    assert ids(passages) == ["long"] * 5
    assert all("filler" in hit.text for hit in passages.hits)


@pytest.mark.parametrize("query", ["", "  ", "x" * 2001])
async def test_a_query_out_of_bounds_is_refused(local, query):
    await local.knowledge.put("b", POLICIES)
    with pytest.raises(InvalidArgument, match="1 to 2,000 characters"):
        await local.knowledge.search("b", query)


async def test_audiences_filter_before_ranking_and_hidden_text_moves_no_score(client):
    public = [doc(f"open{n}", f"salary bands {'note ' * n}") for n in range(15)]
    await client.knowledge.put("b", public)
    before = await client.as_user("bob").knowledge.search("b", "salary", limit=3)
    secrets = [doc(f"secret{n}", "salary salary") for n in range(50)]
    await client.knowledge.put("b", secrets, audience=["ann"])

    after = await client.as_user("bob").knowledge.search("b", "salary", limit=3)
    assert [(h.document_id, h.score) for h in after.hits] == [
        (h.document_id, h.score) for h in before.hits
    ]
    assert len(after.hits) == 3
    assert ids(await client.as_user("ann").knowledge.search("b", "salary"))[0] == "secret0"


async def test_several_bases_rank_as_if_they_were_one(local):
    documents = [
        doc(f"d{n:02}", f"wing {'lift ' * (n % 7)} w{n} " * (1 + n // 7)) for n in range(30)
    ]
    await local.knowledge.put("all", documents)
    await local.knowledge.put("a", documents[:4])
    await local.knowledge.put("b", documents[4:])
    one = await local.knowledge.search("all", "wing lift")
    two = await local.knowledge.search(["b", "a"], "wing lift")
    assert [(h.document_id, h.score) for h in two.hits] == [
        (h.document_id, h.score) for h in one.hits
    ]


async def test_an_index_that_followed_many_edits_agrees_with_a_new_one(url):
    async with AsyncClient(database_url=url) as old, AsyncClient(database_url=url) as new:
        for edit in range(8):
            texts = [
                doc(str(n), f"wing w{n * edit % 17} {'lift ' * (n % 5)} e{edit}")
                for n in range(300)
            ]
            await old.knowledge.put("b", texts[edit:])
            await old.knowledge.remove("b", str(edit + 20))
            followed = await old.knowledge.search("b", "w3 lift", limit=50)
        rebuilt = await new.knowledge.search("b", "w3 lift", limit=50)
    assert len(rebuilt.hits) == 50
    assert [(h.document_id, h.score) for h in followed.hits] == [
        (h.document_id, h.score) for h in rebuilt.hits
    ]


def test_the_lexical_index_by_itself():
    index = TextIndex([("refund", "Pays money back"), ("", "Lists refunds"), ("ship", "")])
    assert [position for position, _ in index.search("refunding", 5)] == [0, 1]
    assert index.search("?!", 5) == TextIndex([]).search("refund", 5) == []


async def test_the_indexes_in_memory_are_bounded(shared_urls):
    words = " ".join(f"w{n}" for n in range(300))
    async with AsyncClient(database_url=shared_urls["sqlite"], index_memory=1) as client:
        names = [f"large{n}" for n in range(8)]
        for name in names:
            await client.knowledge.put(name, [doc(str(n), words) for n in range(100)])
        await client.knowledge.search(names[0], "w1")
        tracemalloc.start()
        for name in [*names[1:], names[0]]:
            assert len((await client.knowledge.search(name, "w1")).hits) == 10
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert held < 2 * 2**20  # Each of the eight takes over 0.4 MiB.
        assert len((await client.knowledge.search(names, "w1", limit=900)).hits) == 800
