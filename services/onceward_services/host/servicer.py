"""Serves any service's methods over gRPC: authenticate, call the core, translate errors."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any, NoReturn

import grpc

from onceward.errors import OncewardError
from onceward.rpc.wire import error_trailers
from onceward_services.host.methods import Method
from onceward_services.host.tokens import Tokens

log = logging.getLogger("onceward.server")


def handlers(service: str, methods: Sequence[Method], tokens: Tokens) -> grpc.GenericRpcHandler:
    return grpc.method_handlers_generic_handler(
        service, {method.name: _handler(method, tokens) for method in methods}
    )


def _handler(method: Method, tokens: Tokens) -> Any:
    async def invoke(request: Any, context: Any) -> Any:
        return method.invoke(await tokens.caller(dict(context.invocation_metadata())), request)

    async def single(request: Any, context: Any) -> Any:
        try:
            return await (await invoke(request, context))
        except Exception as error:
            await _abort(context, method, error)

    async def streaming(request: Any, context: Any) -> AsyncIterator[Any]:
        try:
            async with aclosing(await invoke(request, context)) as replies:
                async for reply in replies:
                    yield reply
        except Exception as error:
            await _abort(context, method, error)

    shape = "_".join(
        "stream" if s else "unary" for s in (method.streams_requests, method.streams_responses)
    )
    return getattr(grpc, f"{shape}_rpc_method_handler")(
        streaming if method.streams_responses else single,
        method.request.FromString,
        method.response.SerializeToString,
    )


async def _abort(context: Any, method: Method, error: Exception) -> NoReturn:
    if not isinstance(error, OncewardError):
        log.error("%s failed", method.name, exc_info=error)
        error = OncewardError("internal", f"{method.name} failed. The server's log has the cause.")
    await context.abort(*error_trailers(error))
    raise AssertionError("abort() always raises")
