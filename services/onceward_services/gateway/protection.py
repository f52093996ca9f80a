"""What keeps other sites out: checks of Host and Origin, and the headers of every response."""

import ipaddress
from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from onceward.errors import PermissionDenied

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses every assignment of a string to innerHTML and its like.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# The files hold nobody's data, and each widget has a list of origins of its own.
_OPEN_TO_OTHER_ORIGINS = ("/static/", "/widget/", "/widget.js")


def same_site_only(hosts: Collection[str]) -> Middleware:
    known = {host.lower() for host in hosts}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if not (host in known or _is_ours(_without_port(host), known)):
            raise PermissionDenied(
                "host_not_allowed",
                f"This gateway does not answer to the name '{host[:100]}'. If it should, add the "
                "name to ONCEWARD_GATEWAY_HOSTS.",
            )
        origin = request.headers.get("Origin")
        foreign = origin is not None and origin.lower().partition("://")[2] not in {host, *known}
        if foreign and not request.path.startswith(_OPEN_TO_OTHER_ORIGINS):
            raise PermissionDenied(
                "origin_not_allowed", "Pages of other origins may not call this."
            )
        return await handler(request)

    return check


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _is_ours(name: str, known: Collection[str]) -> bool:
    """Anyone can point a name of their own at this machine. Nobody can do so with an address."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name in known
    return True


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    is_file = isinstance(response, web.FileResponse)
    response.headers["Cache-Control"] = "no-cache" if is_file else "no-store"
    if is_file:  # The widget imports modules from its host's page.
        response.headers["Access-Control-Allow-Origin"] = "*"
