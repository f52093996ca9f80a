"""The `scripted` driver: a model that says what it was told to, for tests and examples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.drivers import Driver, DriverFactory, Provider


@hookimpl
def onceward_drivers() -> Mapping[str, DriverFactory]:
    return {"scripted": make_driver}


def make_driver(provider: Provider) -> Driver:
    from onceward_plugins.scripted.driver import ScriptedDriver

    return ScriptedDriver(provider)
