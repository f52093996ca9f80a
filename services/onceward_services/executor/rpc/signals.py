"""Sending signals to runs."""

from onceward._internal.clock import timestamp
from onceward._internal.identity import has_role
from onceward._internal.ids import uuid7
from onceward._internal.json import compact_json, parse_json
from onceward._internal.limits import MAX_KEPT_SIGNALS, MAX_SIGNAL_BYTES
from onceward.api.common.v1.identity_pb2 import ROLE_APPROVER, ROLE_OPERATOR, Identity
from onceward.api.executor.v1 import requests_pb2 as api
from onceward.api.executor.v1.event_pb2 import Event, SignalReceived
from onceward.api.executor.v1.run_pb2 import Run
from onceward.api.executor.v1.waiting_pb2 import WAITING_KIND_SIGNAL
from onceward.errors import FailedPrecondition, InvalidArgument, Overloaded, PermissionDenied
from onceward.journal.state import RunState
from onceward.journal.status import has_ended
from onceward.secrets import redact
from onceward.spec.signals import OWN_USER, check_signal_name
from onceward.stores.keys import run_key
from onceward_services.executor.rpc.access import may_see, not_found
from onceward_services.executor.rpc.base import Methods

_MAX_ID_LENGTH = 256


class SignalMethods(Methods):
    async def signal_run(
        self, caller: Identity, request: api.SignalRunRequest
    ) -> api.SignalRunResponse:
        signal = SignalReceived(
            id=request.id or uuid7(),
            name=request.name,
            payload=_checked_payload(request),
            sender=caller.user,
            send_time=timestamp(self.runtime.clock.now()),
        )
        key = run_key(caller.tenant, request.run_id)
        summary = await self.store.runs.get(key) if request.run_id.isprintable() else None
        if summary is None:
            raise not_found(request.run_id)
        await self._check_sender(caller, summary, request.name)
        if refusal := await self._refusal(caller, key, summary, signal.name):
            # A sender that repeats itself must hear that its signal arrived.
            if signal.id not in await self._signal_ids(key):
                raise refusal
        else:
            await self.runtime.notifier.post(key, Event(signal_received=signal))
        return api.SignalRunResponse()

    async def _check_sender(self, caller: Identity, summary: Run, name: str) -> None:
        """Today's definition says who may, or the run's own if it is gone."""
        catalog = self.runtime.catalog
        senders: tuple[str, ...] = ()
        if summary.target.agent or summary.target.workflow:
            pinned = await catalog.pinned(caller.tenant, summary.definition_digest)
            spec, policy = pinned.spec_of(summary.target), await catalog.latest(caller.tenant)
            current = policy.current(pinned.definitions.app, spec) or spec
            senders = getattr(current, "signals", {}).get(name, ())
        if caller.user in {summary.user if each == OWN_USER else each for each in senders}:
            return
        if not may_see(caller, summary.user):
            raise not_found(summary.run_id)
        if not has_role(caller, ROLE_OPERATOR if senders else ROLE_APPROVER):
            allowed = "operators" if senders else "approvers and operators"
            message = (
                f"'{caller.user}' may not send '{name}'. Only {allowed} may, and the users that "
                f"`signals` lists for it in the spec, where `{OWN_USER}` is a run's own user."
            )
            raise PermissionDenied("not_a_sender", message)

    async def _refusal(
        self, caller: Identity, key: str, summary: Run, name: str
    ) -> Exception | None:
        if has_ended(summary):
            message = f"Run {summary.run_id} has ended, so it takes no signal."
            return FailedPrecondition("run_ended", message, no_effect=True)
        active = self.worker.active_runs.by_key.get(key)
        state = active.execution.run.state if active and active.execution else None
        kept = state.signals.kept if state else summary.kept_signals
        unread = await self.store.journal.unread(key)
        if kept + unread < MAX_KEPT_SIGNALS:
            return None
        # The signal that it waits for must get in, or it would never take the others.
        items = await self.open_items(caller, summary.run_id, WAITING_KIND_SIGNAL)
        if unread < MAX_KEPT_SIGNALS and any(item.signal == name for item in items):
            return None
        message = f"Run {summary.run_id} has {MAX_KEPT_SIGNALS:,} signals yet to take."
        return Overloaded("too_many_signals", message, retry_after=1, no_effect=True)

    async def _signal_ids(self, key: str) -> set[str]:
        mail = await self.store.journal.inbox(key, 0)
        journal = await self.store.journal.read(key)
        taken = RunState.of(journal).signals.ids if journal else set()
        return taken | {event.signal_received.id for _, event in mail}


def _checked_payload(request: api.SignalRunRequest) -> bytes:
    check_signal_name(request.name)
    if len(request.id) > _MAX_ID_LENGTH:
        message = f"A signal's id has at most {_MAX_ID_LENGTH} characters."
        raise InvalidArgument("invalid_request", message)
    if (size := len(request.payload)) > MAX_SIGNAL_BYTES:
        message = f"The signal is {size:,} bytes, and the limit is {MAX_SIGNAL_BYTES:,}."
        raise InvalidArgument("invalid_request", message)
    try:
        payload = compact_json(parse_json(request.payload.strip() or b"null"))
    except ValueError as error:
        raise InvalidArgument("invalid_request", f"The signal is not JSON: {error}.") from None
    return redact(payload.decode()).encode()
