"""The `gemini` driver: Google's own API, on the Gemini endpoint or on Vertex AI."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.drivers import Driver, DriverFactory, Preset, Provider


@hookimpl
def onceward_drivers() -> Mapping[str, DriverFactory]:
    return {"gemini": make_driver}


@hookimpl
def onceward_presets() -> Mapping[str, Preset]:
    from onceward.drivers import Preset

    google = {"driver": "gemini", "price_list": "google"}
    gemini = Preset(
        {**google, "base_url": "https://generativelanguage.googleapis.com/v1beta"},
        credentials={"api_key_env": ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "auth": "key_or_google"},
        url_variables=["GEMINI_API_URL"],
    )
    vertex = Preset(
        {**google, "vertex": True}, credentials={"auth": "google"}, url_variables=["GEMINI_API_URL"]
    )
    return {"gemini": gemini, "google": gemini, "vertex": vertex}


def make_driver(provider: Provider) -> Driver:
    from onceward_plugins.gemini.driver import GeminiDriver

    return GeminiDriver(provider)
