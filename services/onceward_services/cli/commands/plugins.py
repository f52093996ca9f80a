"""`onceward plugins`."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from onceward._internal.json import to_json
from onceward._internal.settings import Settings
from onceward.plugins import Plugin, Plugins
from onceward_services.cli.common import Json, new_app, show_table
from onceward_services.cli.exit_codes import DONE, FAILED
from onceward_services.cli.render.terminal import print_json, say, show
from onceward_services.cli.templates import scaffold

app = new_app(group="List plugins, and start a new one.")


@app.command("list")
async def list_plugins(as_json: Json = False) -> int:
    """Show each installed plugin and what it offers. Exits with 1 if one has a fault."""
    plugins = Plugins(Settings.from_environment().plugins)
    offers = plugins.survey()
    found = sorted(plugins.found.values(), key=lambda each: (each.origin, each.name))
    described = [_described(plugin, offers[plugin.name]) for plugin in found]
    errors = dict.fromkeys(plugin.error.message for plugin in found if plugin.error)
    if as_json:
        print_json({"plugins": described})
    else:
        rows = [row for plugin in described for row in _rows(plugin)]
        show_table(["PLUGIN", "ORIGIN", "VERSION", "STATUS", "OFFERS"], rows, empty="None.")
        for message in errors:
            say(f"error: {message}")
    return FAILED if errors else DONE


@app.command()
async def new(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"{', '.join(scaffold.KINDS)}.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="What a spec or URL will call it.")],
    as_json: Json = False,
) -> None:
    """Write a working plugin with its tests, into the new folder onceward-NAME."""
    folder, files = scaffold.write(kind, name, Path())
    steps = [f"pip install -e './{folder}[test]'", f"pytest {folder}"]
    if as_json:
        print_json({"folder": str(folder), "files": [*map(str, files)], "next": steps})
    else:
        show("\n  ".join(["Wrote:", *map(str, files)]) + "\n  ".join(["\nNext:", *steps]))


def _described(plugin: Plugin, offers: dict[str, list[str]]) -> dict[str, Any]:
    status = "excluded" if plugin.excluded else "ok"
    return {
        "name": plugin.name.partition(":")[2],
        "origin": plugin.origin,
        "version": plugin.version,
        "status": plugin.error.kind.removeprefix("plugin_") if plugin.error else status,
        "hooks": offers,
        "error": to_json(plugin.error.to_proto()) if plugin.error else None,
    }


def _rows(plugin: dict[str, Any]) -> list[list[str]]:
    first = [plugin[key] for key in ("name", "origin", "version", "status")]
    lines = [
        line
        for hook, names in plugin["hooks"].items()
        for line in textwrap.wrap(
            f"{hook.removeprefix('onceward_')}: {', '.join(names)}", 50, subsequent_indent="  "
        )
    ]
    return [[*([""] * 4 if at else first), line] for at, line in enumerate(lines or [""])]
