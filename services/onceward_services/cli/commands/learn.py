"""`onceward learn`: corrections and lessons, one by one."""

from typing import Annotated

import typer

from onceward._internal.json import short_name, short_names, to_json
from onceward.api.knowledge.v1.correction_pb2 import Correction, CorrectionState
from onceward.api.knowledge.v1.lesson_pb2 import LessonKind, LessonState
from onceward.client.asynchronous import AsyncClient
from onceward.errors import InvalidArgument, PermissionDenied
from onceward_services.cli.commands import learn_maintenance
from onceward_services.cli.commands.learn_common import (
    ForAgent,
    ForApp,
    ForUser,
    GuardSource,
    GuardTools,
    Record,
    Subject,
    report,
    row_of,
    show_whole,
)
from onceward_services.cli.common import Json, Limit, new_app, show_table
from onceward_services.cli.exit_codes import DONE, FAILED
from onceward_services.cli.render.terminal import print_json, say

app = new_app(group="Review corrections and lessons, give feedback, import and export.")

Reason = Annotated[str, typer.Option(metavar="TEXT", help="For the ledger.")]
Digest = Annotated[
    str | None, typer.Option(metavar="HASH", help="As `show` gave it. Without it, you are asked.")
]
Title = Annotated[str | None, typer.Option(metavar="TEXT")]
Trigger = Annotated[str | None, typer.Option(metavar="TEXT", help="When the lesson applies.")]


@app.command("list")
async def list_all(
    state: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, all that have not ended.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List corrections, lessons and notes."""
    wanted = [state.lower()] if state else ["quarantined", "held", "candidate", "active"]
    of_corrections = [each for each in wanted if each in short_names(CorrectionState.DESCRIPTOR)]
    of_lessons = [each for each in wanted if each != "retired"]
    async with AsyncClient() as client:
        corrections = (
            await client.learning.corrections(states=of_corrections) if of_corrections else []
        )
        try:
            lessons = await client.learning.lessons(states=of_lessons) if of_lessons else []
        except PermissionDenied:
            lessons = []
            say("Lessons are left out: listing them needs the 'operator' role.")
        if as_json:
            print_json(
                {"corrections": [*map(to_json, corrections)], "lessons": [*map(to_json, lessons)]}
            )
        else:
            rows = [*map(row_of, corrections), *map(row_of, lessons)]
            show_table(["ID", "KIND", "STATE", "FOR", "TEXT"], rows, empty="There are none.")


@app.command()
async def show(subject: Subject, as_json: Json = False) -> None:
    """Show one in full, with its digest."""
    async with AsyncClient() as client:
        record = await client.learning.get(subject)
        return print_json(to_json(record)) if as_json else show_whole(record)


@app.command()
async def add(
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help=", ".join(short_names(LessonKind.DESCRIPTOR)))
    ],
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    title: Title = None,
    trigger: Trigger = None,
    app_name: ForApp = None,
    agent: ForAgent = None,
    user: ForUser = None,
    as_json: Json = False,
) -> None:
    """Add a rule, workflow or skill as a candidate, or a note."""
    async with AsyncClient() as client:
        lesson = await client.learning.propose(
            kind.replace("-", "_"),
            text,
            title=title or "",
            trigger=trigger or "",
            app=app_name,
            agent=agent,
            user=user,
        )
        report(lesson, as_json)


@app.command()
async def edit(
    subject: Subject,
    text: Annotated[str | None, typer.Option("--text", metavar="TEXT")] = None,
    title: Title = None,
    trigger: Trigger = None,
    guard: GuardSource = None,
    tool: GuardTools = None,
    as_json: Json = False,
) -> None:
    """Edit one. An empty --guard removes it. An edited capability is a candidate again."""
    async with AsyncClient() as client:
        record = await client.learning.get(subject)
        foreign = (title, trigger) if isinstance(record, Correction) else (guard, tool)
        if foreign != (None, None) or (text, title, trigger, guard, tool) == (None,) * 5:
            raise InvalidArgument(
                "invalid_request",
                "Give --text, or a correction's --guard or --tool, or a lesson's --title or "
                "--trigger.",
            )
        if isinstance(record, Correction):
            source = record.guard.condition if guard is None else guard
            tools = tool or (record.guard.tools if source else ())
            record = await client.learning.edit_correction(
                subject, text=text, guard=source, tools=tools, revision=record.revision
            )
        else:
            for name, value in {"text": text, "title": title, "trigger": trigger}.items():
                if value is not None:
                    setattr(record.content, name, value)
            record = (await client.learning.edit_lesson(record)).lesson
        report(record, as_json)


@app.command()
async def search(
    query: Annotated[str, typer.Argument(metavar="QUERY")], limit: Limit = 10, as_json: Json = False
) -> None:
    """Search the lessons and notes that agents are offered."""
    async with AsyncClient() as client:
        hints = await client.learning.search(query, limit=limit)
        if as_json:
            return print_json({"hints": list(map(to_json, hints))})
        kinds, states = LessonKind.DESCRIPTOR, LessonState.DESCRIPTOR
        rows = [
            [h.id, short_name(kinds, h.kind), short_name(states, h.state), h.title] for h in hints
        ]
        return show_table(["ID", "KIND", "STATE", "TITLE"], rows, empty="Nothing matches.")


def _agreed_digest(record: Record, verb: str) -> str | None:
    show_whole(record, say)
    return record.digest if typer.confirm(f"{verb} this?", err=True) else None


@app.command()
async def confirm(
    subject: Subject, digest: Digest = None, reason: Reason = "", as_json: Json = False
) -> int:
    """Release one from quarantine, promote a candidate, or adopt a proposed guard."""
    async with AsyncClient() as client:
        if not (seen := digest or _agreed_digest(await client.learning.get(subject), "Confirm")):
            return FAILED
        report(await client.learning.confirm(subject, seen, reason), as_json)
        return DONE


@app.command()
async def restore(
    subject: Subject, digest: Digest = None, reason: Reason = "", as_json: Json = False
) -> int:
    """Give a deprecated, archived or rejected lesson another trial, or bring back a correction."""
    async with AsyncClient() as client:
        if not (seen := digest or _agreed_digest(await client.learning.get(subject), "Restore")):
            return FAILED
        report(await client.learning.restore(subject, seen, reason), as_json)
        return DONE


@app.command()
async def reject(subject: Subject, reason: Reason = "", as_json: Json = False) -> None:
    """Turn one down, or its proposed guard. It is not proposed again."""
    async with AsyncClient() as client:
        report(await client.learning.reject(subject, reason), as_json)


@app.command()
async def retire(subject: Subject, reason: Reason = "", as_json: Json = False) -> None:
    """End a correction, deprecate a lesson, or close a note."""
    async with AsyncClient() as client:
        report(await client.learning.retire(subject, reason), as_json)


@app.command()
async def pin(
    subject: Subject,
    off: Annotated[bool, typer.Option("--off", help="Unpin it.")] = False,
    as_json: Json = False,
) -> None:
    """Have maintenance spare a lesson."""
    async with AsyncClient() as client:
        report(await client.learning.pin(subject, not off), as_json)


app.add_typer(learn_maintenance.app)
