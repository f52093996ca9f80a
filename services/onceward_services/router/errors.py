"""Failures and diagnostics, under Agent Graph's codes."""

from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]
"""One of Agent Graph's documents, or a part of one."""


class GraphError(Exception):
    """Not an OncewardError, so that local commands start without protobuf. The service converts."""

    def __init__(self, code: str, message: str, diagnostics: Sequence[Json] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.diagnostics = list(diagnostics)


def diagnostic(code: str, message: str, severity: str = "error", **more: Any) -> Json:
    return {"code": code, "severity": severity, "message": message, **more}
