"""An MCP server that lists its tools two at a time. Run as a script, it speaks over stdio."""

import asyncio
import json
import os
from pathlib import Path

import mcp_types as types
from mcp import MCPError
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

HINTS = {"echo": {"read_only_hint": True}, "put": {"idempotent_hint": True}}


def text(value):
    return types.CallToolResult(content=[types.TextContent(text=value)])


def build(calls, *, legacy=False):
    names = ["echo", "put", "picture", "refuse", "crash", "exit", "grow", "about", "large"]
    if Path("without-put").exists():
        names.remove("put")
    bus = InMemorySubscriptionBus()

    async def list_tools(_, params):
        start = int(params.cursor) if params and params.cursor else 0
        tools = [
            types.Tool(name=name, input_schema={"type": "object"}, annotations=HINTS.get(name))
            for name in names[start : start + 2]
        ]
        following = str(start + 2) if start + 2 < len(names) else None
        return types.ListToolsResult(tools=tools, next_cursor=following)

    async def call_tool(context, params):
        calls.append(params.name)
        match params.name:
            case "picture":
                image = types.ImageContent(data="iVBORw==", mime_type="image/png")
                return types.CallToolResult(content=[image], structured_content={"width": 1})
            case "refuse":
                return types.CallToolResult(content=text("No such order.").content, is_error=True)
            case "crash":
                raise MCPError(types.INTERNAL_ERROR, "The database went away")
            case "exit":
                os._exit(1)
            case "grow":
                names.append("grown")
                await bus.publish(ToolsListChanged())
                if legacy:
                    await context.session.send_tool_list_changed()
            case "about":
                return text(json.dumps({"pid": os.getpid(), "env": dict(os.environ)}))
            case "large":
                return text("é" * 1_000_000)
        key = params.meta["onceward/idempotency-key"]
        return text(json.dumps({"arguments": params.arguments, "key": key}))

    return Server(
        "test",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=ListenHandler(bus),
    )


async def main():
    server = build([])
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, options)


if __name__ == "__main__":
    asyncio.run(main())
