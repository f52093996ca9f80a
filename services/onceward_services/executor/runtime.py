"""What the parts of an executor share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from onceward.drivers import Models
from onceward.rpc.transport import Transport
from onceward.settings import Settings
from onceward.stores.store import Store

if TYPE_CHECKING:
    from onceward_services.executor.catalog import Catalog
    from onceward_services.executor.cluster.courier import Courier
    from onceward_services.executor.cluster.hub import Hub
    from onceward_services.executor.environment import Environment
    from onceward_services.executor.learning.cache import CorrectionCache
    from onceward_services.executor.quotas import Quotas
    from onceward_services.executor.runs.held import HeldRun

Observer = Callable[["HeldRun"], object]
"""Makes a fold that sees the events which this executor commits while it holds that run."""


@dataclass(frozen=True, kw_only=True)
class Runtime:
    holder: str
    """This executor's name, which no other process has had or will have."""
    settings: Settings
    store: Store
    models: Models
    transport: Callable[[str], Transport]
    """Reaches another service, by name."""
    environment: Environment
    catalog: Catalog
    hub: Hub
    courier: Courier
    quotas: Quotas | None = None
    observers: Sequence[Observer] = ()
    corrections: dict[str, CorrectionCache] = field(default_factory=dict)
    """By tenant."""
    stragglers: dict[tuple[str, str], asyncio.Task[None]] = field(default_factory=dict)
    """Calls, by run key and slot, that were given up on and are still going."""
