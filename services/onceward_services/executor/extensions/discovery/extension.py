"""Three fixed tools that stand for any number, so that the start of the prompt never changes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from onceward._internal.json import compact_json, to_json
from onceward._internal.retry import retry
from onceward._internal.rpc.transport import Response
from onceward.api.executor.v1.call_pb2 import Call, CallResult
from onceward.api.knowledge.v1 import tool_pb2 as api
from onceward.errors import OncewardError, ToolError
from onceward.tools.base import Tool, ToolContext
from onceward.tools.discovery import LISTING_UNKNOWN, MAX_QUERY_CHARACTERS, MAX_RESULTS
from onceward.tools.schemas import object_schema
from onceward.tools.wrapping import CALL
from onceward_services.executor.engine.calls.binding import ToolBinding
from onceward_services.executor.extensions.discovery.binding import (
    GUIDANCE,
    SEARCH,
    bind_discovered,
    scope_of,
)
from onceward_services.executor.extensions.discovery.listing import listing
from onceward_services.executor.programs.agent.extension import AgentExtension

_TEXT = {"type": "string"}


class DiscoveryExtension(AgentExtension):
    def tools(self) -> Sequence[Tool]:
        search = Tool(
            name=SEARCH,
            description=(
                "You have many more tools than are listed here. This finds them by what they do. "
                "If none of the candidates fits, search again in other words."
            ),
            parameters=object_schema(
                "query",
                query=_TEXT | {"maxLength": MAX_QUERY_CHARACTERS},
                limit={"type": "integer", "minimum": 1, "maximum": MAX_RESULTS},
            ),
            invoke=self._search,
            effect="read",
        )
        guidance = Tool(
            name=GUIDANCE,
            description=(
                "Reads a found tool's whole description, usage guidance and input schema. Use it "
                "when a search result says that there is more."
            ),
            parameters=object_schema("name", name=_TEXT),
            invoke=self._read,
            effect="read",
        )
        call = Tool(
            name=CALL,
            description=f"Calls a tool that {SEARCH} found, with arguments that fit its schema.",
            parameters=object_schema(
                "name", name=_TEXT, arguments={"type": "object", "additionalProperties": True}
            ),
            invoke=_never,
        )
        return [search, guidance, call]

    def bind(self, call: Call) -> ToolBinding:
        return bind_discovered(self.run, self.agent, call)

    async def _search(self, arguments: dict[str, Any], _: ToolContext) -> CallResult:
        assert self.agent.discover
        request = api.SearchToolsRequest(
            query=arguments["query"],
            limit=int(arguments.get("limit", 0)),
            embedder=self.agent.discover.embedder,
        )
        found = await self._ask(request, api.SearchToolsResponse)
        return _shown(
            tools=[*map(_card, found.tools)],
            authorized_total=found.authorized_total,
            returned_count=found.returned_count,
            matched_total=None,
        )

    async def _read(self, arguments: dict[str, Any], _: ToolContext) -> CallResult:
        request = api.ReadToolGuidanceRequest(name=arguments["name"])
        read = await self._ask(request, api.ReadToolGuidanceResponse)
        schema = _card(read.tool)["input_schema"]
        return _shown(guidance=read.text, truncated=read.truncated, input_schema=schema)

    async def _ask(
        self,
        request: api.SearchToolsRequest | api.ReadToolGuidanceRequest,
        response: type[Response],
    ) -> Response:
        """The tools travel only to a replica that has not seen this revision."""
        runtime = self.run.runtime
        scope = listing(runtime.catalog.tools, scope_of(self.run, self.agent))
        request.scope.listing.revision = scope.revision
        ask = partial(runtime.transport("knowledge").call, request, response)
        if not scope.tools:
            raise ToolError("There are no further tools for you.")
        while True:
            try:
                return await retry(ask)
            except OncewardError as error:
                if error.kind != LISTING_UNKNOWN or request.scope.listing.tools:
                    raise ToolError(error.message) from None
                request.scope.listing.tools.extend(scope.tools)


async def _never(*_: object) -> CallResult:
    raise AssertionError("Such a call is bound to the tool that it names before it is sent.")


def _card(card: api.ToolCard) -> dict[str, Any]:
    """Without what is false or of no use to a model, since every word is paid for."""
    fields = to_json(card).items()
    return {
        key: value for key, value in fields if value not in (False, None) and key != "fingerprint"
    }


def _shown(**fields: Any) -> CallResult:
    return CallResult(text=compact_json(fields).decode())
