"""Traces and metrics. Both are made from committed events, and imported only when they are on."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from onceward.errors import needs_extra

if TYPE_CHECKING:
    from onceward_services.host.host import Host
    from onceward_services.host.telemetry.otlp import Spans
    from onceward_services.host.telemetry.prometheus import Metrics


async def spans(host: Host) -> Spans | None:
    async def start() -> Spans:
        with needs_extra("tracing"):
            from onceward_services.host.telemetry.otlp import Spans

        alone = host.is_server and len(host.serving) == 1
        made = Spans(host.settings, f"onceward-{host.serving[0]}" if alone else "onceward")
        host.stack.push_async_callback(asyncio.to_thread, made.close)
        return made

    return await host.once("spans", start) if host.settings.otlp_endpoint else None


async def metrics(host: Host) -> Metrics | None:
    async def start() -> Metrics:
        with needs_extra("metrics"):
            from onceward_services.host.telemetry.prometheus import Metrics

        return Metrics()

    return await host.once("metrics", start) if host.settings.metrics and host.is_server else None
