"""What `onceward correct` and `onceward learn` share: options, and showing what was learnt."""

from collections.abc import Callable
from typing import Annotated

import typer

from onceward._internal.json import short_name, to_json
from onceward._internal.learning import CAPABILITIES
from onceward.api.knowledge.v1.correction_pb2 import Correction, CorrectionState, Guard, GuardTrial
from onceward.api.knowledge.v1.lesson_pb2 import Lesson, LessonKind, LessonState
from onceward.api.knowledge.v1.provenance_pb2 import Origin, Scope
from onceward_services.cli.render.terminal import one_line, print_json, say, show

Record = Correction | Lesson

Subject = Annotated[str, typer.Argument(metavar="ID", help="A correction's or a lesson's.")]
ForApp = Annotated[str | None, typer.Option("--app", metavar="NAME", help="Only for this app.")]
ForAgent = Annotated[
    str | None, typer.Option("--agent", metavar="ID", help="Only for this agent or workflow.")
]
ForUser = Annotated[str | None, typer.Option("--user", metavar="ID", help="Only for this user.")]
GuardSource = Annotated[
    str | None,
    typer.Option(
        "--guard", metavar="CEL", help="On `tool`, `args` and `user`. True blocks a call."
    ),
]
GuardTools = Annotated[
    list[str] | None,
    typer.Option("--tool", metavar="NAME", help="For the guard. Repeatable; `*` is a wildcard."),
]


def whom(scope: Scope) -> str:
    return ", ".join(f"{field.name} {value}" for field, value in scope.ListFields()) or "everyone"


def state_of(record: Record) -> str:
    states = CorrectionState if isinstance(record, Correction) else LessonState
    return short_name(states.DESCRIPTOR, record.state)


def row_of(record: Record) -> list[str]:
    if isinstance(record, Correction):
        kind = "guard" if record.HasField("guard") else "correction"
        scope, text = record.scope, record.text
    else:
        kind = short_name(LessonKind.DESCRIPTOR, record.content.kind)
        scope, text = record.content.scope, record.content.title
    return [record.id, kind, state_of(record), whom(scope), one_line(text, 60)]


def report(record: Record, as_json: bool) -> None:
    if as_json:
        print_json(to_json(record))
    else:
        show(f"{record.id} is {state_of(record)}.")


def show_whole(record: Record, out: Callable[[str], None] = show) -> None:
    """All that its digest covers, since a person confirms what is shown here."""
    provenance = record.provenance
    _, kind, state, scope, _ = row_of(record)
    facts = {
        "For": scope,
        "From": f"{short_name(Origin.DESCRIPTOR, provenance.origin)}, by {provenance.author}",
        "Sources": ", ".join(source.name for source in provenance.sources),
        "Digest": record.digest,
    }
    if isinstance(record, Correction):
        text, facts["Guard"] = record.text, _guard_line(record.guard)
    else:
        text, facts = record.content.text, facts | _facts_of(record)
    out(f"{record.id}: {kind}, {state}, revision {record.revision}")
    for label, value in facts.items():
        if value:
            out(f"{label + ':':<10}{value}")
    out(f"\n{text}\n")
    if isinstance(record, Correction) and record.HasField("proposal"):
        show_trial(record.proposal, out, "Proposed guard")


def _facts_of(lesson: Lesson) -> dict[str, str]:
    content, evidence = lesson.content, lesson.evidence
    counts = (
        f"helped in {evidence.helped_tasks} tasks; {evidence.recent_harms} of the last "
        f"{evidence.recent_uses} uses did harm, {evidence.unresolved_harms} unresolved"
    )
    return {
        "Title": content.title,
        "When": content.trigger,
        "Expires": content.expire_time.ToJsonString() if content.HasField("expire_time") else "",
        "Model": " ".join(filter(None, [lesson.model, lesson.task_kind])),
        "Evidence": counts if content.kind in CAPABILITIES else "",
        "Reason": lesson.reason,
        "Review": ", ".join(lesson.runs_to_review),
    }


def _guard_line(guard: Guard) -> str:
    return f"{', '.join(guard.tools)} when {guard.condition}" if guard.condition else ""


def show_trial(trial: GuardTrial, out: Callable[[str], None] = show, label: str = "Guard") -> None:
    out(f"{label}: {_guard_line(trial.guard)}")
    out(f"It would have blocked {trial.calls_blocked} of {trial.calls_checked} recent calls.")
    for call in trial.blocked:
        arguments = ", ".join(f"{key}={value}" for key, value in sorted(call.arguments.items()))
        out(f"  {call.run_id} {call.slot}  {call.tool}({arguments})  {call.error}".rstrip())


def show_proposal(correction: Correction) -> None:
    if correction.HasField("proposal"):
        show_trial(correction.proposal, label="Proposed guard")
        say(f"To adopt it: onceward learn confirm {correction.id} --digest {correction.digest}")
