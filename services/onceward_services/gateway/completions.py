"""OpenAI's Chat Completions, on which each agent and workflow is a model."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from aiohttp import web

from onceward._internal.json import to_json
from onceward._internal.messages import text_of
from onceward.api.executor.v1 import waiting_pb2
from onceward.api.executor.v1.requests_pb2 import WatchRunResponse
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_SUSPENDED, Run
from onceward.errors import FailedPrecondition
from onceward.journal.view import name_of
from onceward_services.gateway import wire
from onceward_services.gateway.chat_questions import question_of
from onceward_services.gateway.chat_runs import Exchange
from onceward_services.gateway.services import BACKEND, Services
from onceward_services.gateway.transcript import ChatRequest
from onceward_services.gateway.watching import target_named, targets, watch

routes = web.RouteTableDef()

_NEEDS = {
    waiting_pb2.WAITING_KIND_APPROVAL: "for a person to approve its call of {tool}",
    waiting_pb2.WAITING_KIND_RECONCILIATION: "for a person to look at it",
    waiting_pb2.WAITING_KIND_INCOMPATIBLE: "for a person to look at it",
}


@routes.get("/v1/models")
async def list_models(request: web.Request) -> web.Response:
    found = await targets(await request.app[BACKEND].services(request.headers))
    names = dict.fromkeys(name_of(each.target) for each in found)
    return wire.json_response({"object": "list", "data": [*map(_model, names)]})


@routes.get("/v1/models/{name:.+}")
async def get_model(request: web.Request) -> web.Response:
    services = await request.app[BACKEND].services(request.headers)
    target = await target_named(services, request.match_info["name"])
    return wire.json_response(_model(name_of(target)))


@routes.post("/v1/chat/completions")
async def complete(request: web.Request) -> web.StreamResponse:
    services = await request.app[BACKEND].services(request.headers)
    chat = await wire.read_body(request, ChatRequest)
    chat.check()
    exchange = Exchange(services, chat, request.headers)
    run = await exchange.begin()
    if chat.stream:
        chunks = _chunks(services, chat, exchange, run)
        return await wire.send_events(request, _with_status_in_error(chunks))
    async with aclosing(_steps(services, exchange)) as steps:
        run = [step.run async for step in steps if step.HasField("run")][-1]
    message = {"role": "assistant", "content": _reply(run, exchange)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    body = _head(run, "chat.completion") | {"choices": [choice], "usage": _usage(run)}
    return wire.json_response(body | _standing(run, exchange))


async def _steps(services: Services, exchange: Exchange) -> AsyncGenerator[WatchRunResponse, None]:
    record = exchange.record
    async with aclosing(watch(services, record.run_id, record.after_sequence)) as steps:
        async for step in steps:
            if step.HasField("run"):
                await exchange.replying(step.run)
            yield step


async def _chunks(
    services: Services, chat: ChatRequest, exchange: Exchange, run: Run
) -> AsyncGenerator[bytes, None]:
    head, shown = _head(run, "chat.completion.chunk"), _Shown()

    def chunk(delta: dict[str, str], finish: str | None = None, **more: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return wire.event(head | {"choices": [choice]} | more)

    yield chunk({"role": "assistant", "content": ""})
    async with aclosing(_steps(services, exchange)) as steps:
        async for step in steps:
            text = ""
            if step.HasField("run"):
                text = shown.become(_reply(run := step.run, exchange))
            elif step.HasField("delta"):
                text = shown.become(("" if step.delta.reset else shown.text) + step.delta.text)
            elif step.event.HasField("model_replied"):
                text = shown.become(text_of(step.event.model_replied.completion.message))
            if text:
                yield chunk({"content": text})
    yield chunk({}, "stop", **_standing(run, exchange))
    if chat.stream_options and chat.stream_options.include_usage:
        yield wire.event(head | {"choices": [], "usage": _usage(run)})
    yield b"data: [DONE]\n\n"


async def _with_status_in_error(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """Vercel's AI SDK retries a stream that fails before its text, unless `code` is a status."""
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
    except FailedPrecondition as error:
        yield wire.event({"error": wire.error_json(error)["error"] | {"code": "400"}})


class _Shown:
    """The protocol cannot take text back, so a reply that begins afresh is a new paragraph."""

    def __init__(self) -> None:
        self.text = ""
        self._sent = ""

    def become(self, text: str) -> str:
        """Returns what the client lacks."""
        self.text = text
        if self._sent.startswith(text):
            return ""
        lacking = text[len(self._sent) :] if text.startswith(self._sent) else f"\n\n{text}"
        self._sent = text
        return lacking


def _reply(run: Run, exchange: Exchange) -> str:
    if run.status == RUN_STATUS_COMPLETED:
        return run.output
    if run.status != RUN_STATUS_SUSPENDED:
        # Status 400, which no client retries: the run may have acted before it failed.
        raise FailedPrecondition(
            run.error.kind or "cancelled",
            f"Run {run.run_id}: {run.error.message or 'It was cancelled.'}",
            no_effect=run.error.no_effect,
            details={"run_id": run.run_id},
        )
    if question := question_of(run):
        return exchange.wording(question)
    first = run.waiting[0]
    if first.kind == waiting_pb2.WAITING_KIND_OUTAGE:
        # An error, since there is no answer, but not one that has the client start a second run.
        needed, details = first.tool or "its model", {"run_id": run.run_id}
        message = f"Run {run.run_id} waits for {needed}, and will go on by itself. {first.message}"
        if first.tool:
            raise FailedPrecondition("source_outage", message, details=details)
        raise FailedPrecondition("model_outage", message, details=details)
    need = _NEEDS.get(first.kind, "for something that is under way").format(tool=first.tool)
    return f"Run {run.run_id} waits {need}. It will then go on by itself."


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "onceward"}


def _head(run: Run, kind: str) -> dict[str, Any]:
    created = run.create_time.seconds
    return {"id": run.run_id, "object": kind, "created": created, "model": name_of(run.target)}


def _standing(run: Run, exchange: Exchange) -> dict[str, Any]:
    whole = to_json(run)
    about = {key: whole[key] for key in ("run_id", "status", "waiting", "citations")}
    return {"onceward": about | {"repeated": exchange.repeated}}


def _usage(run: Run) -> dict[str, Any]:
    usage = run.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_input_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
