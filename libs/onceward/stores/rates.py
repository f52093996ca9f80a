"""Rate limits, kept where every replica sees them."""

from collections.abc import Mapping
from typing import Protocol

from onceward.tools.base import RateLimit


class RateStore(Protocol):
    async def take(self, limits: Mapping[str, RateLimit]) -> float:
        """Counts one call against all of these named limits and returns zero, or against none.

        Then it returns the seconds after which to ask again. Windows slide, by the store's clock.
        """
