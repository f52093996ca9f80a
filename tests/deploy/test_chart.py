"""The chart, as Helm and a real API server judge it."""

import copy
import re
import tomllib
from importlib.metadata import version

import pytest
import yaml

from onceward_services.host.host import SERVICES
from tests.deploy.api_server import ApiServer
from tests.deploy.chart import CHART, by_component, helm_template, render
from tests.support.processes import ROOT

EVERYTHING = {
    "image": {"repository": "shop/agents", "tag": "7", "pullSecrets": ["pull"]},
    "spec": {"files": {"agents.yaml": "agents: []\n", "tools.py": "# {{ not a template }}\n"}},
    "tls": {"secretName": "onceward-tls"},
    "settings": {
        "retention_days": 90,
        "max_queued": 1000000,
        "limits": {"*": {"max_active_runs": 9}},
    },
    "defaults": {
        "autoscaling": {"enabled": True},
        "env": [{"name": "TZ", "value": "UTC"}],
        "volumes": [{"name": "cache", "emptyDir": {}}],
        "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
        "podAnnotations": {"team": "agents"},
        "serviceAccountName": "agents",
        "nodeSelector": {"pool": "agents"},
        "tolerations": [{"key": "agents", "operator": "Exists"}],
    },
    "services": {"provider": {"envFromSecrets": ["model-keys"]}},
    "networkPolicy": {"clients": [], "gatewayClients": [], "scrapers": []},
    "ingress": {"host": "agents.example.com", "className": "public", "tlsSecretName": "public-tls"},
}


def container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def test_an_api_server_takes_it_under_strict_validation_and_restricted_pod_security(shell):
    plain, full = render({}), render(EVERYTHING)
    api = ApiServer(shell)
    assert api.objections(plain) == ""
    assert api.objections(full) == ""

    misspelt, privileged = (
        copy.deepcopy(by_component(plain, "Deployment")["router"]) for _ in "ab"
    )
    container(misspelt)["arg"] = []
    container(privileged)["securityContext"]["allowPrivilegeEscalation"] = True
    assert "unknown field" in api.objections([misspelt])
    assert "PodSecurity" in api.objections([privileged])


def test_every_service_has_its_objects_and_only_the_credentials_that_it_uses():
    objects = render(EVERYTHING)
    kinds = (
        "Deployment",
        "Service",
        "PodDisruptionBudget",
        "NetworkPolicy",
        "HorizontalPodAutoscaler",
    )
    for kind in kinds:
        assert by_component(objects, kind).keys() == {*SERVICES, "gateway"}, kind
    containers = {n: container(each) for n, each in by_component(objects, "Deployment").items()}
    variables = {n: {v["name"]: v.get("value") for v in c["env"]} for n, c in containers.items()}

    def holders(variable):
        return {name for name in variables if f"ONCEWARD_{variable}" in variables[name]}

    assert holders("DATABASE_URL") == {"executor", "router", "knowledge"}
    assert holders("REDIS_URL") == {"executor"}
    assert {name for name in containers if "envFrom" in containers[name]} == {"provider"}
    assert variables["executor"]["ONCEWARD_MAX_QUEUED"] == "1000000"
    assert "onceward_runs_queued" in str(
        by_component(objects, "HorizontalPodAutoscaler")["executor"]
    )
    for policy in by_component(objects, "NetworkPolicy").values():
        assert all(rule["from"] for rule in policy["spec"]["ingress"] or [])
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("onceward")


def test_the_gateway_answers_to_every_name_that_leads_to_it():
    def hosts(values):
        variables = container(by_component(render(values), "Deployment")["gateway"])["env"]
        return next(v["value"] for v in variables if v["name"].endswith("_HOSTS")).split(",")

    assert {"onceward-gateway", "onceward-gateway.agents.svc"} <= {*hosts({})}
    named = {"ingress": {"host": "a.example"}, "settings": {"gateway_hosts": ["b", "c"]}}
    assert hosts(named) == [*hosts({}), "a.example", "b", "c"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"services": {"executor": {"replica": 3}}}, "replica"),
        ({"defaults": {"replicas": "two"}}, "replicas"),
        ({"settings": {"database_url": "postgresql://me:secret@db"}}, "database_url"),
        ({"spec": {"files": {"other.yaml": ""}}}, "agents.yaml"),
    ],
)
def test_wrong_values_are_refused(values, named):
    refused = helm_template(values)
    assert (refused.returncode, named in refused.stderr) == (1, True)


def test_the_image_is_given_all_that_the_wheel_is_built_from():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"][
        "targets"
    ]["wheel"]
    copied = re.findall(r"(?m)^COPY (\S+) \1$", (ROOT / "deploy/Dockerfile").read_text())
    admitted = re.findall(r"(?m)^!(\S+)$", (ROOT / "deploy/Dockerfile.dockerignore").read_text())
    for source in [*wheel["packages"], *wheel["force-include"]]:
        assert source.startswith(tuple(set(copied) & set(admitted))), source
