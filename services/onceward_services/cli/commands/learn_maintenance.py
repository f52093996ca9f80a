"""`onceward learn`: the ledger, maintenance, import and export."""

from pathlib import Path
from typing import Annotated

import typer

from onceward._internal.json import short_name, to_json
from onceward.api.knowledge.v1.ledger_pb2 import OutcomeResult
from onceward.client.asynchronous import AsyncClient
from onceward.errors import InvalidArgument
from onceward_services.cli.commands.learn_common import (
    ForAgent,
    ForApp,
    ForUser,
    show_proposal,
    state_of,
)
from onceward_services.cli.common import Json, Limit, local_time, new_app, show_table
from onceward_services.cli.render.terminal import one_line, print_json, say, show

app = new_app()

Note = Annotated[str, typer.Option(metavar="TEXT", help="What happened.")]
Folder = Annotated[Path, typer.Argument(metavar="FOLDER")]


@app.command()
async def feedback(
    run_id: Annotated[str, typer.Argument(metavar="RUN")],
    result: Annotated[
        str, typer.Argument(metavar="RESULT", help="helped, hurt, no_effect or corrected")
    ],
    on: Annotated[
        str, typer.Option(metavar="ID", help="By default, every lesson that the run read.")
    ] = "",
    task: Annotated[
        str, typer.Option(metavar="ID", help="By default, its session or itself.")
    ] = "",
    check: Annotated[str, typer.Option(metavar="NAME", help="The check that said so.")] = "",
    note: Note = "",
    as_json: Json = False,
) -> None:
    """Say how a run went. `corrected --on` a correction says that the mistake recurred."""
    async with AsyncClient() as client:
        done = await client.learning.feedback(
            run_id, result.replace("-", "_"), subject=on, task=task, check=check, note=note
        )
        if as_json:
            return print_json(to_json(done))
        show(f"Recorded as entry {', '.join(str(entry.number) for entry in done.entries)}.")
        for lesson in done.lessons:
            show(f"{lesson.id} is {state_of(lesson)}. {lesson.reason}".rstrip())
        return show_proposal(done.correction)


@app.command()
async def resolve(
    entry: Annotated[int, typer.Argument(metavar="ENTRY", min=1, max=2**62)],
    note: Note = "",
    as_json: Json = False,
) -> None:
    """Say that the harm in an entry of the ledger has been dealt with."""
    async with AsyncClient() as client:
        done = await client.learning.resolve(entry, note)
        return print_json(to_json(done)) if as_json else show(f"Entry {entry} is resolved.")


@app.command()
async def ledger(
    subject: Annotated[str, typer.Argument(metavar="[ID]")] = "",
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List outcomes and changes, newest first."""
    async with AsyncClient() as client:
        entries = await client.learning.ledger(subject, limit=limit)
        if as_json:
            return print_json({"entries": list(map(to_json, entries))})
        rows = [
            [
                *(str(each.number), local_time(each.time), each.action, each.subject),
                short_name(OutcomeResult.DESCRIPTOR, each.result) if each.result else "",
                *(each.check or each.user, each.run_id, one_line(each.note, 50)),
            ]
            for each in entries
        ]
        headings = ["ENTRY", "TIME", "ACTION", "ID", "RESULT", "BY", "RUN", "NOTE"]
        return show_table(headings, rows, empty="The ledger is empty.")


@app.command()
async def thresholds(
    changes: Annotated[list[str] | None, typer.Argument(metavar="[NAME=NUMBER]...")] = None,
    as_json: Json = False,
) -> None:
    """Show or change the numbers of the lifecycle."""
    async with AsyncClient() as client:
        pairs = dict(change.partition("=")[::2] for change in changes or ())
        if not all(value.isdecimal() and len(value) < 20 for value in pairs.values()):
            raise InvalidArgument("invalid_request", "Write a change as in `promote_tasks=5`.")
        current = to_json(await client.learning.thresholds(**{k: int(v) for k, v in pairs.items()}))
        if as_json:
            return print_json(current)
        return show("\n".join(f"{name}={value}" for name, value in current.items()))


@app.command()
async def maintain(
    report_only: Annotated[bool, typer.Option("--report-only", help="Change nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Deprecate, merge and archive lessons, and report what waits for a person."""
    async with AsyncClient() as client:
        health = await client.learning.maintain(report_only=report_only)
        if as_json:
            return print_json(to_json(health))
        for change in health.changes:
            show(f"{change.subject} is now {change.action}. {change.note}".rstrip())
        for name, counts in (("Corrections", health.corrections), ("Lessons", health.lessons)):
            listed = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
            show(f"{name}: {listed or 'none'}")
        rows = [[each.subject, each.kind, one_line(each.title, 60)] for each in health.concerns]
        return show_table(["ID", "CONCERN", "TEXT"], rows, empty="Nothing waits for a person.")


@app.command("import")
async def import_folder(
    folder: Folder = Path(),
    app_name: ForApp = None,
    agent: ForAgent = None,
    user: ForUser = None,
    as_json: Json = False,
) -> None:
    """Read an .agents/ folder into quarantine. Importing again adds only what has changed."""
    async with AsyncClient() as client:
        done = await client.learning.import_folder(folder, app=app_name, agent=agent, user=user)
        for skipped in done.skipped:
            say(f"Skipped in {skipped.source}: {skipped.reason}")
        if as_json:
            return print_json(vars(done) | {"skipped": list(map(to_json, done.skipped))})
        counts = (f"{len(ids)} {name}" for name, ids in vars(done).items())
        return show(f"{', '.join(counts)}.")


@app.command("export")
async def export_folder(
    folder: Folder = Path(".agents"),
    user: Annotated[str, typer.Option(metavar="ID", help="Add this user's own.")] = "",
    as_json: Json = False,
) -> None:
    """Write what has been confirmed into a new .agents/ folder."""
    async with AsyncClient() as client:
        files = list(map(str, await client.learning.export_folder(folder, user=user)))
        return print_json({"files": files}) if as_json else show("\n".join(files))
