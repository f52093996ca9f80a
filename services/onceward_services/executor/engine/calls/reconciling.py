"""Finding out what became of a call whose effect is unknown."""

import asyncio
from contextlib import suppress
from typing import Any

from pydantic import PydanticInvalidForJsonSchema

from onceward._internal.clock import seconds_of
from onceward._internal.json import compact_json, fields_of
from onceward.api.executor.v1 import call_pb2
from onceward.api.executor.v1.action_pb2 import ACTION_STATUS_UNKNOWN
from onceward.api.executor.v1.call_pb2 import Call, CallResult
from onceward.api.executor.v1.event_pb2 import CallResolved, Event
from onceward.api.executor.v1.waiting_pb2 import WAITING_KIND_RECONCILIATION, WaitingItem
from onceward.stores.keys import run_key
from onceward.tools.base import Finding, Happened, ToolContext
from onceward.tools.results import as_result
from onceward.workflows.values import schema_of
from onceward_services.executor.engine import action_claims, waiting
from onceward_services.executor.engine.calls import restores, results
from onceward_services.executor.engine.calls.binding import ToolBinding
from onceward_services.executor.engine.calls.sending import context_for, describe_exception
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.work import Work

ASK_AGAIN_SECONDS = 10.0
_MIN_TIMEOUT = 10.0


def ask_a_person(
    run: RunContext, call: Call, sent: dict[str, Any] | None, result_type: Any, note: str = ""
) -> None:
    """`sent` are the arguments as the tool got them, if they can still be worked out."""
    message = (
        f"It is not known whether {call.request.name} took effect. {call.reason}.{note} "
        f"Its idempotency key is {call.idempotency_key}."
    )
    item = WaitingItem(kind=WAITING_KIND_RECONCILIATION, digest=call.digest, message=message)
    if sent is not None and sent != fields_of(call.request.arguments):
        item.arguments = compact_json(sent)
    if result_type not in (str, Any):
        with suppress(PydanticInvalidForJsonSchema):
            item.result_schema = schema_of(result_type)
    waiting.open_for_call(run, call, item)
    action_claims.record(run, call, ACTION_STATUS_UNKNOWN)


async def may_be_running(run: RunContext, call: Call, last_seen_on: str | None) -> bool:
    """A thread cannot be stopped, so it may act for as long as its executor lives."""
    runtime = run.runtime
    if (run_key(run.started.caller.tenant, call.run_id), call.slot) in runtime.abandoned_calls:
        return True
    is_elsewhere = last_seen_on not in (None, runtime.holder)
    return is_elsewhere and last_seen_on in await runtime.store.journal.holders()


async def ask_reconciler(
    binding: ToolBinding, arguments: dict[str, Any], context: ToolContext
) -> tuple[Finding, str]:
    """The finding, or how the reconciler failed. One that will not stop is left behind."""
    reconcile = binding.tool and binding.tool.reconcile
    assert reconcile

    async def ask() -> tuple[Finding, str]:
        try:
            return await reconcile(arguments, context), ""
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            return None, f"raised {describe_exception(error)}"

    asking, timeout = asyncio.create_task(ask()), max(binding.timeout, _MIN_TIMEOUT)
    try:
        done, _ = await asyncio.wait([asking], timeout=timeout)
    finally:
        asking.cancel()
    return asking.result() if done else (None, f"did not answer in {timeout:g} seconds")


class ReconcileAttempt(Work):
    """Asks the tool's reconciler."""

    def __init__(
        self, run: RunContext, call: Call, binding: ToolBinding, arguments: dict[str, Any]
    ) -> None:
        self.name = call.slot
        self._run = run
        self._call = call
        self._binding = binding
        self._arguments = arguments

    async def perform(self) -> None:
        run, call, tool = self._run, self._call, self._binding.tool
        assert tool
        # Both are read before asking: an answer is only as fresh as the question.
        asked_at = run.now()
        still_going = await may_be_running(run, call, run.state.running_on.get(call.slot))
        context = restores.IdentityTrackingContext(**vars(context_for(run, call)))
        finding, failure = await ask_reconciler(self._binding, self._arguments, context)
        if call.slot not in run.state.open_calls:
            return  # The late result came first.

        settles_at = seconds_of(call.settle_time)
        if isinstance(finding, Happened):
            self._finish(call_pb2.CALL_STATUS_SUCCEEDED, as_result(finding.result))
        elif call.error_reported and finding:  # The server has answered, so nothing can arrive.
            self._finish(call_pb2.CALL_STATUS_FAILED, CallResult(text=call.reason))
        elif call.error_reported:
            safe = tool.safe_after_error
            results.finish(run, results.reported_error(call, call.reason, safe_to_repeat=safe))
        elif (
            finding and context.used_identity and restores.may_have_had_another_key(run.state, call)
        ):
            self._ask(" Its reconciler found nothing, but it may have had another key.")
        elif (finding or failure) and asked_at < settles_at:
            until = min(settles_at, run.now() + ASK_AGAIN_SECONDS)
            reason = "The call could still arrive, so its reconciler will be asked again."
            results.defer(run, call, until, reason)
        elif finding and not still_going and restores.is_being_checked(run.state, call):
            run.record(Event(call_resolved=CallResolved(slot=call.slot, not_made=True)))
        elif finding and not still_going:
            text = "The call was interrupted, and a check shows that it did not take effect."
            self._finish(call_pb2.CALL_STATUS_FAILED, CallResult(text=text))
        elif finding:
            self._ask(" It is still running.")
        else:
            self._ask(f" Its reconciler {failure or 'could not tell'}.")

    def _ask(self, note: str) -> None:
        ask_a_person(self._run, self._call, self._arguments, self._binding.result_type, note)

    def _finish(self, status: call_pb2.CallStatus.ValueType, result: CallResult) -> None:
        results.finish(self._run, results.ending(self._call, status, result, "reconciler"))
