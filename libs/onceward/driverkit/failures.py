"""One taxonomy for what vendors say when a call fails."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from onceward.driverkit.encoding import dumps, loads
from onceward.errors import ModelError
from onceward.secrets import redact

_RETRYABLE = {"rate_limit", "overloaded", "server", "timeout", "malformed_reply"}
_LONGEST_WAIT = 24 * 3600.0

# Tried in order on the error's codes and message, and before the status, which says less.
_SIGNS = {
    "billing": "insufficient_quota|billing_(error|hard_limit|not_active)|credit balance is too low"
    "|insufficient (balance|credits)|reached your specified .{0,20}usage limits",
    "context_overflow": "context_length_exceeded|prompt is too long|input token count.{0,40}exceeds"
    "|maximum context length|exceed_context_size|context size has been exceeded|request_too_large"
    "|exceeds? (the )?(available )?context (window|limit|size)|reduce the length of the messages",
    "refusal": "content_filter|content_policy_violation|invalid_prompt",
    "authentication": "authentication_error|invalid_api_key|api key not valid|api key expired",
    "output_cutoff": "failed to parse tool call arguments as json.*(missing closing|end of input)",
    "malformed_reply": "tool_use_failed|output_parse_failed",
    "overloaded": "overloaded_error|server_is_overloaded",
    "rate_limit": "rate_limit_(error|exceeded)|too_many_requests",
}
_BY_STATUS = {
    401: "authentication",
    402: "billing",
    403: "permission",
    404: "not_found",
    408: "timeout",
    409: "server",
    413: "context_overflow",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}
# An error inside a stream has no status, but its type may stand for one.
_STATUS_BY_TYPE = {"invalid_request_error": 400, "permission_error": 403, "not_found_error": 404}


def http_failure(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    try:
        reported = loads(body)
    except (ValueError, RecursionError):
        reported = body.decode(errors="replace")
    error = _failure(_unwrapped(reported), status, f"HTTP {status}")
    # A gateway that gave up waiting cannot know whether the model went on.
    error.no_effect = status not in (502, 504, 524) and error.kind != "output_cutoff"
    error.details["status"] = str(status)
    if (wait := _hinted_wait(headers)) is not None:
        error.retry_after = wait
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        error.retryable = advice == "true" and error.kind not in ("billing", "context_overflow")
    return error


def stream_failure(reported: Any) -> ModelError:
    """For an error that arrived under HTTP 200."""
    fields = _unwrapped(reported)
    code = str(fields.get("status_code") or fields.get("code"))
    status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else None
    status = status or _STATUS_BY_TYPE.get(str(fields.get("type")), 500)
    return _failure(fields, status, "The stream failed")


def cut_stream() -> ModelError:
    return ModelError("stream", "The stream ended before the reply did.", retryable=True)


def malformed_reply(cause: str) -> ModelError:
    return ModelError("malformed_reply", f"The reply is not usable: {cause}.", retryable=True)


def unknown_stop(reason: object) -> ModelError:
    return ModelError("unknown_stop", f"The reply ended with '{reason}', so it may not be whole.")


def _unwrapped(reported: Any) -> dict[str, Any]:
    if isinstance(reported, list) and reported:
        reported = reported[0]
    if isinstance(reported, dict) and isinstance(reported.get("error"), dict):
        reported = reported["error"]
    return reported if isinstance(reported, dict) else {"message": reported}


def _failure(fields: dict[str, Any], status: int, lead: str) -> ModelError:
    said = fields.get("message") or fields.get("error") or fields.get("detail")
    text = str(said if said is not None else dumps(fields).decode())
    # OpenRouter's own message is generic, and the upstream's is in its metadata.
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):
        text += f": {metadata['raw']}"
    text = " ".join(redact(text).split())[:2000]
    signs = f"{fields.get('code')} {fields.get('type')} {text}".lower()
    usual = _BY_STATUS.get(status, "server" if status >= 500 else "invalid_request")
    kind = next((kind for kind, sign in _SIGNS.items() if re.search(sign, signs)), usual)
    # A limit on tokens a minute is worded both ways, and only the status says if waiting will help.
    if status in (413, 429) and kind in ("context_overflow", "rate_limit"):
        kind = usual

    details = dumps(fields.get("details")).decode()
    if kind == "rate_limit" and re.search(r'"quotaId":"[^"]*PerDay', details):
        kind = "billing"
    delay = re.search(r'"retryDelay":"(\d{1,5}(\.\d+)?)s"', details)
    return ModelError(
        kind,
        f"{lead}: {text[:600] or 'no reason given'}",
        retryable=kind in _RETRYABLE,
        retry_after=float(delay[1]) if delay else None,
    )


def _hinted_wait(headers: Mapping[str, str]) -> float | None:
    for name, seconds in (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        ("retry-after", lambda value: parsedate_to_datetime(value).timestamp() - time.time()),
    ):
        with suppress(KeyError, ValueError, OverflowError):
            return min(max(0.0, float(seconds(headers[name]))), _LONGEST_WAIT)
    return None
