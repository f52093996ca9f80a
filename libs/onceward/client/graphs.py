"""`client.graphs`: the router, for a host that runs its own loop."""

import json
import sys
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from onceward._internal.clock import duration
from onceward._internal.ids import uuid7
from onceward.api.executor.v1.requests_pb2 import DrawRunRequest, DrawRunResponse
from onceward.api.router.v1 import requests_pb2 as api
from onceward.api.router.v1 import run_pb2
from onceward.api.router.v1.drawing_pb2 import Drawing, Explanation
from onceward.api.router.v1.provider_pb2 import (
    Bundle,
    GraphQuery,
    ProviderRef,
    ProviderSummary,
    SkillSummary,
)
from onceward.api.router.v1.route_pb2 import CodeLocation, Evaluation, ResourceLocation, Route
from onceward.client.base import BaseClient
from onceward.client.portal import Blocking, blocking
from onceward.errors import InvalidArgument

Json = dict[str, Any]
Provider = str | ProviderRef
"""A provider's id, or a reference to one version of it."""


class GraphState(TypedDict, total=False):
    entry: str
    facts: Mapping[str, Any]
    outcomes: Mapping[str, str]
    authorities: Iterable[str]
    workspace: str | None


def document(message: Message) -> Json:
    """Returns Agent Graph's JSON for a message.

    Args:
        message: An evaluation, a route or a location.
    """
    return MessageToDict(message, always_print_fields_with_no_presence=True)


