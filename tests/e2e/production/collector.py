"""An OTLP collector on loopback."""

from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collected:
    def __init__(self):
        self.raw = b""
        self.url = ""

    @property
    def spans(self):
        """Each with the name of its service."""
        return [
            (attributes(batch.resource)["service.name"], span)
            for batch in ExportTraceServiceRequest.FromString(self.raw).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


@asynccontextmanager
async def collector():
    collected = Collected()

    async def export(request):
        body = await request.read()
        collected.raw += body
        return web.Response(content_type="application/x-protobuf")

    app = web.Application()
    app.add_routes([web.post("/v1/traces", export)])
    async with TestServer(app) as server:
        collected.url = str(server.make_url(""))
        yield collected
