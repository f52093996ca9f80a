"""What a visitor must know beside a reply, since a model may claim what it has not done.

A caveat names no tool, argument or reason.
"""

from collections.abc import Iterator, Sequence

from onceward._internal.limits import MAX_PAGE_SIZE
from onceward._internal.paging import pages
from onceward.api.executor.v1 import call_pb2
from onceward.api.executor.v1 import requests_pb2 as api
from onceward.api.executor.v1.run_pb2 import Run
from onceward.journal.status import has_ended
from onceward_services.gateway.services import Services

_NOT_DONE = (
    call_pb2.CALL_STATUS_REJECTED,
    call_pb2.CALL_STATUS_DENIED,
    call_pb2.CALL_STATUS_FAILED,
)


async def caveats_of(services: Services, run: Run) -> list[str]:
    """`not_done` and `unconfirmed`, if they hold for a run that has ended."""
    if not has_ended(run):
        return []
    request = api.ListCallsRequest(run_id=run.run_id, page_size=MAX_PAGE_SIZE)
    listed = pages(services.call, request, api.ListCallsResponse)
    return sorted(set(_caveats([call async for page in listed for call in page.calls])))


def _caveats(calls: Sequence[call_pb2.Call]) -> Iterator[str]:
    sent = {call.request.name for call in calls if call.attempts}
    for call in calls:
        cause = call.result.error_kind
        was_corrected = cause == "invalid_arguments" and call.request.name in sent
        if call.effect == call_pb2.EFFECT_READ or was_corrected or cause == "already_done":
            continue
        if call.status == call_pb2.CALL_STATUS_UNKNOWN:
            yield "unconfirmed"
        elif call.status in _NOT_DONE:
            yield "not_done"
