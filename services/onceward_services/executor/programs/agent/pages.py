"""Showing an oversized tool result in pages. The journal has all of it."""

from collections.abc import Mapping
from typing import Any

from onceward._internal.messages import clip
from onceward.api.executor.v1.call_pb2 import CallResult, Receipt
from onceward.errors import ToolError
from onceward.stores.keys import run_key
from onceward.tools.base import Tool, ToolContext
from onceward.tools.schemas import object_schema
from onceward_services.executor.engine.context import RunContext

_PREFIX = "result:"
# Room for the note under a page, so that a page is never itself paged.
_NOTE_BYTES = 1024


def is_paged(result: CallResult, page_bytes: int) -> bool:
    return len(result.text.encode()) > page_bytes + _NOTE_BYTES


def receipt(run_id: str, sequence: int) -> Receipt:
    return Receipt(id=f"{_PREFIX}{run_id}:{sequence}")


def is_page_receipt(held: Receipt) -> bool:
    return held.id.startswith(_PREFIX) and not held.version


def page(text: str, result_id: str, offset: int, page_bytes: int) -> str:
    shown = clip(text[offset : offset + page_bytes], page_bytes)
    end = offset + len(shown)
    more = (
        f' For more, call read_result with id "{result_id}" and offset {end}.'
        if end < len(text)
        else ""
    )
    return f"{shown}\n[Characters {offset} to {end} of {len(text)}.{more}]"


def reader(run: RunContext, receipts: Mapping[str, Receipt], page_bytes: int) -> Tool:
    """Reads only results that this conversation was shown the start of."""

    async def read(arguments: dict[str, Any], _: ToolContext) -> CallResult:
        result_id = arguments["id"]
        if result_id not in receipts or not is_page_receipt(receipts[result_id]):
            raise ToolError(f"No result in this conversation has the id {result_id!r}.")
        run_id, _colon, sequence = result_id.removeprefix(_PREFIX).rpartition(":")
        key = run_key(run.started.caller.tenant, run_id)
        if not (found := await run.runtime.store.journal.read(key, int(sequence) - 1, 1)):
            raise ToolError("That result is no longer stored.")
        text = found[0].call_finished.result.text
        return CallResult(text=page(text, result_id, int(arguments["offset"]), page_bytes))

    return Tool(
        name="read_result",
        description="Reads more of a tool result that was too long to show at once.",
        parameters=object_schema(
            "id", "offset", id={"type": "string"}, offset={"type": "integer", "minimum": 0}
        ),
        invoke=read,
        effect="read",
    )
