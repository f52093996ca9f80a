"""`onceward runs`."""

import json
import os
from contextlib import aclosing
from pathlib import Path
from typing import Annotated

import typer

from onceward._internal.ids import uuid7
from onceward._internal.json import short_name, to_json
from onceward.api.executor.v1.call_pb2 import CallStatus
from onceward.api.executor.v1.requests_pb2 import (
    ListEventsRequest,
    ListEventsResponse,
    ResumeRunRequest,
    ResumeRunResponse,
    RetryRunRequest,
    RetryRunResponse,
    UndoRunRequest,
    UndoRunResponse,
)
from onceward.api.executor.v1.run_pb2 import Run, RunStatus
from onceward.client.asynchronous import AsyncClient
from onceward.errors import InvalidArgument
from onceward.journal.status import has_ended
from onceward.journal.view import name_of
from onceward_services.cli.common import (
    Json,
    Limit,
    User,
    local_time,
    new_app,
    show_table,
    write_file,
)
from onceward_services.cli.exit_codes import DONE, FAILED, SUSPENDED
from onceward_services.cli.render.outcomes import (
    exit_code,
    print_run,
    see_through,
    tell_status,
    tell_undo,
)
from onceward_services.cli.render.terminal import one_line, print_json, say, show

RunId = Annotated[str, typer.Argument(metavar="ID")]
SpecPath = Annotated[
    Path | None,
    typer.Option(
        "--spec", help="Embedded, the spec to use in place of the one that it began with."
    ),
]

app = new_app(group="Look at runs, and steer them.")


