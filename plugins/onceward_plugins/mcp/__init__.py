"""Tools from an MCP server, over stdio or streamable HTTP."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onceward.errors import needs_extra
from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.tools.base import ToolSource, ToolSourceFactory


@hookimpl
def onceward_tool_sources() -> Mapping[str, ToolSourceFactory]:
    return {"mcp": open_source}


def open_source(
    options: Mapping[str, Any], folder: Path
) -> AbstractAsyncContextManager[ToolSource]:
    with needs_extra("mcp"):
        from onceward_plugins.mcp.source import opened

    return opened(options, folder)
