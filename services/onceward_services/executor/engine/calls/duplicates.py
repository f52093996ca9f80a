"""Has a call wait while another call of the same action has no result."""

from onceward._internal.clock import seconds_of
from onceward.api.executor.v1.action_pb2 import ACTION_STATUS_UNDER_WAY, Action
from onceward.api.executor.v1.call_pb2 import Call
from onceward.api.executor.v1.waiting_pb2 import WAITING_KIND_DUPLICATE, WaitingItem
from onceward_services.executor.engine import waiting
from onceward_services.executor.engine.action_claims import owner_name
from onceward_services.executor.engine.calls import results
from onceward_services.executor.engine.calls.repeats import is_same_users
from onceward_services.executor.engine.context import RunContext

_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 5.0


async def wait_for(run: RunContext, call: Call, first: Action) -> None:
    """While the first call may end by itself, this one looks again. After that it is suspended."""
    now = run.now()
    if run.state.item_at(call.slot):
        return
    is_under_way = first.status == ACTION_STATUS_UNDER_WAY and now < seconds_of(first.settle_time)
    if is_under_way or _has_just_ended(run, first):
        pause = min(max(_SHORTEST_PAUSE, now - seconds_of(call.propose_time)), _LONGEST_PAUSE)
        results.defer(run, call, now + pause, "Another call of the same action is under way.")
        return
    where = f"run {first.run_id}" if await is_same_users(run, first) else "another user's run"
    message = (
        f"The same action was sent by {where}, and it is not known whether it took effect. This "
        "call goes on when that one is settled."
    )
    item = WaitingItem(kind=WAITING_KIND_DUPLICATE, message=message, action_digest=first.digest)
    waiting.open_for_call(run, call, item)


def _has_just_ended(run: RunContext, first: Action) -> bool:
    """Whether it is this run's own call, whose result the store will get with the next commit."""
    call = run.state.calls.get(first.slot)
    return bool(call and call.HasField("result") and owner_name(call) == first.owner)
