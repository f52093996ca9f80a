"""Starting runs."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from onceward._internal.budgets import AMOUNTS
from onceward._internal.clock import seconds_of, timestamp
from onceward._internal.identity import check_name
from onceward._internal.ids import sha256
from onceward._internal.json import enum_value, parse_json
from onceward._internal.limits import MAX_INPUT_BYTES
from onceward._internal.messages import text_of, user_message
from onceward.api.common.v1.identity_pb2 import ROLE_CALLER, Identity
from onceward.api.executor.v1 import requests_pb2 as api
from onceward.api.executor.v1 import run_pb2
from onceward.api.executor.v1.event_pb2 import Event, RunStarted
from onceward.api.executor.v1.run_pb2 import BusyPolicy, Run, Target
from onceward.api.executor.v1.waiting_pb2 import (
    VERDICT_RETRY,
    WAITING_KIND_INCOMPATIBLE,
    WAITING_KIND_OUTAGE,
    Decision,
)
from onceward.errors import Conflict, InvalidArgument, OncewardError, Unavailable
from onceward.spec.checks import schema_fault
from onceward.spec.frameworks import FrameworkAgentSpec
from onceward.spec.setup import model_setup
from onceward.spec.structure import agents_under
from onceward.spec.workflows import PythonSpec, Runnable
from onceward.stores.keys import root_key, run_key
from onceward_services.executor.engine.catalog import PinnedDefinition
from onceward_services.executor.engine.sessions import session_key
from onceward_services.executor.rpc.access import new_run_id
from onceward_services.executor.rpc.base import Methods


class StartMethods(Methods):
    async def start_run(
        self, caller: Identity, request: api.StartRunRequest
    ) -> api.StartRunResponse:
        _check(caller, request)
        started = RunStarted(
            run_id=new_run_id(request.run_id),
            caller=Identity(tenant=caller.tenant, user=caller.user, roles=[ROLE_CALLER]),
            target=request.target,
            input=user_message(request.input, request.media),
            session_id=request.session_id,
            budget=request.budget,
            variables=request.variables,
            knowledge_delivery=request.knowledge_delivery,
            read_only=request.read_only,
            end_user=request.end_user,
            output_schema=request.output_schema,
            context=request.context,
        )
        started.request_digest = request_digest(started)
        run, created = await self.create_or_attach(
            caller, started, partial(self._create, started, request.if_busy)
        )
        return api.StartRunResponse(run=run, created=created)

    async def create_or_attach(
        self, caller: Identity, started: RunStarted, create: Callable[[], Awaitable[Run | None]]
    ) -> tuple[Run, bool]:
        """Makes a run, unless `create` finds its id taken. Also returns whether it made one.

        Whatever stands in the way of a new run, a repeated request still finds its own. So no
        refusal says that nothing was done while the first request's run is at work.
        """
        key = run_key(caller.tenant, started.run_id)
        while twin := self.creating.get(key):
            await twin.wait()
        self.creating[key] = asyncio.Event()
        try:
            if run := await create():
                return run, True
        except OncewardError:
            if not await self._exists(key):
                raise
        finally:
            self.creating.pop(key).set()
        return await self._attach(caller, started), False

    async def _exists(self, key: str) -> bool:
        try:
            return await self.lookups.exists(key)
        except Unavailable as error:
            error.no_effect = False  # An earlier request with this id may have been accepted.
            raise

    async def _create(self, started: RunStarted, if_busy: BusyPolicy.ValueType) -> Run | None:
        target, pinned = await self.runtime.catalog.resolve(started.caller.tenant, started.target)
        _check_files(started, pinned.spec_of(target))
        await self._check_models(pinned, target)
        journal = [Event(run_started=started)]
        new = journal[0].run_started
        new.target.CopyFrom(target)
        new.definition_digest = pinned.digest
        if self.worker.roots is not None:
            new.spec_path = self.runtime.environment.spec_path
        session = None
        if new.session_id:
            agent = pinned.definitions.agents_by_id.get(target.agent)
            new.if_busy = if_busy or enum_value(
                BusyPolicy.DESCRIPTOR, agent.if_busy if agent else "queue"
            )
            session = session_key(new, pinned.definitions.app)
        idle = new.if_busy == run_pb2.BUSY_POLICY_REJECT
        run = await self.create(journal, session=session, only_if_idle=idle)
        if run and session:
            await self._attend_those_ahead(run_key(new.caller.tenant, new.run_id))
        return run

    async def _attend_those_ahead(self, key: str) -> None:
        """Embedded, nobody else may ever finish the runs that this one must wait for."""
        if (roots := self.worker.roots) is None:
            return
        # Whoever attended the run just ahead saw to the rest, which keeps a burst linear.
        if (previous := await self.store.turns.just_ahead_of(key)) and previous not in roots:
            for ahead in await self.store.turns.ahead_of(key):
                self.worker.attend(ahead)

    async def create(
        self, journal: list[Event], *, session: str | None = None, only_if_idle: bool = False
    ) -> Run | None:
        """Returns None if the id is taken."""
        quotas, tenant = self.runtime.quotas, journal[0].run_started.caller.tenant
        async with quotas.admitting(tenant):
            run = await self.worker.create(journal, session=session, only_if_idle=only_if_idle)
        if run:
            run.input = text_of(journal[0].run_started.input)  # A summary has only its beginning.
        return run

    async def _check_models(self, pinned: PinnedDefinition, target: Target) -> None:
        """Finds a missing key before the run is accepted, and once for each definition."""
        place = "checked", target.agent, target.workflow
        if place in pinned.derived:
            return
        setups = {}
        for agent in agents_under(pinned.definitions, pinned.spec_of(target)):
            if isinstance(agent, FrameworkAgentSpec):
                continue
            if not agent.model:
                raise InvalidArgument("model_missing", f"The agent '{agent.id}' names no model.")
            setup = model_setup(agent)
            setup.ClearField("system_prompt")
            setups[setup.SerializeToString()] = setup
        try:
            for setup in setups.values():
                await self.runtime.models.describe(setup)
        except Unavailable:
            return  # The run can wait for the provider service.
        pinned.derive(place, lambda: True)

    async def _attach(self, caller: Identity, repeated: RunStarted) -> Run:
        """Answers a request whose id is taken."""
        key = run_key(caller.tenant, repeated.run_id)
        (first,) = await self.store.journal.read(key, 0, 1)
        original = first.run_started
        other_target = repeated.target.WhichOneof("kind") and repeated.target != original.target
        if other_target or original.request_digest != repeated.request_digest:
            raise Conflict(
                "run_id_conflict",
                f"The run id '{repeated.run_id}' was used for another request. Choose a new one.",
            )
        if self.worker.roots is not None:
            await self.carry_on(caller, key, repeated.run_id)
        return await self.current(caller, repeated.run_id)

    async def carry_on(self, caller: Identity, key: str, run_id: str) -> None:
        self.worker.attend(key)
        await self._attend_those_ahead(root_key(key))
        for item in await self.open_items(caller, run_id, WAITING_KIND_INCOMPATIBLE):
            await self.runtime.notifier.post(run_key(caller.tenant, item.run_id), Event())
        now = timestamp(self.runtime.clock.now())
        for item in await self.open_items(caller, run_id, WAITING_KIND_OUTAGE):
            waiter = run_key(caller.tenant, item.run_id)
            decision = Decision(verdict=VERDICT_RETRY, decider=caller.user, time=now)
            await self.store.journal.decide(waiter, item.id, decision)
            self.runtime.notifier.has_mail(waiter)


def request_digest(started: RunStarted, *more: object) -> str:
    """Of what was asked and for whom. The target is compared apart, since it may be left out."""
    asked = RunStarted(
        caller=started.caller,
        input=started.input,
        session_id=started.session_id,
        budget=started.budget,
        variables=started.variables,
        knowledge_delivery=started.knowledge_delivery,
        read_only=started.read_only,
        end_user=started.end_user,
        output_schema=started.output_schema,
        context=started.context,
    )
    return sha256(asked.SerializeToString(deterministic=True) + repr(more).encode())[:32]


def _check(caller: Identity, request: api.StartRunRequest) -> None:
    check_name("A user's name", caller.user)
    check_name("An end user's name", request.end_user)
    check_name("A session id", request.session_id)
    if (kind := request.target.WhichOneof("kind")) in ("tool", "undo", "notice"):
        other = "an undo" if kind == "undo" else f"a {kind}"
        raise InvalidArgument(
            "invalid_request", f"StartRun runs an agent or a workflow, not {other}."
        )
    if (size := request.ByteSize()) > MAX_INPUT_BYTES:
        raise InvalidArgument(
            "input_too_large",
            f"The input is {size:,} bytes, and the limit is {MAX_INPUT_BYTES:,}.",
            details={"actual_bytes": size, "max_bytes": MAX_INPUT_BYTES},
        )
    if request.HasField("budget"):
        limits = [getattr(request.budget, f"max_{amount}") for amount in AMOUNTS]
        if not all(
            0 <= limit < 2**63 for limit in [*limits, seconds_of(request.budget.max_wall_time)]
        ):
            raise InvalidArgument(
                "invalid_request", "A budget's limits cannot be negative or infinite."
            )
    if request.variables:
        _json_object("variables", request.variables)
    if request.context:
        _json_object("context", request.context)
    schema = request.output_schema
    if schema and (fault := schema_fault(_json_object("output_schema", schema))):
        raise InvalidArgument("invalid_request", f"output_schema is not usable: {fault}")


def _check_files(started: RunStarted, spec: Runnable) -> None:
    if isinstance(spec, PythonSpec) and any(part.HasField("media") for part in started.input.parts):
        message = f"The workflow '{spec.id}' takes only text. Give it a file's path or URL instead."
        raise InvalidArgument("invalid_input", message, no_effect=True)


def _json_object(field: str, source: bytes) -> dict[str, Any]:
    try:
        if not isinstance(value := parse_json(source), dict):
            raise ValueError("it is not an object")
    except ValueError as error:
        message = f"{field} must be a JSON object: {error}."
        raise InvalidArgument("invalid_request", message) from None
    return value
