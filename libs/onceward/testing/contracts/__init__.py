"""The suites that plugins must pass. Subclass one as `Test...`, and fill in what it asks for."""

# ruff: noqa: E402 - pytest can only rewrite the asserts of modules that are not imported yet.
from onceward.errors import needs_extra

with needs_extra("testing"):
    import pytest
    import pytest_asyncio as _  # noqa: F401

pytest.register_assert_rewrite(
    *(f"{__name__}.{name}" for name in ("callbacks", "coordination", "drivers", "sources", "store"))
)

from onceward.testing.contracts.callbacks import CallbackContract
from onceward.testing.contracts.coordination import CoordinatorContract
from onceward.testing.contracts.drivers import DriverContract, HttpDriverContract
from onceward.testing.contracts.sources import ToolSourceContract
from onceward.testing.contracts.store import StoreContract

__all__ = [
    "CallbackContract",
    "CoordinatorContract",
    "DriverContract",
    "HttpDriverContract",
    "StoreContract",
    "ToolSourceContract",
]
