"""`onceward serve`."""

import asyncio
import logging
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from onceward.client.connection import Setup
from onceward.errors import InvalidArgument
from onceward.settings import Settings
from onceward_services.cli.common import execute, new_app, say
from onceward_services.host.host import SERVICES, Host
from onceward_services.host.logs import JsonFormatter, TextFormatter, log_with
from onceward_services.host.server import serve as serve_grpc

app = new_app()


@app.command()
def serve(
    spec: Annotated[Path | None, typer.Argument(help="The agents, tools and providers.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"Serve only: {', '.join(SERVICES)}.")
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = "127.0.0.1:7433",
    monitor: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve probes and metrics over HTTP.")
    ] = None,
) -> None:
    """Serve over gRPC until SIGTERM or Ctrl-C, then hand runs over and stop."""
    execute(_serve(spec, only or list(SERVICES), listen, monitor))


async def _serve(spec: Path | None, wanted: list[str], listen: str, monitor: str | None) -> None:
    for unknown in set(wanted) - set(SERVICES):
        raise InvalidArgument(
            "unknown_service", f"--only takes {', '.join(SERVICES)}, not '{unknown}'."
        )
    services = [service for service in SERVICES if service in wanted]
    # A service that is served here is also called here, even if replicas share their variables.
    settings = Settings.from_environment().model_copy(
        update={f"{service}_address": None for service in services}
    )
    announce = _set_up_log(settings)
    async with Host(Setup(settings, spec), server=True, serving=services) as host:
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, host.draining.set)
        if monitor:
            from onceward_services.host.monitor import start_monitor

            announce(f"Probes are at http://{await start_monitor(host, monitor)}")
        if "executor" in services:
            from onceward_services.host.environment import environment

            await environment(host)  # First, so that all of the spec's faults are told at once.
        await serve_grpc(
            host,
            services,
            listen,
            lambda address: announce(f"Serving {', '.join(services)} on {address}"),
        )


def _set_up_log(settings: Settings) -> Callable[[str], None]:
    """Returns how to say where the server is, which is said at any level."""
    logging.getLogger("onceward").setLevel(settings.log_level.upper())
    if settings.log_format == "text":
        log_with(TextFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        return say
    log_with(JsonFormatter())
    announcements = logging.getLogger("onceward.serve")
    announcements.setLevel(logging.INFO)
    return announcements.info
