"""What became of a request."""

import aiohttp

from onceward.errors import OncewardError


async def kind_of(request):
    """The kind of its error, or `ok`."""
    try:
        await request
    except OncewardError as error:
        return error.kind
    return "ok"


async def becomes(request, kind):
    return await kind_of(request) == kind


async def fetch(url):
    async with aiohttp.request("GET", url) as response:
        return response.status, await response.text()
