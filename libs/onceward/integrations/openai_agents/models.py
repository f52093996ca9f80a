"""Model requests."""

from collections.abc import AsyncIterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import agents
import openai
from agents import Agent, Model, ModelResponse, ModelSettings, MultiProvider
from openai.types.responses import Response, ResponseCompletedEvent

from onceward.api.provider.v1.completion_pb2 import Completion, Usage
from onceward.driverkit.failures import stream_failure
from onceward.errors import ModelError
from onceward.integrations import chat_streams, recording
from onceward.integrations.openai_agents.scope import Scope, current
from onceward.integrations.openai_agents.tools import check_gated

_PARAMETERS = (
    "system_instructions",
    "input",
    "model_settings",
    "tools",
    "output_schema",
    "handoffs",
    "tracing",
)


class RecordedModel(Model):
    """Stands in for an agent's model. Outside a run on Onceward it only passes requests on."""

    def __init__(self, agent: Agent[Any]) -> None:
        chosen = agent.model  # A clone has the stand-in of the agent that it was made from.
        self._chosen: Model | str | None = (
            chosen._chosen if isinstance(chosen, RecordedModel) else chosen
        )
        self._agent_id = id(agent)

    @cached_property
    def _own(self) -> Model:
        chosen = self._chosen
        return chosen if isinstance(chosen, Model) else MultiProvider().get_model(chosen)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        if (scope := current()) is None:
            return await self._own.get_response(*args, **kwargs)
        response = await self._request(scope, args, kwargs)
        return ModelResponse(response.output, _counted(response), response.id or None)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if (scope := current()) is None:
            async for event in self._own.stream_response(*args, **kwargs):
                yield event
        else:
            response = await self._request(scope, args, kwargs)
            yield ResponseCompletedEvent(
                type="response.completed", response=response, sequence_number=0
            )

    def get_retry_advice(self, request: Any) -> Any:
        return None if current() else self._own.get_retry_advice(request)

    async def _request(self, scope: Scope, args: Any, kwargs: dict[str, Any]) -> Response:
        asked = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        check_gated(asked["tools"])
        settings: ModelSettings = asked["model_settings"]

        async def send() -> Completion:
            try:
                # Also if nobody may watch, since only a stream says why it ended.
                if self._agent_id in scope.speakers and scope.options.stream:
                    with chat_streams.checked() as seen:
                        return await self._streamed(asked, seen)
                response = await self._own.get_response(**asked)
                # The SDK does not say why a reply ended.
                is_full = 0 < (settings.max_tokens or 0) <= response.usage.output_tokens
                return _reply(response, was_stopped=is_full)
            except ModelError:
                raise
            except Exception as error:
                raise _failure(error) from error

        native = await recording.request_model(
            scope.ctx,
            send,
            vendor="",
            model=str(getattr(self._own, "model", type(self._own).__name__)),
            max_output_tokens=settings.max_tokens,
            is_shown=scope.speakers.get(self._agent_id, False),
        )
        return Response.model_construct(**native)

    async def _streamed(self, asked: dict[str, Any], seen: chat_streams.Seen) -> Completion:
        if (settings := asked["model_settings"]).include_usage is None:
            asked = asked | {"model_settings": replace(settings, include_usage=True)}
        whole = incomplete = None
        reported: openai.BaseModel | None = None
        try:
            async for event in self._own.stream_response(**asked):
                if event.type == "response.output_text.delta":
                    recording.show(event.delta)
                elif event.type == "response.reasoning_summary_text.delta":
                    recording.show(reasoning=event.delta)
                elif event.type == "response.completed":
                    whole = event.response
                elif event.type == "response.incomplete":
                    incomplete = event.response
                elif event.type == "response.failed":
                    reported = event.response.error
                elif event.type == "error":
                    reported = event
        except agents.ModelBehaviorError as error:
            if incomplete:
                return recording.cut_off(_usage(_counted(incomplete)))
            if "stream ended before" in error.message:
                raise recording.cut_stream() from error
            is_outage = reported is not None and _is_outage(reported.to_dict(warnings=False))
            raise recording.model_failure(error, None, is_unreachable=is_outage) from error
        if whole is None:
            raise recording.cut_stream()
        response = ModelResponse(whole.output, _counted(whole), whole.id)
        return _reply(response, was_stopped=seen.finish_reason in ("length", "content_filter"))


def _failure(error: Exception) -> ModelError:
    if isinstance(error, openai.APIStatusError):
        return recording.model_failure(error, error.status_code, is_unreachable=False)
    is_lost = isinstance(error, openai.APIConnectionError)
    is_in_stream = type(error) is openai.APIError and _is_outage(error.body)
    return recording.model_failure(error, None, is_unreachable=is_lost or is_in_stream)


def _is_outage(reported: object) -> bool:
    """For an error that arrived within a stream, and so has no HTTP status."""
    return stream_failure(reported).retryable


def _counted(response: Response) -> agents.Usage:
    if (used := response.usage) is None:
        return agents.Usage(requests=1)
    return agents.Usage(
        requests=1,
        input_tokens=used.input_tokens,
        input_tokens_details=used.input_tokens_details,
        output_tokens=used.output_tokens,
        output_tokens_details=used.output_tokens_details,
        total_tokens=used.total_tokens,
    )


def _usage(used: agents.Usage) -> Usage | None:
    if not used.total_tokens:
        return None
    return Usage(
        input_tokens=used.input_tokens,
        cached_input_tokens=used.input_tokens_details.cached_tokens,
        cache_write_tokens=used.input_tokens_details.cache_write_tokens,
        output_tokens=used.output_tokens,
        reasoning_tokens=used.output_tokens_details.reasoning_tokens,
    )


def _reply(response: ModelResponse, *, was_stopped: bool) -> Completion:
    used, output = response.usage, response.output
    has_calls = any(item.type == "function_call" for item in output)
    if was_stopped and has_calls:  # A call would get defaults for what it lacks.
        return recording.cut_off(_usage(used))
    native = {
        "id": response.response_id or "",
        "output": [item.model_dump(mode="json", exclude_unset=True) for item in output],
        "usage": {
            "input_tokens": used.input_tokens,
            "input_tokens_details": used.input_tokens_details.model_dump(),
            "output_tokens": used.output_tokens,
            "output_tokens_details": used.output_tokens_details.model_dump(),
            "total_tokens": used.total_tokens,
        },
    }
    return recording.reply(
        native,
        "".join(agents.ItemHelpers.extract_last_text(item) or "" for item in output),
        _usage(used),
        has_calls=has_calls,
        is_cut=was_stopped,
    )
