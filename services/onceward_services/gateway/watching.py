"""Following a run, for the doors that show a conversation and not a journal."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from onceward._internal.retry import RECONNECT_SECONDS, Backoff
from onceward.api.executor.v1 import requests_pb2 as api
from onceward.api.executor.v1.run_pb2 import Target
from onceward.errors import NotFound, Unavailable, suggestion
from onceward.journal.view import name_of
from onceward_services.gateway.services import Services


async def targets(services: Services) -> list[api.TargetSummary]:
    return list((await services.call(api.ListTargetsRequest(), api.ListTargetsResponse)).targets)


async def target_named(services: Services, name: str) -> Target:
    """An agent or, where there is none of that id, a workflow."""
    known = {name_of(each.target): each.target for each in reversed(await targets(services))}
    if name not in known:
        raise NotFound(
            "model_not_found",
            f"There is no agent or workflow '{name[:200]}'.{suggestion(name, known)}",
        )
    return known[name]


async def watch(
    services: Services, run_id: str, after: int = 0, *, follow: bool = False
) -> AsyncGenerator[api.WatchRunResponse, None]:
    """Goes on at another executor when one leaves. The last step holds the run, at rest."""
    backoff = Backoff(RECONNECT_SECONDS)
    while True:
        request = api.WatchRunRequest(run_id=run_id, after_sequence=after, follow=follow)
        try:
            async with aclosing(services.stream(request, api.WatchRunResponse)) as steps:
                async for step in steps:
                    after = step.event.sequence or after
                    yield step
            return
        except Unavailable as error:
            await backoff.after(error)
