"""Tools from a server in any language that implements ToolService."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.tools.base import ToolSource, ToolSourceFactory


@hookimpl
def onceward_tool_sources() -> Mapping[str, ToolSourceFactory]:
    return {"grpc": open_source}


def open_source(options: Mapping[str, Any], _: Path) -> AbstractAsyncContextManager[ToolSource]:
    from onceward_plugins.grpc.source import opened

    return opened(options)
