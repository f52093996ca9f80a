"""`onceward init`."""

import os
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from onceward.errors import FailedPrecondition
from onceward_services.cli.common import Json, new_app
from onceward_services.cli.render.terminal import print_json, show

STARTER = ("agents.yaml", "tools.py")

app = new_app()


@app.command()
async def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Made if need be.")] = Path(),
    as_json: Json = False,
) -> None:
    """Write a small agent to start from. It runs with no key, and overwrites nothing."""
    paths = [folder / name for name in STARTER]
    if taken := [str(path) for path in paths if os.path.lexists(path)]:
        raise FailedPrecondition(
            "file_exists",
            f"Nothing was written, so as not to overwrite {' and '.join(taken)}. "
            "Name another folder: onceward init DIR",
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.write_bytes(
                (files("onceward_services.cli.templates") / "starter" / path.name).read_bytes()
            )
    except OSError as error:
        raise FailedPrecondition(
            "io", f"Cannot write {error.filename}: {error.strerror}."
        ) from None
    command = f'onceward run {shlex.quote(str(paths[0]))} "Please refund order A-1001"'
    if as_json:
        print_json({"files": [*map(str, paths)], "next": command})
    else:
        show(f"Wrote {paths[0]} and {paths[1]}. Next:\n\n  {command}")
