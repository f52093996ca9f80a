"""The `anthropic` driver: the Messages API."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.drivers import Driver, DriverFactory, Preset, Provider


@hookimpl
def onceward_drivers() -> Mapping[str, DriverFactory]:
    return {"anthropic": make_driver}


@hookimpl
def onceward_presets() -> Mapping[str, Preset]:
    from onceward.drivers import Preset

    return {
        "anthropic": Preset(
            {
                "driver": "anthropic",
                "base_url": "https://api.anthropic.com",
                "price_list": "anthropic",
            },
            credentials={"api_key_env": "ANTHROPIC_API_KEY"},
            url_variables=["ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"],
        )
    }


def make_driver(provider: Provider) -> Driver:
    from onceward_plugins.anthropic.driver import AnthropicDriver

    return AnthropicDriver(provider)
