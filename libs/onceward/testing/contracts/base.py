"""What the suites share."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import pytest

from onceward.plugins import Plugins

T = TypeVar("T")

PATIENCE = 60.0
"""Seconds. It is generous, since it only ends a test that has failed."""


class Contract:
    """A suite finds the plugin as Onceward does, so it tests the entry point and the hook too."""

    pytestmark = pytest.mark.asyncio

    plugins: Sequence[object] = ()
    """Modules or objects to use beside the installed plugins."""

    @pytest.fixture
    def registry(self) -> Plugins:
        return Plugins(extra=self.plugins)

    @pytest.fixture
    def folder(self, tmp_path: Path) -> Path:
        """What relative paths in options start from."""
        return tmp_path


def missing(suite: object, what: str) -> NotImplementedError:
    return NotImplementedError(f"{type(suite).__name__} must define {what}.")


async def eventually(find: Callable[[], Awaitable[T | None]], what: str) -> T:
    deadline = asyncio.get_running_loop().time() + PATIENCE
    while not (found := await find()):
        if asyncio.get_running_loop().time() > deadline:
            pytest.fail(f"Gave up waiting for {what}.")
        await asyncio.sleep(0.02)
    return found


def present(value: T | None) -> T:
    if value is None:
        pytest.fail("Expected a value, and got None.")
    return value
