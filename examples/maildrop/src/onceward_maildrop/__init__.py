"""Email through a Maildir. Every command imports this module, so the work is imported late."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onceward import hookimpl

if TYPE_CHECKING:
    from onceward.callbacks import Callback, CallbackFactory
    from onceward.tools.base import ToolSource, ToolSourceFactory


@hookimpl
def onceward_tool_sources() -> Mapping[str, ToolSourceFactory]:
    return {"maildrop": _open_source}


@hookimpl
def onceward_callbacks() -> Mapping[str, CallbackFactory]:
    return {"maildrop": _make_callback}


@asynccontextmanager
async def _open_source(options: Mapping[str, Any], folder: Path) -> AsyncIterator[ToolSource]:
    from onceward_maildrop.tools import MailTools

    yield MailTools(options, folder)


def _make_callback(options: Mapping[str, Any], folder: Path) -> Callback:
    from onceward_maildrop.notices import Notices

    return Notices(options, folder)
