"""What logs, listings and notifications may show of a call."""

from onceward._internal.json import compact_json, fields_of
from onceward.api.executor.v1.call_pb2 import Call

HIDDEN = "[hidden]"
_PREVIEWED_ARGUMENTS = 6
_PREVIEWED_CHARACTERS = 60


def shown_arguments(call: Call) -> bytes:
    """The arguments as JSON. Of a sensitive tool's, only the names."""
    if not call.sensitive:
        return call.request.arguments
    return compact_json(dict.fromkeys(fields_of(call.request.arguments), HIDDEN))


def arguments_preview(call: Call) -> str:
    """One line, on which a long argument leaves room for those that follow it."""

    def shortened(name: str, value: object) -> str:
        text = f"{name}: {compact_json(value).decode()}"
        return text if len(text) <= _PREVIEWED_CHARACTERS else f"{text[:_PREVIEWED_CHARACTERS]}…"

    arguments = list(fields_of(shown_arguments(call)).items())
    return ", ".join(shortened(*each) for each in arguments[:_PREVIEWED_ARGUMENTS])
