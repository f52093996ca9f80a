"""What the parts of an executor share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from onceward._internal.clock import Clock
from onceward._internal.rpc.transport import Transport
from onceward._internal.settings import Settings
from onceward.drivers import Models
from onceward.stores.services.executor import ExecutorStore
from onceward_services.executor.engine.catalog import DefinitionCatalog
from onceward_services.executor.engine.environment import Environment
from onceward_services.executor.engine.event_bus import EventBus
from onceward_services.executor.engine.pacing import ConditionThrottle
from onceward_services.executor.engine.quotas import Quotas
from onceward_services.executor.engine.state_reader import StateReader
from onceward_services.executor.engine.wake_notifier import WakeNotifier


@dataclass(frozen=True, kw_only=True)
class Runtime:
    holder: str
    """This executor's name, which no other process has had or will have."""
    settings: Settings
    clock: Clock
    store: ExecutorStore
    models: Models
    transport: Callable[[str], Transport]
    """Reaches another service, by name."""
    environment: Environment
    catalog: DefinitionCatalog
    event_bus: EventBus
    notifier: WakeNotifier
    quotas: Quotas
    state_reader: StateReader
    condition_throttle: ConditionThrottle = field(default_factory=ConditionThrottle)
    thread_limits: WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = field(
        default_factory=WeakValueDictionary
    )
    """By tenant and program, on how many threads its runs may run their own code."""
    is_embedded: bool = False
    opening: tuple[float, float] = (0, 0)
    """When its host began, and when that had opened the store."""
    abandoned_calls: dict[tuple[str, str], asyncio.Task[None]] = field(default_factory=dict)
    """Calls, by run key and slot, that were given up on and are still going."""
