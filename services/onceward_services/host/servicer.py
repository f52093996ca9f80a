"""Serves any service's methods over gRPC: authenticate, call the core, translate errors."""

import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any, NoReturn

import grpc

from onceward import tracing
from onceward.authentication import TRUST_SECONDS
from onceward.errors import OncewardError
from onceward.rpc.wire import error_trailers
from onceward_services.host.methods import Method
from onceward_services.host.tokens import Tokens

log = logging.getLogger("onceward.server")


class Servicer:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens

    def handlers(self, service: str, methods: Sequence[Method]) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(
            service, {method.name: self._handler(method) for method in methods}
        )

    def _handler(self, method: Method) -> Any:
        tokens = self.tokens

        async def single(request: Any, context: Any) -> Any:
            try:
                return await method.invoke(await tokens.caller(_headers(context)), request)
            except Exception as error:
                await _abort(context, method, error)

        async def streaming(request: Any, context: Any) -> AsyncIterator[Any]:
            try:
                headers, checked = _headers(context), time.monotonic()
                async with aclosing(
                    method.invoke(await tokens.caller(headers), request)
                ) as replies:
                    async for reply in replies:
                        if time.monotonic() > checked + TRUST_SECONDS:
                            await tokens.holder(headers)
                            checked = time.monotonic()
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


def _headers(context: Any) -> dict[str, str]:
    headers = dict(context.invocation_metadata())
    if traceparent := headers.get("traceparent"):
        tracing.adopt(traceparent)
    return headers


async def _abort(context: Any, method: Method, error: Exception) -> NoReturn:
    if not isinstance(error, OncewardError):
        log.error("%s failed", method.name, exc_info=error)
        error = OncewardError("internal", f"{method.name} failed. The server's log has the cause.")
    await context.abort(*error_trailers(error))
    raise AssertionError("abort() always raises")
