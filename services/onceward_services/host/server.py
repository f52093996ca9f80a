"""The gRPC server: listen, serve, and drain when asked to stop."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Sequence

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from onceward.errors import FailedPrecondition, InvalidArgument
from onceward.rpc.wire import SIZE_OPTIONS
from onceward_services.host.host import Host
from onceward_services.host.methods import bind, contract
from onceward_services.host.servicer import handlers
from onceward_services.host.tokens import Tokens

_OPTIONS = [
    *SIZE_OPTIONS,
    # Otherwise a second server would share the port and take half the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    # The default drops calls at random when a thousand arrive at once.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
]


async def serve(
    host: Host, services: Sequence[str], listen: str, on_ready: Callable[[str], None]
) -> None:
    """Serves until `host.draining` is set. `on_ready` gets the address, with the port it chose."""
    tokens = Tokens(host.settings)
    check_listen_address(listen, protected=tokens.required)
    server = grpc.aio.server(options=_OPTIONS)
    port = server.add_insecure_port(listen)

    names = [contract(service).full_name for service in services]
    for service, name in zip(services, names, strict=True):
        server.add_generic_rpc_handlers(
            [handlers(name, bind(service, await host.core(service)), tokens)]
        )
    checks = health.aio.HealthServicer()
    for name in names:
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )

    await server.start()
    on_ready(f"{listen.rpartition(':')[0]}:{port}")
    try:
        await host.draining.wait()
    finally:
        await checks.enter_graceful_shutdown()
        stopping = [server.stop(host.settings.drain_timeout)]
        if "executor" in services:
            stopping.append((await host.core("executor")).drain())
        await asyncio.gather(*stopping)


def check_listen_address(listen: str, *, protected: bool) -> None:
    """Refuses an address that is malformed, taken, or open to others while no token is needed."""
    name, _, port = listen.rpartition(":")
    if not (name and port.isdecimal() and int(port) < 2**16):
        raise InvalidArgument(
            "invalid_address", f"'{listen}' is not HOST:PORT, as in 127.0.0.1:7433."
        )
    try:
        found = socket.getaddrinfo(name.strip("[]"), int(port), type=socket.SOCK_STREAM)
        if not protected and not all(ipaddress.ip_address(a[4][0]).is_loopback for a in found):
            raise InvalidArgument(
                "tokens_required",
                f"Refusing to listen on {listen} without tokens, since anyone who can reach it "
                "could run agents. Set ONCEWARD_TOKENS, or listen on 127.0.0.1.",
            )
        # gRPC would only say that it failed, after several lines of its own log.
        socket.create_server(found[0][4], family=found[0][0]).close()
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise FailedPrecondition(
            "cannot_listen", f"Cannot listen on {listen}: {reason}. Choose another with --listen."
        ) from None
