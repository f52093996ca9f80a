"""Checks a setup. It changes nothing, and calls no model."""

import asyncio
import os
from pathlib import Path

from onceward import hooks
from onceward._internal.identity import has_role
from onceward._internal.rpc.tls import channel_credentials, server_credentials
from onceward._internal.settings import PREFIX, Settings
from onceward.api.admin.v1.access_pb2 import WhoAmIRequest, WhoAmIResponse
from onceward.api.admin.v1.operations_pb2 import CheckHealthRequest, CheckHealthResponse
from onceward.api.common.v1.identity_pb2 import ROLE_OPERATOR
from onceward.client.connection import Setup, connect
from onceward.errors import suggestion
from onceward.spec.checks import all_agents
from onceward.spec.problems import SpecError
from onceward.spec.setup import model_setup
from onceward_services.cli.doctor.findings import RESTORED, RESTORED_FIX, Findings
from onceward_services.host import health
from onceward_services.host.host import SERVICES, Host
from onceward_services.host.wiring.environment import environment
from onceward_services.host.wiring.provider import models

_PATIENCE = 8.0


async def check_up(spec: Path | None) -> Findings:
    findings = Findings()
    _check_variable_names(findings)
    with findings.trying("settings", "Correct the variable, or unset it for its default."):
        settings = Settings.from_environment()
        channel_credentials(settings)
        server_credentials(settings)
        findings.ok("settings", "Every variable can be read.")
        async with Host(Setup(settings, spec), server=True) as host:
            await _check_parts(host, findings)
    return findings


async def _check_parts(host: Host, findings: Findings) -> None:
    with findings.trying("settings", "Install the extra, or turn the setting off."):
        await host.spans()
        await host.metrics()
    with findings.trying(
        "plugins", "Uninstall the plugin, or name the good ones in ONCEWARD_PLUGINS."
    ):
        _check_plugins(host, findings)
    if any(finding.kind == "plugin_broken" for finding in findings):
        return  # Everything else would only say the same.
    if host.settings.address:
        await _check_server(host, findings)
    else:
        await _check_stores(host, findings)
        await _check_services(host, findings)
    if host.setup.spec:
        with findings.trying("spec", "Run `onceward validate` on it."):
            await _check_spec(host, findings)


def _check_variable_names(findings: Findings) -> None:
    known = [PREFIX + name.upper() for name in Settings.model_fields]
    for name in sorted(os.environ.keys() - known):
        if name.startswith(PREFIX) and not name.startswith(f"{PREFIX}TEST_"):
            fix = suggestion(name, known).strip() or "Unset it."
            findings.warn("settings", "unknown_setting", f"{name} is not a setting.", fix)


def _check_plugins(host: Host, findings: Findings) -> None:
    host.plugins.survey()
    for plugin in host.plugins.found.values():
        if plugin.error:
            raise plugin.error
    for name in host.settings.authenticators:
        host.plugins.get(hooks.onceward_authenticators, name, "authenticator")
    findings.ok("plugins", f"{len(host.plugins.manager.get_plugins())} load, and none clash.")


async def _check_server(host: Host, findings: Findings) -> None:
    fix = "Check ONCEWARD_ADDRESS, ONCEWARD_TOKEN and ONCEWARD_TLS_CA, and that the server runs."
    with findings.trying("server", fix):
        async with asyncio.timeout(_PATIENCE), connect(host.setup) as transport:
            answer = await transport.call(WhoAmIRequest(), WhoAmIResponse)
            me = f"user {answer.identity.user} of tenant {answer.identity.tenant}"
            findings.ok("server", f"Onceward {answer.version} knows you as {me}.")
            if not has_role(answer.identity, ROLE_OPERATOR):
                findings.ok("database", "Not checked, since that takes the operator role.")
            elif (await transport.call(CheckHealthRequest(), CheckHealthResponse)).restored:
                findings.warn("database", "restored", RESTORED, RESTORED_FIX)


async def _check_stores(host: Host, findings: Findings) -> None:
    with findings.trying("database", "Check ONCEWARD_DATABASE_URL, and that the database runs."):
        async with asyncio.timeout(_PATIENCE):
            await _check_database(host, findings)
    if host.settings.redis_url:
        with findings.trying("redis", "Check ONCEWARD_REDIS_URL, and that Redis runs."):
            await asyncio.wait_for(health.ask_redis(host), _PATIENCE)
            findings.ok("redis", "It answers.")


async def _check_database(host: Host, findings: Findings) -> None:
    file = host.settings.database_file
    async with host.open_store() as store:
        if file and not file.exists():  # A query would create it.
            findings.ok("database", f"{file} will be created when it is first used.")
            return
        drift = await health.migration_drift(store)
        restored_at = None if any(drift) else await store.actions.restored_at()
    if file and drift.pending:
        drift.require_compatible()
        findings.ok("database", "It will back itself up and upgrade when it is next used.")
        return
    health.require_current(drift)
    findings.ok("database", "It answers, and has had exactly this version's migrations.")
    if restored_at:
        findings.warn("database", "restored", RESTORED, RESTORED_FIX)


async def _check_services(host: Host, findings: Findings) -> None:
    apart = [service for service in SERVICES if host.address_of(service)]
    if apart and not host.settings.service_token:
        findings.warn(
            "settings",
            "no_service_token",
            "Services run apart without a token, which works only while no server needs one.",
            "Give every service the same ONCEWARD_SERVICE_TOKEN.",
        )
    for service in apart:
        fix = f"Check {PREFIX}{service.upper()}_ADDRESS and the TLS settings, and that it runs."
        with findings.trying(service, fix):
            await asyncio.wait_for(health.ask_service(host, service), _PATIENCE)
            findings.ok(service, f"It is ready at {host.address_of(service)}.")


async def _check_spec(host: Host, findings: Findings) -> None:
    try:
        configured = await environment(host)
    except SpecError as error:
        for problem in error.problems:
            findings.fail("spec", problem.kind, str(problem), "Correct the spec at that place.")
        return
    findings.ok("spec", f"It is valid. Tools from its sources: {len(configured.tools)}.")
    agents = [agent for agent in all_agents(configured.definitions) if agent.model]
    for agent in {(a.provider, a.model, repr(a.fallbacks)): a for a in agents}.values():
        fix = "Set the key or address that is named, where the provider service runs."
        with findings.trying("providers", fix):
            await (await models(host)).describe(model_setup(agent))
            findings.ok("providers", f"{agent.provider}/{agent.model} has all that a call needs.")
