"""Small helpers for conversation messages."""

from collections.abc import Iterable

from onceward.api.provider.v1.message_pb2 import SPEAKER_USER, Media, Message, ToolCall


def user_message(text: str, media: Iterable[Media] = ()) -> Message:
    message = Message(speaker=SPEAKER_USER)
    message.parts.add(text=text)
    for item in media:
        message.parts.add(media=item)
    return message


def text_of(message: Message) -> str:
    # A slice is quicker to go through than the field, whose iterator ends by raising.
    return "".join([part.text for part in message.parts[:]])


def calls_of(message: Message) -> list[ToolCall]:
    return [part.tool_call for part in message.parts[:] if part.HasField("tool_call")]


def clip(text: str, max_bytes: int) -> str:
    """The longest prefix that fits in so many bytes of UTF-8."""
    return text[:max_bytes].encode()[:max_bytes].decode(errors="ignore")
