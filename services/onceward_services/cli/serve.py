"""`onceward serve`."""

import asyncio
import logging
import signal
from pathlib import Path
from typing import Annotated

import typer

from onceward.client.connection import Setup
from onceward.errors import InvalidArgument
from onceward.settings import Settings
from onceward_services.cli.common import execute, new_app, say
from onceward_services.host.host import SERVICES, Host
from onceward_services.host.server import serve as serve_grpc

app = new_app()


@app.command()
def serve(
    spec: Annotated[Path | None, typer.Argument(help="The agents, tools and providers.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"Serve only: {', '.join(SERVICES)}.")
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = "127.0.0.1:7433",
) -> None:
    """Serve over gRPC until SIGTERM or Ctrl-C, then hand runs over and stop."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("onceward").setLevel(logging.INFO)
    execute(_serve(spec, only or list(SERVICES), listen))


async def _serve(spec: Path | None, wanted: list[str], listen: str) -> None:
    for unknown in set(wanted) - set(SERVICES):
        raise InvalidArgument(
            "unknown_service", f"--only takes {', '.join(SERVICES)}, not '{unknown}'."
        )
    services = [service for service in SERVICES if service in wanted]
    # A service that is served here is also called here, even if replicas share their variables.
    settings = Settings.from_environment().model_copy(
        update={f"{service}_address": None for service in services}
    )
    async with Host(Setup(settings, spec), server=True) as host:
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, host.draining.set)
        if "executor" in services:
            from onceward_services.host.environment import environment

            await environment(host)  # First, so that all of the spec's faults are told at once.
        await serve_grpc(
            host,
            services,
            listen,
            lambda address: say(f"Serving {', '.join(services)} on {address}"),
        )
