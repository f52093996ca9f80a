"""The tool `send_email`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onceward import DidNotHappen, Happened, ToolContext, ToolError, tool
from onceward.spec.options import read_options
from onceward.tools.base import Tool
from onceward_maildrop.outbox import Outbox, OutboxOptions

_ADDRESS = re.compile(r"[\w.+-]+@([\w.-]+)", re.ASCII)


class Options(OutboxOptions):
    domains: tuple[str, ...]
    """The only ones that agents may write to."""


class MailTools:
    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        self._options = read_options(Options, options)
        self._outbox = Outbox(self._options, folder)

    async def tools(self) -> Sequence[Tool]:
        domains = [domain.lower() for domain in self._options.domains]

        @tool(effect="write", timeout=10)
        def send_email(to: str, subject: str, body: str, context: ToolContext) -> str:
            """Sends an email in plain text.

            Args:
                to: One address, with no name.
            """
            if not (address := _ADDRESS.fullmatch(to)) or address[1].lower() not in domains:
                raise ToolError(f"Give one address at {' or '.join(domains)}.")
            try:
                message = self._outbox.compose(to, subject, body)
            except ValueError:
                raise ToolError("The subject must be one line.") from None
            self._outbox.drop(context.idempotency_key, message)
            return "Sent."

        @send_email.reconciler
        def find_email(context: ToolContext) -> Happened | DidNotHappen:
            sent = self._outbox.holds(context.idempotency_key)
            return Happened("Sent.") if sent else DidNotHappen()

        # A run is pinned to the target, so none goes on to look for its mail in another outbox.
        return [replace(send_email.as_tool(), target=self._options.path)]
