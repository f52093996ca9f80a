"""The chart, rendered by Helm."""

import json
import os
import shutil
import subprocess

import yaml

from tests.conftest import lacking
from tests.support.processes import ROOT

CHART = ROOT / "deploy/helm/onceward"
NAMESPACE = "agents"


def program(name):
    path = os.pathsep.join([str(ROOT / ".tools/k8s/bin"), os.environ["PATH"]])
    return shutil.which(name, path=path) or lacking(f"{name} is missing. Run `make kubernetes`.")


def helm_template(values):
    command = [program("helm"), "template", "onceward", CHART, "-n", NAMESPACE, "-f", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values):
    rendered = helm_template(values)
    assert rendered.returncode == 0, rendered.stderr
    return [each for each in yaml.safe_load_all(rendered.stdout) if each]


def by_component(objects, kind):
    component = "app.kubernetes.io/component"
    return {each["metadata"]["labels"][component]: each for each in objects if each["kind"] == kind}
