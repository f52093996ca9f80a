import pytest
from hypothesis import given
from hypothesis import strategies as st

from onceward import AsyncClient, OncewardError
from onceward.api.knowledge.v1.search_pb2 import ReadDocumentRequest, ReadDocumentResponse
from onceward_services.knowledge.documents.passages import MAX_PASSAGE_BYTES, excerpt, split
from onceward_services.knowledge.terms import query_terms
from tests.support.documents import POLICIES, doc, manual
from tests.support.waiting import eventually


async def ref_to(client, query, bases="b", **options):
    return (await client.knowledge.search(bases, query, **options)).hits[0].ref


async def pages_from(client, ref, **options):
    pages = [await client.knowledge.read(ref, **options)]
    while cursor := pages[-1].next_cursor:
        pages.append(await client.knowledge.read(ref, cursor=cursor, **options))
    return pages


async def refusal(reading):
    """The kind of the error, or None if the read succeeds."""
    try:
        await reading
    except OncewardError as error:
        return error.kind if "Search again" in error.message else error.message
    return None


async def test_a_reference_starts_at_its_hit_and_yields_a_bounded_chain(client):
    text = manual(500)
    await client.knowledge.put("b", [doc("manual", text)])
    pages = await pages_from(client, await ref_to(client, "part200"))
    read = "".join(page.content for page in pages)
    assert "part200." in read[:2048]
    assert read in text
    assert 131_072 - 2048 < len(read.encode()) <= 131_072
    assert all(14_000 < page.ByteSize() <= 16_384 for page in pages[:-1])
    assert (pages[-1].truncated, pages[-1].budget_exhausted) == (True, True)
    assert pages[0].total_content_bytes == len(text.encode())

    (end,) = await pages_from(client, await ref_to(client, "part499"))
    assert text.endswith(end.content)
    assert (end.truncated, end.budget_exhausted) == (False, False)


@pytest.mark.parametrize("max_bytes", [4096, 32_768])
async def test_pages_from_the_start_make_up_the_document(local, max_bytes):
    text = manual(60)
    await local.knowledge.put("b", [doc("é" * 512, text, "𝄞" * 200), *POLICIES])
    ref = await ref_to(local, "part40")
    pages = await pages_from(local, ref, from_start=True, max_bytes=max_bytes)
    assert "".join(page.content for page in pages) == text
    assert max(page.ByteSize() for page in pages) <= max_bytes


@pytest.mark.parametrize("max_bytes", [-1, 4095, 32_769])
async def test_a_page_size_out_of_bounds_is_refused(local, max_bytes):
    assert "4,096 to 32,768" in await refusal(local.knowledge.read("r", max_bytes=max_bytes))


async def test_a_reference_is_bound_to_its_user_run_and_scope(client):
    await client.knowledge.put("b", POLICIES)
    ref, read = await ref_to(client, "gift", run_id="one"), client.knowledge.read
    assert (await read(ref, run_id="one")).content == POLICIES[0].text
    invalid = "knowledge_reference_invalid"
    assert await refusal(read(ref, run_id="two")) == invalid
    assert await refusal(client.as_user("eve").knowledge.read(ref, run_id="one")) == invalid
    wider = ReadDocumentRequest(ref=ref, run_id="one", bases=["b", "c"])
    reading = client.transport.call(wider, ReadDocumentResponse)
    assert await refusal(reading) == "knowledge_scope_changed"


async def test_no_altered_reference_or_borrowed_cursor_is_accepted(local):
    await local.knowledge.put("b", [doc("manual", manual(40)), *POLICIES])
    ref, other = await ref_to(local, "part1"), await ref_to(local, "gift")
    altered = [ref[:at] + "AB"[ref[at] == "A"] + ref[at + 1 :] for at in range(len(ref))]
    cursor = (await local.knowledge.read(ref)).next_cursor
    for token in [*altered, "", "é", ref + "A", ref[:-1], cursor]:
        assert await refusal(local.knowledge.read(token)) == "knowledge_reference_invalid"
    borrowed = local.knowledge.read(other, cursor=cursor)
    assert await refusal(borrowed) == "knowledge_reference_invalid"


async def test_a_reference_expires():
    async with AsyncClient(reference_ttl=0.01) as client:
        await client.knowledge.put("b", POLICIES)
        ref = await ref_to(client, "gift")
        kind = await eventually(lambda: refusal(client.knowledge.read(ref)), "it to expire")
    assert kind == "knowledge_reference_expired"


async def test_edits_removals_and_lost_permissions_show_at_once_on_another_replica(url):
    async with AsyncClient(database_url=url) as first, AsyncClient(database_url=url) as second:
        writer, reader = first.knowledge, second.knowledge
        await writer.put("b", [*POLICIES, doc("hours", "Open at nine.")])
        refs = {word: await ref_to(first, word) for word in ("gift", "parcels", "monday", "nine")}
        for word, ref in refs.items():
            assert (await reader.search("b", word)).hits
            assert await refusal(reader.read(ref)) is None

        await writer.put("b", [doc("refunds", "Vouchers only.")])
        await writer.remove("b", "shipping")
        await writer.put("b", POLICIES[2:], audience=["ann"])
        kinds = {"gift": "changed", "parcels": "changed", "monday": "revoked"}
        for word, kind in kinds.items():
            assert await refusal(reader.read(refs[word])) == f"knowledge_{kind}"
            assert not (await reader.search("b", word)).hits
        assert (await reader.search("b", "voucher")).hits
        assert await refusal(reader.read(refs["nine"])) is None

        await writer.remove_base("b")
        await writer.put("b", [doc(str(n), "Another base.") for n in range(5)])
        assert await refusal(reader.read(refs["nine"])) == "knowledge_changed"
        assert not (await reader.search("b", "nine")).hits
        assert len((await reader.search("b", "another")).hits) == 5


async def test_capabilities_state_the_limits(client):
    offered = await client.knowledge.capabilities()
    assert (offered.hint_max_results, offered.hint_max_bytes) == (3, 4096)
    assert (offered.read_chain_max_bytes, offered.reference_ttl.seconds) == (131_072, 300)
    assert {".pdf", ".docx", ".md"} <= set(offered.file_suffixes)


PIECES = st.sampled_from(
    ["\n", "\n\n", "\n# Head\n", ". ", " ", "。", "文" * 300, "é" * 999, "word"]
)


@given(st.lists(PIECES | st.text(), max_size=60).map("".join))
def test_passages_tile_any_text_and_excerpts_are_literal(text):
    passages = split(text)
    assert "".join(passages) == text
    for passage in passages:
        assert len(passage.encode()) <= MAX_PASSAGE_BYTES
        summary = excerpt(passage, "", query_terms("word"), 200)
        assert summary in passage
        assert len(summary) <= 200


def test_a_heading_stays_with_what_follows_it():
    sections = [f"## Part {n}\n\n{'Some words. ' * 110}\n\n" for n in range(6)]
    assert split("".join(sections)) == sections
