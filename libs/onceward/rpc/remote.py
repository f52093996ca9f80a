"""The transport over gRPC."""

import copy
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, Self

import grpc
from google.protobuf.message import Message
from pydantic import SecretStr

from onceward.api.common.v1.identity_pb2 import Identity
from onceward.rpc.transport import Response, method_path
from onceward.rpc.wire import SIZE_OPTIONS, Metadata, error_from_rpc, identity_headers
from onceward.secrets import protect

_OPTIONS = [
    *SIZE_OPTIONS,
    # Spread calls over every address that the name resolves to.
    ("grpc.lb_policy_name", "round_robin"),
    # Notice a peer that vanished in the middle of a long stream.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_retries", 0),
]


class RemoteTransport:
    def __init__(self, address: str, token: SecretStr | None = None) -> None:
        self.address = address
        self._channel = grpc.aio.insecure_channel(address, _OPTIONS)
        secret = protect(token.get_secret_value().strip()) if token else None
        self._bearer: Metadata = (("authorization", f"Bearer {secret}"),) if secret else ()
        self._headers: Metadata = self._bearer
        self._stubs: dict[type[Message], Any] = {}

    def acting_as(self, identity: Identity) -> Self:
        other = copy.copy(self)
        other._headers = self._bearer + identity_headers(identity)
        return other

    async def call(self, request: Message, response: type[Response]) -> Response:
        try:
            reply: Response = await self._start("unary_unary", request, response)
        except grpc.aio.AioRpcError as failure:
            raise error_from_rpc(failure, self.address) from None
        return reply

    def stream(self, request: Message, response: type[Response]) -> AsyncGenerator[Response, None]:
        return self._replies("unary_stream", request, response)

    def exchange(
        self, requests: AsyncIterator[Message], response: type[Response]
    ) -> AsyncGenerator[Response, None]:
        return self._replies("stream_stream", requests, response)

    async def close(self) -> None:
        await self._channel.close()

    def _start(self, shape: str, request: object, response: type[Message]) -> Any:
        if response not in self._stubs:
            self._stubs[response] = getattr(self._channel, shape)(
                method_path(response), lambda sent: sent.SerializeToString(), response.FromString
            )
        return self._stubs[response](request, metadata=self._headers)

    async def _replies(
        self, shape: str, request: object, response: type[Response]
    ) -> AsyncGenerator[Response, None]:
        call = self._start(shape, request, response)
        try:
            async for reply in call:
                yield reply
        except grpc.aio.AioRpcError as failure:
            raise error_from_rpc(failure, self.address) from None
        finally:
            call.cancel()
