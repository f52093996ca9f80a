"""Listing what runs wait for, and taking people's decisions."""

from onceward._internal.clock import timestamp
from onceward._internal.identity import TRIGGER_PREFIX, require_role
from onceward._internal.json import compact_json, fields_of, short_name
from onceward._internal.limits import MAX_RESULT_BYTES
from onceward._internal.messages import clip
from onceward.api.common.v1.identity_pb2 import ROLE_APPROVER, Identity
from onceward.api.executor.v1 import requests_pb2 as api
from onceward.api.executor.v1 import waiting_pb2
from onceward.api.executor.v1.waiting_pb2 import Decision, Verdict, WaitingItem, WaitingKind
from onceward.errors import (
    Conflict,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
)
from onceward.journal.decisions import is_eligible, may_approve
from onceward.secrets import redact
from onceward.stores.keys import run_key
from onceward.tools.results import json_or_text
from onceward_services.executor.engine.calls.arguments import conformed, read_arguments, violations
from onceward_services.executor.rpc.access import may_see, only_user
from onceward_services.executor.rpc.base import Methods

_MAX_SHOWN_SCHEMA = 2000
_VERDICTS = {
    waiting_pb2.WAITING_KIND_APPROVAL: (
        [waiting_pb2.VERDICT_APPROVED, waiting_pb2.VERDICT_DENIED],
        "approve or deny it",
    ),
    waiting_pb2.WAITING_KIND_RECONCILIATION: (
        [waiting_pb2.VERDICT_SUCCEEDED, waiting_pb2.VERDICT_FAILED, waiting_pb2.VERDICT_RETRY],
        "resolve it as succeeded, failed or retry",
    ),
    waiting_pb2.WAITING_KIND_INPUT: ([waiting_pb2.VERDICT_ANSWERED], "answer it"),
    waiting_pb2.WAITING_KIND_DUPLICATE: (
        [],
        "settle the call that it waits for, or cancel its run",
    ),
    waiting_pb2.WAITING_KIND_TIMER: ([], "wait, or cancel its run"),
    waiting_pb2.WAITING_KIND_SIGNAL: ([], "send its run the signal"),
    waiting_pb2.WAITING_KIND_OUTAGE: ([], "wait, or resume or cancel its run"),
    waiting_pb2.WAITING_KIND_INCOMPATIBLE: ([], "resume or cancel its run"),
}


class DecideMethods(Methods):
    async def list_waiting_items(
        self, caller: Identity, request: api.ListWaitingItemsRequest
    ) -> api.ListWaitingItemsResponse:
        items, token = await self.store.runs.waiting(caller.tenant, only_user(caller), request)
        return api.ListWaitingItemsResponse(items=items, next_page_token=token)

    async def get_waiting_item(
        self, caller: Identity, request: api.GetWaitingItemRequest
    ) -> api.GetWaitingItemResponse:
        return api.GetWaitingItemResponse(item=await self._item(caller, request.id))

    async def decide(self, caller: Identity, request: api.DecideRequest) -> api.DecideResponse:
        item = await self._item(caller, request.id)
        _check(caller, item, request)
        _check_eligible(caller.user, item, request.verdict)
        changes = _changes(item, request.arguments) if request.arguments else b""
        key = run_key(caller.tenant, item.run_id)
        decision = Decision(
            verdict=waiting_pb2.VERDICT_EDITED if changes else request.verdict,
            changes=changes,
            text=redact(request.text),
            decider=caller.user,
            time=timestamp(self.runtime.clock.now()),
        )
        item = await self.store.journal.decide(key, item.id, decision) or item
        self.runtime.notifier.has_mail(key)
        stands = item.decision
        if item.HasField("decision") and not _stands(item, decision):
            verdict = short_name(Verdict.DESCRIPTOR, stands.verdict)
            by = f" by {stands.decider}" if stands.decider else ""
            advice = " Look for its successor in `onceward waiting`." if stands.changes else ""
            raise Conflict(
                "already_decided",
                f"{item.id} is already settled: {verdict}{by}.{advice}",
                details={"verdict": verdict},
            )
        return api.DecideResponse(item=item)

    async def _item(self, caller: Identity, item_id: str) -> WaitingItem:
        item = (
            await self.store.runs.waiting_item(caller.tenant, item_id)
            if item_id.isprintable()
            else None
        )
        if item is None or not may_see(caller, item.user):
            raise NotFound(
                "item_not_found",
                f"There is no waiting item {item_id[:300]!r}. `onceward waiting` lists them.",
            )
        return item


