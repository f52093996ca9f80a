"""The commands that search, read and score a base."""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from onceward._internal.json import to_json
from onceward._internal.limits import MAX_PAGE_SIZE
from onceward.api.knowledge.v1.document_pb2 import BaseInfo, DocumentInfo
from onceward.client.asynchronous import AsyncClient
from onceward.errors import OncewardError
from onceward.secrets import redact
from onceward_services.cli.commands.knowledge.common import Base, SpecFile
from onceward_services.cli.commands.knowledge.evaluation import DEPTH, measure, read_judged
from onceward_services.cli.common import Json, Limit, User, show_table
from onceward_services.cli.render.terminal import one_line, print_json, say, show


async def search(
    base: Annotated[str, typer.Argument(metavar="BASE", help="Or several, joined by commas.")],
    queries: Annotated[list[str], typer.Argument(metavar="QUERY...")],
    limit: Annotated[int, typer.Option(min=1, max=MAX_PAGE_SIZE, help="Hits for each query.")] = 10,
    user: User = None,
    spec: SpecFile = None,
    as_json: Json = False,
) -> None:
    """Search a base. Each QUERY is a search of its own, so quote one of several words."""
    async with AsyncClient(spec, user=user) as client:
        results: list[dict[str, Any]] = []
        for query in map(redact, queries):
            found = await client.knowledge.search(base.split(","), query, limit=limit)
            for warning in found.warnings:
                say(f"warning: {warning}")
            if as_json:
                results.append({"query": query} | to_json(found))
                continue
            if len(queries) > 1:
                show(f"# {query}")
            if not found.hits:
                say("Nothing matches.")
            for rank, hit in enumerate(found.hits, 1):
                show(f"{rank}. {hit.title} ({hit.document_id}, {hit.score:.2f})")
                show(f"   {one_line(hit.summary, 200)}\n   ref {hit.ref}")
        if as_json:
            print_json({"results": results})


async def read(
    source: Annotated[str, typer.Argument(metavar="REF | BASE")],
    document_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    cursor: Annotated[str, typer.Option(help="From the previous page.")] = "",
    from_start: Annotated[bool, typer.Option("--from-start", help="Not from the hit.")] = False,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Print a page from a search's reference on, or a whole document by its base and id."""
    async with AsyncClient(user=user) as client:
        if document_id is not None:
            document = await client.knowledge.get(source, document_id)
            print_json(to_json(document)) if as_json else show(document.text.rstrip("\n"))
            return
        page = await client.knowledge.read(source, cursor=cursor, from_start=from_start)
        print_json(to_json(page)) if as_json else show(
            page.table_header + page.content.rstrip("\n")
        )
        if page.next_cursor:
            say(f"There is more: add --cursor {page.next_cursor}")
        elif page.budget_exhausted:
            say("This reference yields no more. Search again for later text.")


async def list_(
    base: Annotated[str | None, typer.Argument(metavar="[BASE]")] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List the bases, or the documents of one."""
    async with AsyncClient() as client:
        if base is None:
            _show_bases(await client.knowledge.bases(), as_json)
            return
        found = await client.knowledge.documents(base, limit=limit + 1)
    _show_documents(found[:limit], as_json)
    if len(found) > limit:
        say("There are more: raise --limit.")


def _show_bases(bases: list[BaseInfo], as_json: bool) -> None:
    if as_json:
        return print_json({"bases": [to_json(each) for each in bases]})
    rows = [[b.name, str(b.documents), str(b.passages), b.embedder or "none"] for b in bases]
    return show_table(["BASE", "DOCUMENTS", "PASSAGES", "EMBEDDER"], rows, empty="No bases.")


def _show_documents(documents: list[DocumentInfo], as_json: bool) -> None:
    if as_json:
        return print_json({"documents": [to_json(each) for each in documents]})
    rows = [
        [
            each.id,
            one_line(each.title, 50),
            str(each.size_bytes),
            "everyone" if each.audience.everyone else one_line(", ".join(each.audience.users)),
        ]
        for each in documents
    ]
    return show_table(["ID", "TITLE", "BYTES", "AUDIENCE"], rows, empty="No documents.")


async def evaluate(
    base: Base,
    queries: Annotated[Path, typer.Argument(help="JSON Lines of _id and text.")],
    judgments: Annotated[Path, typer.Argument(help="Rows of query id, document id and grade.")],
    user: User = None,
    spec: SpecFile = None,
    as_json: Json = False,
) -> None:
    """Score a base against judged queries."""
    async with AsyncClient(spec, user=user) as client:
        scores = []
        for query in read_judged(queries, judgments, client.knowledge.loaders()):
            found = await client.knowledge.search(base, query.text, limit=DEPTH)
            if found.warnings:
                raise OncewardError("knowledge_partial", found.warnings[0])
            scores.append(measure([hit.document_id for hit in found.hits], query.grades))
        means = {name: round(fmean(each[name] for each in scores), 4) for name in scores[0]}
        if as_json:
            print_json({"queries": len(scores)} | means)
        else:
            headings = ["QUERIES", *(name.replace("_at_", "@").upper() for name in means)]
            row = [str(len(scores)), *(f"{mean:.3f}" for mean in means.values())]
            show_table(headings, [row], empty="")
