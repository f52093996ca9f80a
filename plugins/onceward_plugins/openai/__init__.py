"""The `openai` driver: Responses and Chat Completions, and the servers that imitate them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.drivers import Driver, DriverFactory, Preset, Provider


@hookimpl
def onceward_drivers() -> Mapping[str, DriverFactory]:
    return {"openai": make_driver}


@hookimpl
def onceward_presets() -> Mapping[str, Preset]:
    from onceward_plugins.openai.presets import PRESETS

    return PRESETS


def make_driver(provider: Provider) -> Driver:
    from onceward_plugins.openai.driver import OpenAiDriver

    return OpenAiDriver(provider)
