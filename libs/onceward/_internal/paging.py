"""Page sizes and tokens, shared by every list."""

import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from onceward._internal.limits import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE
from onceward.errors import InvalidArgument

Page = TypeVar("Page")


def page_size(requested: int, default: int = DEFAULT_PAGE_SIZE) -> int:
    if requested < 0:
        raise InvalidArgument("invalid_request", "page_size cannot be negative.")
    return min(requested or default, MAX_PAGE_SIZE)


def page_token(*position: Any) -> str:
    return base64.urlsafe_b64encode(json.dumps(position).encode()).decode()


def read_page_token(token: str, *types: type) -> list[Any]:
    """The position in a token, which must have been made from values of these types."""
    try:
        position = json.loads(base64.urlsafe_b64decode(token))
    except (ValueError, RecursionError):
        position = None
    if not isinstance(position, list) or tuple(map(type, position)) != types:
        raise InvalidArgument("invalid_page_token", "The page token did not come from this list.")
    return position


async def pages(
    call: Callable[[Any, type[Page]], Awaitable[Any]], request: Any, response: type[Page]
) -> AsyncIterator[Page]:
    """Each page of a list in turn. It keeps its place in the request's `page_token`."""
    while True:
        yield (page := await call(request, response))
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
