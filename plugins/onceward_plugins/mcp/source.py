"""Lists and calls an MCP server's tools, and connects again when the server has restarted."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, MCPError

from onceward.api.executor.v1.call_pb2 import CallResult
from onceward.errors import OncewardError, ToolError, Unavailable
from onceward.spec.options import read_options
from onceward.tools.base import EffectName, LeftOut, NotSent, OutcomeUnknown, Tool, ToolContext
from onceward.tools.options import LIST_TIMEOUT, all_pages
from onceward.tools.schemas import without_wording
from onceward_plugins.mcp.connection import Connection
from onceward_plugins.mcp.results import call_result
from onceward_plugins.mcp.transports import Connect, Options, TurnedAway, transport

IDEMPOTENCY_KEY = "onceward/idempotency-key"
_NOT_RUN = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, TurnedAway)


@asynccontextmanager
async def opened(given: Mapping[str, Any], folder: Path) -> AsyncIterator["McpSource"]:
    options = read_options(Options, given)
    source = McpSource(options, transport(options, folder))
    try:
        yield source
    finally:
        await source.close()


class McpSource:
    def __init__(self, options: Options, connect: Connect) -> None:
        self._options = options
        self._connect = connect
        self._connections: list[Connection] = []
        """The last is the current one. The others may still be closing."""
        self._listed_on: Connection | None = None
        self._listing = asyncio.Lock()
        self._listed: dict[str, types.Tool] = {}
        self._tools: Sequence[Tool | LeftOut] = ()
        self._changed = asyncio.Event()

    async def tools(self) -> Sequence[Tool | LeftOut]:
        async with self._listing:
            await self._list()
        return self._tools

    async def changed(self) -> None:
        # Not every server announces its changes.
        with suppress(TimeoutError):
            async with asyncio.timeout(self._options.refresh):
                await self._changed.wait()
        self._changed.clear()

    async def close(self) -> None:
        for connection in self._connections:
            connection.end()
            await asyncio.wait([connection.task])

    def _connection(self) -> Connection:
        if not self._connections or self._connections[-1].ended:
            self._connections = [old for old in self._connections if not old.task.done()]
            self._connections.append(Connection(self._connect, self._changed.set))
        return self._connections[-1]

    async def _list(self, *, may_reconnect: bool = True) -> Connection:
        connection = self._connection()
        try:
            async with asyncio.timeout(LIST_TIMEOUT):
                tools = await all_pages(partial(_page, await connection.client()))
        except OncewardError:
            raise
        except Exception as error:
            cause = _cause(error)
            # A session that has worked may have calls under way, which ending it would lose.
            if _session_lost(cause) or connection is not self._listed_on:
                connection.end()
            if _session_lost(cause) and may_reconnect:
                return await self._list(may_reconnect=False)
            raise Unavailable("source_unavailable", self._describe(cause)) from None
        self._listed_on = connection
        if (listed := {tool.name: tool for tool in tools}) != self._listed:
            if self._listed:
                self._changed.set()
            self._listed, self._tools = listed, [self._tool(tool) for tool in listed.values()]
        return connection

    def _tool(self, listed: types.Tool) -> Tool | LeftOut:
        if listed.execution and listed.execution.task_support == "required":
            return LeftOut(listed.name, "needs_tasks", "It runs only as an MCP task.")
        effect, reason = self._effect(listed)
        return Tool(
            name=listed.name,
            description=listed.description or listed.title or "",
            parameters=listed.input_schema,
            invoke=partial(self._call, listed),
            effect=effect,
            effect_reason=reason,
            timeout=self._options.timeout,
            target=f"mcp {self._options.server} {listed.name}",
        )

    def _effect(self, listed: types.Tool) -> tuple[EffectName, str]:
        hints = listed.annotations or types.ToolAnnotations()
        if not (hints.read_only_hint or hints.idempotent_hint):
            return "write", "its server does not hint that it is safe to repeat"
        hint = "read-only" if hints.read_only_hint else "idempotent"
        if not self._options.trust_hints:
            return "write", f"its {hint} hint counts only with `trust_hints: true`"
        return "read" if hints.read_only_hint else "idempotent", f"its {hint} hint is trusted"

    async def _call(
        self,
        listed: types.Tool,
        arguments: dict[str, Any],
        context: ToolContext,
        *,
        may_reconnect: bool = True,
    ) -> CallResult:
        connection = await self._ready_for(listed)
        client = await connection.client()
        meta: Any = {IDEMPOTENCY_KEY: context.idempotency_key}
        try:
            result = await client.call_tool(listed.name, arguments, meta=meta)
        except MCPError as error:
            cause = _cause(error)
            if _session_lost(cause):
                connection.end()
                if may_reconnect:
                    return await self._call(listed, arguments, context, may_reconnect=False)
            if isinstance(cause, _NOT_SENT):
                raise NotSent(self._describe(cause)) from None
            if error.code in _NOT_RUN:
                raise ToolError(error.message) from None
            raise OutcomeUnknown(self._describe(cause)) from None
        if result.is_error:
            raise ToolError(call_result(result).text or "The tool reported an error.")
        return call_result(result)

    async def _ready_for(self, listed: types.Tool) -> Connection:
        """A restarted server may be another version, so its list is read before any call."""
        if (connection := self._connection()) is not self._listed_on:
            try:
                async with self._listing:
                    if (connection := self._connection()) is not self._listed_on:
                        connection = await self._list()
            except OncewardError as error:
                raise NotSent(error.message) from None
        now = self._listed.get(listed.name)
        if now is not listed and not (now and self._behaviour(now) == self._behaviour(listed)):
            raise NotSent(f"The server has changed or withdrawn '{listed.name}'.")
        return connection

    def _behaviour(self, listed: types.Tool) -> object:
        return self._effect(listed)[0], without_wording(listed.input_schema)

    def _describe(self, cause: BaseException) -> str:
        problem = "it did not answer in time" if isinstance(cause, TimeoutError) else str(cause)
        return f"The MCP server `{self._options.server}` failed: {problem or repr(cause)}."


async def _page(client: Client, cursor: str | None) -> tuple[Sequence[types.Tool], str | None]:
    page = await client.list_tools(cursor=cursor)
    return page.tools, page.next_cursor


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error


def _session_lost(cause: BaseException) -> bool:
    return isinstance(cause, TurnedAway) and cause.session_lost
