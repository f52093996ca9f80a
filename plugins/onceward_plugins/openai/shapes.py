"""What Responses and Chat Completions write and read alike."""

from base64 import b64encode
from typing import Any

import orjson

from onceward.api.provider.v1.completion_pb2 import Completion, ModelSetup
from onceward.api.provider.v1.message_pb2 import Media, ToolDefinition
from onceward.driverkit.reader import record_usage
from onceward.driverkit.schemas import is_strict
from onceward.driverkit.wire import parameters_of


def function_of(tool: ToolDefinition, *, strict: bool) -> dict[str, Any]:
    """`strict` is always sent: left out, Responses turns it on and fills optional arguments."""
    parameters = parameters_of(tool)
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": parameters,
        "strict": strict and is_strict(parameters),
    }


def output_format(setup: ModelSetup) -> dict[str, Any]:
    schema = orjson.loads(setup.output_schema)
    return {"name": "output", "schema": schema, "strict": is_strict(schema)}


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{b64encode(media.data).decode()}"


def file_of(media: Media) -> dict[str, str]:
    return {"filename": media.name or "document.pdf", "file_data": data_url(media)}


def read_usage(
    completion: Completion, usage: dict[str, Any], inward: str, outward: str, *, with_cost: bool
) -> None:
    """The two formats differ only in what they call the input and the output."""
    cache = usage.get(f"{inward}_details") or {}
    record_usage(
        completion,
        usage.get(inward),
        usage.get(outward),
        cached=cache.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),
        written=cache.get("cache_write_tokens"),
        reasoning=(usage.get(f"{outward}_details") or {}).get("reasoning_tokens"),
    )
    # With the user's own upstream key, `cost` is only the gateway's fee.
    charged = usage.get("cost") if with_cost and not usage.get("is_byok") else None
    if isinstance(charged, int | float) and charged >= 0 and completion.HasField("usage"):
        completion.usage.cost_usd = charged