class AsyncGraphs:
    """Asks the router for the next legal step of a graph, and keeps graph runs.

    Graph runs are returned as `agent-graph.run.v1` documents, and the rest as API messages.
    An error's `kind` is Agent Graph's code, such as `route-revision-stale`.

    Any method raises an `OncewardError` when its request fails: `Unavailable` if the server cannot
    be reached, and `Unauthenticated` or `PermissionDenied` if the token does not allow it.
    """

    def __init__(self, client: BaseClient) -> None:
        self._call, self._pages = client._call, client._pages

    async def publish(
        self, bundle: str | PathLike[str] | Bundle, *, unlisted: bool = False
    ) -> ProviderSummary:
        """Adds a graph provider for the tenant. It takes the operator role.

        Args:
            bundle: The folder that `onceward graph build` wrote, or its files as a `Bundle`.
            unlisted: Keep it only under its digest, and leave the current version as it is.

        Raises:
            InvalidArgument: The bundle is missing or not valid.
        """
        packed = bundle if isinstance(bundle, Bundle) else _read_bundle(Path(bundle))
        request = api.PublishBundleRequest(bundle=packed, unlisted=unlisted)
        return (await self._call(request, api.PublishBundleResponse)).provider

    async def providers(self) -> list[ProviderSummary]:
        """Returns the graph providers that the tenant can use."""
        request = api.ListProvidersRequest()
        return await self._pages(request, api.ListProvidersResponse, "providers", sys.maxsize)

    async def inspect(self, provider: Provider) -> Json:
        """Returns a description of all that a provider holds.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.InspectProviderRequest(provider=_ref(provider))
        return _decoded((await self._call(request, api.InspectProviderResponse)).inspection)

    async def evaluate(
        self, provider: Provider, graph: str, **state: Unpack[GraphState]
    ) -> Evaluation:
        """Returns a graph's status, and the steps that are legal next.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            graph: The graph's id.
            **state: The `entry`, `facts`, `outcomes`, `authorities` and `workspace` to evaluate it
                with.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.EvaluateRequest(query=_query(provider, graph, state))
        return (await self._call(request, api.EvaluateResponse)).evaluation

    async def route(
        self,
        provider: Provider,
        graph: str,
        route_id: str | None = None,
        *,
        revision: str | None = None,
        receipts: Mapping[str, Any] | None = None,
        **state: Unpack[GraphState],
    ) -> Route:
        """Returns one legal step in full, with what to read and what to run.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            graph: The graph's id.
            route_id: A step on offer. By default, the primary one.
            revision: If given, the request is refused unless this is still the revision.
            receipts: What has been read already, as an `agent-graph.resource-read-receipts.v1`
                document.
            **state: The `entry`, `facts`, `outcomes`, `authorities` and `workspace` to evaluate it
                with.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.ExpandRouteRequest(
            query=_query(provider, graph, state),
            route_id=route_id or "",
            revision=revision or "",
            receipts=_encoded(receipts),
        )
        return (await self._call(request, api.ExpandRouteResponse)).route

    async def explain(
        self, provider: Provider, graph: str, node: str, **state: Unpack[GraphState]
    ) -> Explanation:
        """Says why a node is, or is not, on offer.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            graph: The graph's id.
            node: The node's id.
            **state: The `entry`, `facts`, `outcomes`, `authorities` and `workspace` to evaluate it
                with.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.ExplainNodeRequest(query=_query(provider, graph, state), node=node)
        return (await self._call(request, api.ExplainNodeResponse)).explanation

    async def draw(self, provider: Provider, graph: str, **state: Unpack[GraphState]) -> Drawing:
        """Returns a graph's nodes and edges, with the state of each.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            graph: The graph's id.
            **state: The `entry`, `facts`, `outcomes`, `authorities` and `workspace` to evaluate it
                with.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.DrawGraphRequest(query=_query(provider, graph, state))
        return (await self._call(request, api.DrawGraphResponse)).drawing

    async def draw_run(self, run_id: str) -> DrawRunResponse:
        """Returns where the run of a `graph` workflow stands, with its facts and outcomes.

        Args:
            run_id: The run's id.

        Raises:
            NotFound: There is no such run, or it is another user's.
            FailedPrecondition: It is not the run of a graph.
        """
        return await self._call(DrawRunRequest(run_id=run_id), DrawRunResponse)

    async def locate(self, provider: Provider, resource: str) -> ResourceLocation:
        """Returns a resource's kind, digest and place, without its content.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            resource: The resource's id, or else its path.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.LocateResourceRequest(provider=_ref(provider), resource=resource)
        return (await self._call(request, api.LocateResourceResponse)).location

    async def read(self, provider: Provider, id: str, digest: str = "", *, file: str = "") -> bytes:
        """Returns the content of a static resource, a skill or a schema.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            id: Its id.
            digest: If given, the digest that its content must have.
            file: Another file of the skill's folder, to read instead.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.ReadResourceRequest(provider=_ref(provider), id=id, digest=digest, file=file)
        return (await self._call(request, api.ReadResourceResponse)).data

    async def materialize(
        self,
        provider: Provider,
        resource: str,
        revision: str,
        *,
        input: Any = None,
        timeout: float = 0,
        max_output_bytes: int = 0,
        max_error_bytes: int = 0,
    ) -> api.MaterializeResourceResponse:
        """Runs the command that produces a dynamic resource, and returns the content.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            resource: The resource's id, or else its path.
            revision: From the resource's location.
            input: JSON data for the command.
            timeout: In seconds. The default, and the most, is 30.
            max_output_bytes: The default, and the most, is 10 MiB.
            max_error_bytes: The default, and the most, is 1 MiB.

        Raises:
            NotFound: There is no such resource.
            FailedPrecondition: The revision is stale, or the command fails.
            PermissionDenied: The operator does not allow this provider's commands.
        """
        request = api.MaterializeResourceRequest(
            provider=_ref(provider),
            resource=resource,
            revision=revision,
            input=_encoded(input),
            timeout=duration(timeout),
            max_output_bytes=max_output_bytes,
            max_error_bytes=max_error_bytes,
        )
        return await self._call(request, api.MaterializeResourceResponse)

    async def codes(self, provider: Provider) -> Json:
        """Returns a provider's catalog of status, reason and diagnostic codes.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.ListCodesRequest(provider=_ref(provider))
        return _decoded((await self._call(request, api.ListCodesResponse)).catalog)

    async def code(self, provider: Provider, code: str) -> CodeLocation:
        """Returns what one code means, and where it is documented.

        Args:
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            code: The code.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        request = api.LocateCodeRequest(provider=_ref(provider), code=code)
        return (await self._call(request, api.LocateCodeResponse)).location

    async def skills(self, folder: str) -> list[SkillSummary]:
        """Returns the name and description of each Agent Skill in a folder.

        Args:
            folder: A name under `skill_folders` in the operator's spec.

        Raises:
            NotFound: There is no such folder.
        """
        request = api.ListSkillsRequest(folder=folder)
        return list((await self._call(request, api.ListSkillsResponse)).skills)

    async def read_skill(self, folder: str, id: str, *, file: str = "") -> bytes:
        """Returns a skill's SKILL.md.

        Args:
            folder: A name under `skill_folders` in the operator's spec.
            id: The skill's id.
            file: Another file of the skill's folder, to read instead.

        Raises:
            NotFound: There is no such folder, skill or file.
        """
        request = api.ReadSkillRequest(folder=folder, id=id, file=file)
        return (await self._call(request, api.ReadSkillResponse)).data

    async def start_run(
        self, name: str, provider: Provider, graph: str, **state: Unpack[GraphState]
    ) -> Json:
        """Starts a graph run that the router keeps, and returns it.

        Args:
            name: The graph run's name.
            provider: A graph provider's id, or a `ProviderRef` to one version of it.
            graph: The graph's id.
            **state: The `entry`, `facts`, `outcomes`, `authorities` and `workspace` to evaluate it
                with.

        Raises:
            NotFound: The provider, or what is named in it, does not exist.
        """
        query = _query(provider, graph, state)
        request = run_pb2.StartGraphRunRequest(name=name, query=query, request_id=uuid7())
        return _decoded((await self._call(request, run_pb2.StartGraphRunResponse)).run.document)

    async def get_run(self, name: str) -> Json:
        """Returns a graph run.

        Args:
            name: The graph run's name.

        Raises:
            NotFound: There is no such graph run.
        """
        request = run_pb2.GetGraphRunRequest(name=name)
        return _decoded((await self._call(request, run_pb2.GetGraphRunResponse)).run.document)

    async def status(self, name: str, provider: Provider = "") -> tuple[Json, Evaluation]:
        """Returns a graph run, and the steps that are legal next.

        Args:
            name: The graph run's name.
            provider: The version of the provider to use. By default, the current one.

        Raises:
            NotFound: There is no such graph run.
        """
        request = run_pb2.EvaluateGraphRunRequest(name=name, provider=_ref(provider))
        response = await self._call(request, run_pb2.EvaluateGraphRunResponse)
        return _decoded(response.run.document), response.evaluation

    async def record(
        self,
        name: str,
        key: str,
        outcome: str,
        detail: Mapping[str, Any] | None = None,
        *,
        revision: str = "",
        provider: Provider = "",
    ) -> Json:
        """Records a node's outcome, and returns the graph run.

        Args:
            name: The graph run's name.
            key: The node's key, from the route's `after_action`.
            outcome: Such as `completed` or `failed`.
            detail: JSON data to keep with it.
            revision: If given, the request is refused unless this is still the revision.
            provider: The version of the provider to use. By default, the current one.

        Raises:
            NotFound: There is no such graph run.
        """
        record = run_pb2.OutcomeRecord(key=key, outcome=outcome, detail=_encoded(detail))
        return await self._update(name, revision, provider, record=record)

    async def set_facts(
        self,
        name: str,
        facts: Mapping[str, Any],
        *,
        replace: bool = False,
        revision: str = "",
        provider: Provider = "",
    ) -> Json:
        """Merges facts into a graph run, and returns it.

        Args:
            name: The graph run's name.
            facts: JSON data.
            replace: Replace all its facts instead.
            revision: If given, the request is refused unless this is still the revision.
            provider: The version of the provider to use. By default, the current one.

        Raises:
            NotFound: There is no such graph run.
        """
        change = {"replace_facts" if replace else "merge_facts": _encoded(facts)}
        return await self._update(name, revision, provider, **change)

    async def set_authorities(self, name: str, authorities: Iterable[str]) -> Json:
        """Replaces what the user has delegated in a graph run, and returns it.

        Args:
            name: The graph run's name.
            authorities: The ids of the authorities.

        Raises:
            NotFound: There is no such graph run.
        """
        return await self._update(name, "", "", authorities=run_pb2.Authorities(ids=authorities))

    async def checkpoint(self, name: str, to: str) -> Json:
        """Saves a copy of a graph run, and returns the copy.

        Args:
            name: The graph run's name.
            to: The copy's name.

        Raises:
            NotFound: There is no such graph run.
        """
        request = run_pb2.CheckpointGraphRunRequest(name=name, checkpoint=to, request_id=uuid7())
        response = await self._call(request, run_pb2.CheckpointGraphRunResponse)
        return _decoded(response.run.document)

    async def resume(self, name: str, checkpoint: str) -> Json:
        """Starts a graph run from a checkpoint, and returns it.

        Args:
            name: The new run's name.
            checkpoint: The checkpoint's name.

        Raises:
            NotFound: There is no such graph run.
        """
        request = run_pb2.ResumeGraphRunRequest(
            name=name, checkpoint=checkpoint, request_id=uuid7()
        )
        return _decoded((await self._call(request, run_pb2.ResumeGraphRunResponse)).run.document)

    async def _update(self, name: str, revision: str, provider: Provider, **change: Any) -> Json:
        request = run_pb2.UpdateGraphRunRequest(
            name=name, revision=revision, provider=_ref(provider), request_id=uuid7(), **change
        )
        return _decoded((await self._call(request, run_pb2.UpdateGraphRunResponse)).run.document)


class Graphs(Blocking[AsyncGraphs]):
    """`AsyncGraphs` without the `await`."""

    publish = blocking(AsyncGraphs.publish)
    providers = blocking(AsyncGraphs.providers)
    inspect = blocking(AsyncGraphs.inspect)
    evaluate = blocking(AsyncGraphs.evaluate)
    route = blocking(AsyncGraphs.route)
    explain = blocking(AsyncGraphs.explain)
    draw = blocking(AsyncGraphs.draw)
    draw_run = blocking(AsyncGraphs.draw_run)
    locate = blocking(AsyncGraphs.locate)
    read = blocking(AsyncGraphs.read)
    materialize = blocking(AsyncGraphs.materialize)
    codes = blocking(AsyncGraphs.codes)
    code = blocking(AsyncGraphs.code)
    skills = blocking(AsyncGraphs.skills)
    read_skill = blocking(AsyncGraphs.read_skill)
    start_run = blocking(AsyncGraphs.start_run)
    get_run = blocking(AsyncGraphs.get_run)
    status = blocking(AsyncGraphs.status)
    record = blocking(AsyncGraphs.record)
    set_facts = blocking(AsyncGraphs.set_facts)
    set_authorities = blocking(AsyncGraphs.set_authorities)
    checkpoint = blocking(AsyncGraphs.checkpoint)
    resume = blocking(AsyncGraphs.resume)


def _ref(provider: Provider) -> ProviderRef:
    return ProviderRef(id=provider) if isinstance(provider, str) else provider


def _query(provider: Provider, graph: str, state: GraphState) -> GraphQuery:
    return GraphQuery(
        provider=_ref(provider),
        graph=graph,
        entry=state.get("entry", ""),
        facts=_encoded(state.get("facts")),
        outcomes=state.get("outcomes"),
        authorities=state.get("authorities"),
        workspace=state.get("workspace") or "",
    )


def _encoded(value: Any) -> bytes:
    return b"" if value is None else json.dumps(value).encode()


def _decoded(source: bytes) -> Json:
    return dict(json.loads(source))


def _read_bundle(folder: Path) -> Bundle:
    bundle = Bundle(manifest="manifest.json")
    if not (folder / bundle.manifest).is_file():
        raise InvalidArgument(
            "file-missing", f"{folder} has no {bundle.manifest}. Run `onceward graph build` first."
        )
    for file in folder.rglob("*"):
        if file.is_file() and not file.is_symlink():
            bundle.files.add(path=file.relative_to(folder).as_posix(), data=file.read_bytes())
    return bundle