def _check(caller: Identity, item: WaitingItem, request: api.DecideRequest) -> None:
    if item.kind != waiting_pb2.WAITING_KIND_INPUT:
        require_role(caller, ROLE_APPROVER, "Deciding on a call")
    elif item.user.startswith(TRIGGER_PREFIX):
        require_role(caller, ROLE_APPROVER, "Answering for a trigger")
    elif item.user != caller.user:
        raise PermissionDenied("not_your_run", f"The question is for user '{item.user}'.")
    verdicts, advice = _VERDICTS[item.kind]
    if request.verdict not in verdicts:
        kind = short_name(WaitingKind.DESCRIPTOR, item.kind)
        raise InvalidArgument("wrong_verdict", f"{item.id} is of kind {kind}: {advice}.")
    if request.arguments and request.verdict != waiting_pb2.VERDICT_APPROVED:
        raise InvalidArgument("invalid_request", "Only an approval can change the arguments.")
    if request.digest and request.digest != item.digest:
        raise FailedPrecondition(
            "digest_mismatch", f"{item.id} is for a call with other arguments."
        )
    if request.verdict == waiting_pb2.VERDICT_ANSWERED and not request.text.strip():
        raise InvalidArgument("invalid_request", "An answer cannot be empty.")
    if len(request.text.encode()) > MAX_RESULT_BYTES:
        raise InvalidArgument(
            "invalid_request", f"A decision's text is at most {MAX_RESULT_BYTES:,} bytes."
        )
    if request.verdict == waiting_pb2.VERDICT_SUCCEEDED and item.result_schema:
        _check_result(item, request.text)


def _check_result(item: WaitingItem, text: str) -> None:
    """A result is recorded for good, so one that the workflow cannot read would fail its run."""
    problem = violations(item.result_schema, json_or_text(text))
    if problem and violations(item.result_schema, text):
        raise InvalidArgument(
            "invalid_result",
            f"The workflow cannot read that as a result of {item.tool}. {problem} Give JSON that "
            f"fits this schema: {clip(item.result_schema.decode(), _MAX_SHOWN_SCHEMA)}",
        )


def _check_eligible(user: str, item: WaitingItem, verdict: Verdict.ValueType) -> None:
    sends = verdict in (waiting_pb2.VERDICT_APPROVED, waiting_pb2.VERDICT_RETRY)
    if (sends or verdict == waiting_pb2.VERDICT_DENIED) and not is_eligible(item, user):
        names = ", ".join(item.eligible_users)
        raise PermissionDenied("not_an_approver", f"Only these users may decide this: {names}.")
    if sends and not may_approve(item, user):
        raise PermissionDenied(
            "own_run",
            f"This call needs {item.approvals_needed} approvers other than its run's own user, "
            f"'{user}'.",
        )


def _changes(item: WaitingItem, written: bytes) -> bytes:
    """The arguments that an edit changes, as JSON, or nothing. Raises InvalidArgument.

    This catches a slip while it can still be mended. The gate has the last word on the new call.
    """
    shown, given = fields_of(item.arguments), read_arguments(written)
    edited = read_arguments(compact_json(shown | given))
    if item.parameters:
        edited = conformed(item.parameters, edited)
    changes = {name: edited.get(name) for name in given if edited.get(name) != shown.get(name)}
    if fixed := [name for name in changes if name not in item.editable]:
        allowed = f"Only {', '.join(item.editable)}" if item.editable else "No argument"
        raise InvalidArgument(
            "not_editable", f"{allowed} may be changed, so not {fixed[0][:100]!r}."
        )
    return compact_json(changes) if changes else b""


def _stands(item: WaitingItem, decision: Decision) -> bool:
    """Whether a settled item has this decision, from this request or an earlier one like it."""
    last = item.decision
    if last.verdict != decision.verdict or last.changes != decision.changes:
        return False
    if decision.verdict == waiting_pb2.VERDICT_EDITED:
        return last.decider == decision.decider
    return any(each.text == decision.text for each in [last, *item.approvals])