@app.command("list")
async def list_runs(
    status: Annotated[str | None, typer.Option(help="Such as suspended or failed.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="ID")] = None,
    workflow: Annotated[str | None, typer.Option(metavar="ID")] = None,
    user: Annotated[str, typer.Option(metavar="ID")] = "",
    session: Annotated[str, typer.Option(metavar="ID")] = "",
    parent: Annotated[str, typer.Option(metavar="ID", help="List this run's children.")] = "",
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    async with AsyncClient() as client:
        runs = await client.runs(
            status=status,
            agent=agent,
            workflow=workflow,
            user=user,
            session=session,
            parent=parent,
            limit=limit,
        )
    if as_json:
        return print_json({"runs": [*map(to_json, runs)]})
    rows = [
        [
            r.run_id,
            _status(r),
            name_of(r.target),
            r.user,
            local_time(r.create_time),
            one_line(r.input, 40),
        ]
        for r in runs
    ]
    return show_table(["ID", "STATUS", "RUNS", "USER", "STARTED", "INPUT"], rows, empty="No runs.")


@app.command("show")
async def show_run(
    run_id: RunId,
    events: Annotated[bool, typer.Option("--events", help="With --json, add its journal.")] = False,
    as_json: Json = False,
) -> None:
    """Show a run with its tool calls."""
    async with AsyncClient() as client:
        run = await client.get(run_id)
        if as_json and events:
            return print_json(
                to_json(run) | {"events": [*map(to_json, await client.events(run_id))]}
            )
        if as_json:
            return await print_run(client, run)
        calls = await client.calls(run_id=run_id, limit=1000)
    cost = f", ${run.usage.cost_usd:.4f}" if run.usage.HasField("cost_usd") else ""
    show(
        f"{run.run_id}: {_status(run)}, {name_of(run.target)} for {run.user}, started "
        f"{local_time(run.create_time)}"
    )
    show(
        f"{run.iterations} replies, {run.usage.input_tokens} tokens in, "
        f"{run.usage.output_tokens} out{cost}"
    )
    show(f"\n> {one_line(run.input, 400)}")
    for call in calls:
        arguments = one_line(call.request.arguments.decode(errors="replace"))
        show(f"  {call.request.name} {arguments}: {short_name(CallStatus.DESCRIPTOR, call.status)}")
    if output := run.combined_text or run.output:
        show(output)
    return tell_status(run)


@app.command()
async def watch(
    run_id: RunId,
    after: Annotated[int, typer.Option(min=0, metavar="N", help="Begin after this event.")] = 0,
    as_json: Json = False,
) -> int:
    """Follow a run until it ends or is suspended. With --json, then print it with its events."""
    async with AsyncClient() as client:
        if not as_json:
            return await see_through(
                client, Run(run_id=run_id), as_json=False, ask=False, silent_through=after
            )
        async with aclosing(client.watch(run_id, after=after)) as watched:
            steps = [
                step async for step in watched if step.HasField("event") or step.HasField("run")
            ]
    print_json(to_json(steps[-1].run) | {"events": [to_json(step.event) for step in steps[:-1]]})
    return exit_code(steps[-1].run)


@app.command()
async def resume(run_id: RunId, spec: SpecPath = None, as_json: Json = False) -> int:
    """Carry a run on, after a crash or a decision."""
    async with AsyncClient(spec or await _spec_of(run_id, unless_ended=True)) as client:
        before = await client.get(run_id)
        await client.transport.call(ResumeRunRequest(run_id=run_id), ResumeRunResponse)
        return await see_through(
            client, Run(run_id=run_id), as_json=as_json, silent_through=before.last_sequence
        )


@app.command()
async def retry(run_id: RunId, spec: SpecPath = None, as_json: Json = False) -> int:
    """Carry a failed run on from where it failed, repeating none of its effects."""
    async with AsyncClient(spec or await _spec_of(run_id)) as client:
        before = await client.get(run_id)
        request = RetryRunRequest(run_id=run_id, request_id=uuid7())
        await client.transport.call(request, RetryRunResponse)
        return await see_through(
            client, Run(run_id=run_id), as_json=as_json, silent_through=before.last_sequence
        )


@app.command()
async def cancel(
    run_id: RunId,
    reason: Annotated[str, typer.Option(help="Kept in the journal.")] = "",
    spec: SpecPath = None,
    as_json: Json = False,
) -> int:
    """Stop a run and its descendants."""
    async with AsyncClient() as client:
        run = await client.cancel(run_id, reason)
    if not has_ended(run):  # It is being undone. Embedded, that takes the spec's tools.
        async with AsyncClient(spec or await _spec_of(run_id)) as client:
            run = await client.resume(run_id)
    if as_json:
        print_json(to_json(run))
    else:
        show(f"{run.run_id} is {_status(run)}.")
        tell_undo(run) if has_ended(run) else tell_status(run)
    if not has_ended(run):
        return SUSPENDED
    return FAILED if run.undo.HasField("error") else DONE


@app.command()
async def undo(run_id: RunId, spec: SpecPath = None, as_json: Json = False) -> int:
    """Undo the writes of a run that has ended, latest first, and each at most once."""
    async with AsyncClient(spec or await _spec_of(run_id)) as client:
        run = (await client.transport.call(UndoRunRequest(run_id=run_id), UndoRunResponse)).run
        say(f"run {run.run_id}")
        return await see_through(
            client, Run(run_id=run.run_id), as_json=as_json, silent_through=run.last_sequence
        )


@app.command()
async def fork(
    source: RunId,
    turn: Annotated[
        int,
        typer.Option(
            min=0, max=2**31 - 1, metavar="N", help="Keep this many turns, with their results."
        ),
    ],
    input: Annotated[str, typer.Option(metavar="TEXT", help="A message to add after them.")] = "",
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Name the new run.")] = None,
    user: User = None,
    spec: SpecPath = None,
    latest: Annotated[
        bool,
        typer.Option("--latest", help="Use the agent as it is defined now. --spec implies it."),
    ] = False,
    as_json: Json = False,
) -> int:
    """Run again from a turn of an earlier run, repeating none of its effects."""
    if spec and os.environ.get("ONCEWARD_ADDRESS"):
        raise InvalidArgument(
            "invalid_request",
            "A server cannot be given --spec. Deploy or publish the spec, and use --latest.",
        )
    async with AsyncClient(spec or await _spec_of(source), user=user) as client:
        run = await client.fork(
            source, turn, input=input, run_id=run_id, latest=latest or spec is not None
        )
        say(f"run {run.run_id}")
        return await see_through(client, run, as_json=as_json, silent_through=run.last_sequence)


@app.command()
async def request(
    run_id: RunId,
    turn: Annotated[int, typer.Option(min=1, max=2**31 - 1, metavar="N", help="Counts from 1.")],
    spec: Annotated[
        Path | None, typer.Option(help="Embedded, a spec that has the run's provider.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the request that the model got in one turn, in its vendor's format."""
    async with AsyncClient(spec or await _spec_of(run_id)) as client:
        found = to_json(await client.model_request(run_id, turn))
    if as_json:
        return print_json(found)
    say(f"Turn {turn}, sent to {found['provider']}/{found['model']}:")
    return show(json.dumps(found["body"], indent=2, ensure_ascii=False))


@app.command()
async def export(
    run_id: RunId,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it to this file.")
    ] = None,
    unmasked: Annotated[
        bool, typer.Option("--unmasked", help="Keep the arguments of sensitive calls.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print a run as JSON that `onceward replay` takes, with no database."""
    from onceward.replay import recording_text

    async with AsyncClient() as client:
        text = recording_text(await client.export(run_id, unmasked=unmasked))
    if output is None:
        return show(text, end="")
    write_file(output, text)
    return print_json({"file": str(output)}) if as_json else say(f"Wrote {output}.")


async def _spec_of(run_id: str, *, unless_ended: bool = False) -> Path | None:
    """The file that an embedded run was started from. A server has its own."""
    if os.environ.get("ONCEWARD_ADDRESS"):
        return None
    async with AsyncClient() as client:
        if unless_ended and has_ended(await client.get(run_id)):
            return None
        page = await client.transport.call(
            ListEventsRequest(run_id=run_id, page_size=1), ListEventsResponse
        )
    if not (path := page.events[0].run_started.spec_path):
        raise InvalidArgument(
            "spec_required",
            f"Run {run_id} was not started from a file here. Give --spec, or set ONCEWARD_ADDRESS.",
        )
    return Path(path)


def _status(run: Run) -> str:
    return short_name(RunStatus.DESCRIPTOR, run.status)
