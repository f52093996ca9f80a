"""Records that give a request one identity, where its protocol gives it none.

A record says what a request means: which run it starts, or which question it answers. It is stored
before that is done, and marked when the reply is sent. The executor keeps it, so any replica can
recognise a retry, also after a restart.
"""

import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from google.protobuf.message import Message

from onceward._internal.clock import seconds_of
from onceward._internal.paging import pages
from onceward._internal.rpc.transport import Response
from onceward.api.executor.v1 import request_record_pb2 as records
from onceward.api.executor.v1 import requests_pb2 as api
from onceward.api.executor.v1.call_pb2 import EFFECT_READ
from onceward.api.executor.v1.request_record_pb2 import RequestRecord
from onceward.api.executor.v1.run_pb2 import Run
from onceward.errors import NotFound
from onceward.journal.status import has_ended

RETRY_SECONDS = 1800
"""After a run's end. OpenAI's clients make three attempts, of at most ten minutes each."""

Interpret = Callable[[RequestRecord], Awaitable[RequestRecord]]
"""Given the record of the last request with this key, returns it to join it, or else a new one."""


class Caller(Protocol):
    """The gateway's `Services`, or a command's transport."""

    async def call(self, request: Message, response: type[Response]) -> Response: ...


async def read(services: Caller, key: str) -> RequestRecord:
    """A key with no record has an empty one, of version 0."""
    request = records.GetRequestRecordRequest(key=key)
    return (await services.call(request, records.GetRequestRecordResponse)).record


async def settle(services: Caller, key: str, interpret: Interpret) -> tuple[RequestRecord, bool]:
    """Returns the request's durable record, and whether an earlier request made it."""
    earlier = await read(services, key)
    while (record := await interpret(earlier)) is not earlier:
        record.key, record.version = key, earlier.version + 1
        earlier = await _put(services, record)
        record.update_time.CopyFrom(earlier.update_time)
        if record == earlier:
            return record, False
    return earlier, True


async def mark_replied(services: Caller, record: RequestRecord) -> None:
    """Call it just before replying, since the client's next request may follow at once."""
    if not record.replied:
        marked = RequestRecord()
        marked.CopyFrom(record)
        marked.version, marked.replied = record.version + 1, True
        await _put(services, marked)


async def run_of(services: Caller, record: RequestRecord) -> Run | None:
    """None where the run's start was refused, or never asked for."""
    try:
        request = api.GetRunRequest(run_id=record.run_id)
        return (await services.call(request, api.GetRunResponse)).run
    except NotFound:
        return None


def may_be_retried(record: RequestRecord, run: Run | None) -> bool:
    """Whether a retry of the record's request could still arrive."""
    if run and not has_ended(run):
        return True
    last_active = max(seconds_of(record.update_time), seconds_of(run.finish_time) if run else 0)
    return time.time() - last_active < RETRY_SECONDS


async def has_written(services: Caller, run_id: str) -> bool:
    """Whether the run or a descendant has sent any call but a read."""
    request = api.ListCallsRequest(run_id=run_id)
    async for page in pages(services.call, request, api.ListCallsResponse):
        if any(call.attempts and call.effect != EFFECT_READ for call in page.calls):
            return True
    return False


async def _put(services: Caller, record: RequestRecord) -> RequestRecord:
    request = records.PutRequestRecordRequest(record=record)
    return (await services.call(request, records.PutRequestRecordResponse)).record
