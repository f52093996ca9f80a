"""`onceward publish`."""

from pathlib import Path
from typing import Annotated

import typer

from onceward._internal.json import to_json
from onceward.client.asynchronous import AsyncClient
from onceward.spec.report import Report
from onceward_services.cli.common import Json, new_app
from onceward_services.cli.render.terminal import print_json, say, show
from onceward_services.host.validation.published import text_to_publish

app = new_app()


@app.command()
async def publish(
    spec: Annotated[Path, typer.Argument(help="Agents and workflows, and nothing else.")],
    name: Annotated[
        str | None,
        typer.Option(help="It replaces what had this name. The file's stem by default."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Add a spec's agents and workflows to the server in ONCEWARD_ADDRESS, for your tenant."""
    name = name or spec.stem
    report = Report(str(spec))
    text = text_to_publish(spec, report)
    for warning in report.warnings:
        say(f"warning: {warning}")
    async with AsyncClient() as client:
        targets = await client.publish(name, text)
    if as_json:
        print_json({"name": name, "targets": [to_json(target) for target in targets]})
        return
    show(f"Published '{name}'.")
    for target in targets:
        show(f"  agent {target.agent}" if target.agent else f"  workflow {target.workflow}")
