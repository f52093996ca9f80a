"""The Redis client, and its errors as ours."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from onceward.errors import Unavailable
from onceward.secrets import protect

TIMEOUT = 2.0


class Connection:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        protect(unquote(parts.password or ""))
        self._name = parts.netloc.rpartition("@")[2] or parts.path
        # One retry replaces a connection that a restart broke. Callers have their own loops.
        self.client: Any = redis.asyncio.from_url(
            url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, retry=Retry(NoBackoff(), 1)
        )
        # Channels are shared by all of a server's numbered databases, unlike keys.
        self.prefix = f"onceward:{self.client.connection_pool.connection_kwargs.get('db', 0)}:"

    @contextmanager
    def reachable(self) -> Iterator[None]:
        """A cancel that was dropped inside takes effect at the end, so keep that near."""
        task = asyncio.current_task()
        cancels = task.cancelling() if task else 0
        try:
            yield
        except (redis.RedisError, OSError) as error:
            raise Unavailable(
                "redis_unavailable", f"Cannot use Redis at {self._name}: {error}"
            ) from None
        # The client sends under `wait_for`, which on Python 3.11 drops a cancel that comes late.
        if task and task.cancelling() > cancels:
            raise asyncio.CancelledError
