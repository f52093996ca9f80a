"""`onceward replay`."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from onceward._internal import eventloop
from onceward._internal.clock import seconds_of
from onceward._internal.json import to_json
from onceward._internal.limits import MAX_PAGE_SIZE
from onceward._internal.paging import pages
from onceward.api.executor.v1.replay_pb2 import REPLAY_VERDICT_SAME, ReplayResult
from onceward.api.executor.v1.requests_pb2 import ListRunsRequest, ListRunsResponse
from onceward.api.executor.v1.run_pb2 import Run
from onceward.client.asynchronous import AsyncClient
from onceward.errors import InvalidArgument, NotFound
from onceward.journal.status import has_ended
from onceward.replay import Replay, read_recording
from onceward.replay.session import DEFAULT_MAX_COST_USD, DEFAULT_MAX_TOKENS
from onceward_services.cli.commands.admin_common import seconds_in
from onceward_services.cli.common import Json, new_app, write_file
from onceward_services.cli.exit_codes import DONE, FAILED
from onceward_services.cli.render.replays import junit, show_report
from onceward_services.cli.render.terminal import print_json

app = new_app()

Source = str | Path
"""The id of a stored run, or an exported file."""


@app.command()
async def replay(
    spec: Annotated[Path, typer.Argument(help="The changed spec.")],
    runs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN_ID or FILE]...",
            help="A folder stands for its .json files. By default, all runs of the spec's agents "
            "and workflows, and all unfinished runs.",
        ),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="ID", help="Only runs of this agent or workflow.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="AGE", help="Only runs that began since, such as 1d.")
    ] = None,
    recorded_model: Annotated[
        bool, typer.Option("--recorded-model", help="Use the recorded replies, and call no model.")
    ] = False,
    max_cost: Annotated[
        float, typer.Option(metavar="USD", help="The most to spend on models. 0 is no limit.")
    ] = DEFAULT_MAX_COST_USD,
    max_tokens: Annotated[
        int, typer.Option(metavar="N", help="The same in tokens.")
    ] = DEFAULT_MAX_TOKENS,
    parallel: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Replay so many runs at once.")
    ] = 8,
    junit_file: Annotated[
        Path | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Try a changed spec on recorded runs. No tool runs. Exits with 1 unless all are the same."""
    if runs and (agent or since):
        raise InvalidArgument(
            "invalid_request", "Name runs, or choose them by --agent and --since."
        )
    oldest = time.time() - seconds_in(since, "--since") if since else 0
    sources = [source for each in runs or () for source in _named(each)]
    if not recorded_model:  # Or a bad file would throw away replays that have been paid for.
        for file in (source for source in sources if isinstance(source, Path)):
            read_recording(file)
    session = Replay(
        spec, recorded_model=recorded_model, max_cost_usd=max_cost, max_tokens=max_tokens
    )
    client = AsyncClient()
    async with session, AsyncExitStack() as stack:
        if not runs or any(isinstance(source, str) for source in sources):
            await stack.enter_async_context(client)
        if not runs:
            chosen = _begun_since(client, oldest)
            sources = [run.run_id async for run in chosen if _is_wanted(run, session, agent)]
        if not sources:
            raise NotFound("nothing_to_replay", "There are no such runs to replay.")
        results = await _replay_all(session, client, sources, parallel)
    if junit_file:
        write_file(junit_file, junit(results, spec.name))
    print_json({"runs": [*map(to_json, results)]}) if as_json else show_report(results)
    return DONE if all(each.verdict == REPLAY_VERDICT_SAME for each in results) else FAILED


def _named(name: str) -> Sequence[Source]:
    path = Path(name)
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.suffix.lower() == ".json")
    is_file = path.is_file() or path.suffix.lower() == ".json" or path.name != name
    return [path if is_file else name]


async def _begun_since(client: AsyncClient, oldest: float) -> AsyncIterator[Run]:
    request = ListRunsRequest(page_size=MAX_PAGE_SIZE)
    async for page in pages(client.transport.call, request, ListRunsResponse):
        for run in page.runs:
            if seconds_of(run.create_time) < oldest:
                return
            yield run


def _is_wanted(run: Run, session: Replay, name: str | None) -> bool:
    if run.error.kind == "late_effect":  # It only reports on another run.
        return False
    if name:
        return name in (run.target.agent, run.target.workflow)
    return session.defines(run.target) or not has_ended(run)


async def _replay_all(
    session: Replay, client: AsyncClient, sources: Sequence[Source], parallel: int
) -> list[ReplayResult]:
    """Only the results are kept, so memory holds no more recordings than are being replayed."""
    pending, results = iter(enumerate(sources)), dict[int, ReplayResult]()
    bar = typer.progressbar(
        length=len(sources), show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
    )

    async def work() -> None:
        for place, source in pending:
            if isinstance(source, Path):
                recording = read_recording(source)
            else:
                recording = await client.export(source, unmasked=True)
            results[place] = await session.run(recording)
            bar.update(1)

    workers = [asyncio.create_task(work()) for _ in range(parallel)]
    with bar:
        try:
            await asyncio.gather(*workers)
        finally:
            await eventloop.stop(*workers)
    return [results[place] for place in range(len(sources))]
