"""What sources that talk to a server share: options, credentials and paged lists."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    StringConstraints,
)

from onceward.errors import FailedPrecondition, InvalidArgument
from onceward.secrets import read_secret
from onceward.spec.base import Seconds, SpecModel
from onceward.tools.base import DEFAULT_TIMEOUT

T = TypeVar("T")

CONNECT_TIMEOUT = 5.0
LIST_TIMEOUT = 60.0
MAX_TOOLS = 50_000
HEADER_NAME = r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must begin with http:// or https:// and a host")
    if parts.username is not None:
        raise ValueError("it may not hold credentials; use `token_env` or `headers_env`")
    return url


HttpUrl = Annotated[str, AfterValidator(_http_url)]
_HeaderName = Annotated[str, StringConstraints(pattern=HEADER_NAME)]


class ServerOptions(SpecModel):
    token_env: str | None = Field(None, description="The variable that holds a bearer token.")
    headers: dict[_HeaderName, str] = {}
    headers_env: dict[_HeaderName, str] = Field({}, description="Each names a secret's variable.")
    timeout: Seconds = Field(DEFAULT_TIMEOUT, description="For tools that declare none.")

    def credentials(self) -> dict[str, str]:
        """The headers of every request, with names in lower case."""
        headers = self.headers | {name: secret(key) for name, key in self.headers_env.items()}
        if self.token_env:
            headers["authorization"] = f"Bearer {secret(self.token_env)}"
        for name, value in headers.items():
            if not fits_header(value):
                raise InvalidArgument("invalid_options", f"The header {name} {UNFIT_FOR_HEADER}")
        return {name.lower(): value for name, value in headers.items()}


UNFIT_FOR_HEADER = "may not hold a control character, or begin or end with a space."


def fits_header(value: str) -> bool:
    """Whether a server would read back exactly this value."""
    return value == value.strip() and not _CONTROL.search(value)


def secret(variable: str) -> str:
    if not (value := read_secret(variable)):
        raise FailedPrecondition("missing_secret", f"Set the variable {variable}.")
    return value


async def all_pages(
    read: Callable[[str | None], Awaitable[tuple[Sequence[T], str | None]]],
) -> list[T]:
    """Follows a server's list of tools to its end. `read` gives a page and the next token."""
    tools: list[T] = []
    tokens: set[str | None] = set()
    token = None
    while token not in tokens and max(len(tools), len(tokens)) <= MAX_TOOLS:
        tokens.add(token)
        page, token = await read(token)
        tools += page
        if not token and len(tools) <= MAX_TOOLS:
            return tools
    raise FailedPrecondition(
        "too_many_tools", f"Its list of tools goes round in a circle, or passes {MAX_TOOLS:,}."
    )
