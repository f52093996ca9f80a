"""`onceward validate`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from onceward._internal.settings import Settings
from onceward.client.connection import Setup
from onceward.spec.problems import Problem, SpecError
from onceward_services.cli.common import Json, new_app
from onceward_services.cli.exit_codes import BAD_USAGE, DONE
from onceward_services.cli.render.terminal import print_json, say, show
from onceward_services.host.host import Host
from onceward_services.host.wiring.environment import Builder
from onceward_services.host.wiring.specs import spec_so_far

app = new_app()


@app.command()
async def validate(
    spec: Annotated[Path, typer.Argument(help="The spec to check.")], as_json: Json = False
) -> int:
    """Check a spec. It opens the tool sources, and needs no key, model or database."""
    try:
        async with Host(Setup(Settings.from_environment(), spec), server=False) as host:
            loaded = await spec_so_far(host)
            built = await Builder(host, loaded, needs_secrets=False).build()
        loaded.report.raise_errors()
    except SpecError as error:
        _tell(error.problems, error.warnings, as_json)
        return BAD_USAGE
    _tell([], loaded.report.warnings, as_json)
    if not as_json:
        found = {
            "agent": len(built.definitions.agents_by_id),
            "workflow": len(built.definitions.workflows_by_id),
            "tool": len(built.tools),
        }
        counts = (f"{count} {noun}{'s' * (count != 1)}" for noun, count in found.items())
        show(f"{spec} is valid: {', '.join(counts)}.")
    return DONE


def _tell(errors: Sequence[Problem], warnings: Sequence[Problem], as_json: bool) -> None:
    if as_json:
        print_json({"errors": [*map(asdict, errors)], "warnings": [*map(asdict, warnings)]})
        return
    for warning in warnings:
        say(f"warning: {warning}")
    for error in errors:
        say(f"error: {error} [{error.kind}]")
