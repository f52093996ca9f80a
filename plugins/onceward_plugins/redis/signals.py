"""Signals over Pub/Sub: a channel for each executor, and one for all."""

from collections.abc import AsyncIterator

from onceward_plugins.redis.connection import TIMEOUT, Connection


class RedisSignals:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _channel(self, executor: str | None) -> str:
        return f"{self._connection.prefix}signals:{executor or 'all'}"

    async def send(self, to: str | None, payload: bytes) -> None:
        with self._connection.reachable():
            await self._connection.client.publish(self._channel(to), payload)

    async def receive(self, executor: str) -> AsyncIterator[bytes]:
        with self._connection.reachable():
            async with self._connection.client.pubsub(ignore_subscribe_messages=True) as channels:
                with self._connection.reachable():
                    await channels.subscribe(self._channel(executor), self._channel(None))
                while True:
                    if message := await channels.get_message(timeout=TIMEOUT / 2):
                        yield message["data"]
