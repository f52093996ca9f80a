"""The `webhook` callback."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.callbacks import Callback, CallbackFactory


@hookimpl
def onceward_callbacks() -> Mapping[str, CallbackFactory]:
    return {"webhook": _make}


def _make(options: Mapping[str, Any], _folder: Path) -> Callback:
    from onceward_plugins.webhook.callback import Webhook

    return Webhook(options)
