"""What an MCP tool returned, as a call's result."""

import json
from base64 import b64decode

import mcp_types as types

from onceward.api.executor.v1.call_pb2 import CallResult
from onceward.api.provider.v1.message_pb2 import Media
from onceward.secrets import redact


def call_result(result: types.CallToolResult) -> CallResult:
    """Never raises: by now the call has taken effect."""
    pieces = [_piece(block) for block in result.content]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    if not texts and result.structured_content is not None:
        texts = [json.dumps(result.structured_content, ensure_ascii=False)]
    media = [piece for piece in pieces if isinstance(piece, Media)]
    return CallResult(text=redact("\n".join(texts)), media=media)


def _piece(block: types.ContentBlock) -> str | Media:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ImageContent | types.AudioContent):
        return _media(block.data, block.mime_type, "")
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return resource.text
    return _media(resource.blob, resource.mime_type or "application/octet-stream", resource.uri)


def _media(encoded: str, media_type: str, name: str) -> str | Media:
    try:
        return Media(media_type=media_type, data=b64decode(encoded), name=name)
    except ValueError:
        return f"[Content of type {media_type} was dropped: it is not valid base64.]"
