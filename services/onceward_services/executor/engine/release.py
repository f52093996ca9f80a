"""Letting a run go: parking it until there is more to do, or finishing it."""

from math import inf

from onceward._internal.clock import duration, seconds_of, timestamp
from onceward.api.executor.v1 import event_pb2 as events
from onceward.api.executor.v1.event_pb2 import ChildFinished, Event, RunParked
from onceward.api.executor.v1.run_pb2 import (
    RUN_STATUS_FAILED,
    RUN_STATUS_QUEUED,
    RUN_STATUS_SUSPENDED,
    Outcome,
)
from onceward.journal.view import describe, summarise, with_totals
from onceward.stores.journal import Release
from onceward.stores.keys import run_key
from onceward_services.executor.engine import (
    budget,
    failure_notices,
    local_tree,
    sessions,
    undoing,
    waiting,
)
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.program import Program


async def park(
    run: RunContext, *, behind: str, handover: bool, handover_target: str | None
) -> bool:
    """Returns False if mail came in the meantime."""
    await local_tree.let_parent_park(run)
    state = run.state
    # A timer for an expiry or a notice does not make a suspended run any less suspended.
    wake_at = run.now() if handover else min(run.wake_at, waiting.next_timer(run))
    if handover:
        reason = events.PARK_REASON_HANDOVER
    elif run.wake_at < inf:
        reason = events.PARK_REASON_BACKOFF
    elif behind:
        reason = events.PARK_REASON_SESSION
    else:
        reason = events.PARK_REASON_DECISION if state.waiting else events.PARK_REASON_CHILDREN
    parked = RunParked(reason=reason, behind_run_id=behind)
    if wake_at < inf:
        parked.wake_time.CopyFrom(timestamp(wake_at))
    await budget.settle(run)
    last = run.stamped(Event(run_parked=parked))
    backs_off = run.wake_at < inf and not waiting.is_in_outage(run)
    status = RUN_STATUS_QUEUED if handover or backs_off else RUN_STATUS_SUSPENDED
    summary = summarise(describe(state, status, last))
    return await run.release(
        last, Release(summary, wake_at if wake_at < inf else None, handover_target)
    )


async def finish(run: RunContext, program: Program | None) -> None:
    state, lineage = run.state, run.started.lineage
    last = Event()
    outcome = last.run_finished.outcome
    outcome.CopyFrom(state.stopping.outcome if state.stopping else run.ending or Outcome())
    await budget.settle(run)
    if program:
        await program.finishing(outcome)
    outcome.writes.extend(program.session_writes() if program else state.session_writes.values())
    outcome.unsettled.extend(sorted(state.writes.unsettled))
    undoing.add_report(state, outcome)
    outcome.wrote_nothing = not state.writes.may_have_acted
    if outcome.error.no_effect and (state.writes.may_have_acted or state.usage.spend.tokens):
        outcome.error.no_effect = False  # It was true only of the step that failed.
    # A parent deals with its child's failure, but no run deals with that of an undo.
    is_unhandled = run.started.target.undo or not lineage.parent_run_id
    if outcome.status == RUN_STATUS_FAILED and is_unhandled:
        await failure_notices.send(run, outcome)
    with_totals(state, outcome)
    run.stamped(last)
    outcome.wall_time.CopyFrom(duration(state.usage.wall_time(seconds_of(last.time))))

    sessions.close(run, outcome)
    if lineage.parent_run_id and not run.started.target.notice:
        report = Event(child_finished=ChildFinished(slot=lineage.slot, outcome=outcome))
        run.changes.mail.append((run_key(run.started.caller.tenant, lineage.parent_run_id), report))
    if run.posted > run.read:
        run.changes.read = run.posted
    finished = describe(state, outcome.status, last)
    notices = [child.key for child in run.changes.children]
    await run.release(last, Release(summarise(finished)), finished)
    for key in notices:  # An embedded process has just lost its interest in this tree.
        run.runtime.notifier.on_created(key)
