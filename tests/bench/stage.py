"""The servers that a benchmark needs, and a fresh setting for each subject."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from onceward import AsyncClient
from onceward._internal.yaml import parse_yaml
from tests.bench import restate_server
from tests.support.processes import ROOT, Shell
from tests.support.servers import Postgres, Redis, free_port, query
from tests.support.waiting import wait_for

SPEC = ROOT / "tests/bench/subjects/onceward.yaml"
PEERS_PYTHON = ROOT / ".tools/peers/bin/python"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def temporal_binary():
    return shutil.which(
        "temporal", path=f"{ROOT}/.tools/temporal/bin{os.pathsep}{os.environ['PATH']}"
    )


def write_shapes(folder, size):
    """The usual spec, with a workflow for each shape. Returns its path."""
    spec = parse_yaml(SPEC.read_text()).value
    spec["tool_sources"][0]["path"] = str(SPEC.with_name("onceward_tools.py"))
    code = {"type": "python", "path": str(SPEC.with_name("onceward_workflows.py"))}
    in_code = "children", "children_fan", "steps", "calls", "steps_fan"
    spec["workflows"] = [
        *({"id": name, **code} for name in in_code),
        {"id": "yaml_chain", "type": "sequential", "steps": [{"ref": "bench"}] * size},
        {"id": "yaml_fan", "type": "parallel", "steps": [{"ref": "bench"}] * size},
    ]
    (path := folder / "shapes.yaml").write_text(json.dumps(spec))
    return path


def client_of(shell):
    """For the services that `Stage.split` started."""
    environment = shell.environment
    return AsyncClient(address=environment["ONCEWARD_ADDRESS"], token=environment["ONCEWARD_TOKEN"])


class Stage(ExitStack):
    """Starts each server when first needed, from a local binary so that its CPU counts."""

    @cached_property
    def model_url(self):
        port = free_port()
        mock = subprocess.Popen(
            [sys.executable, "-m", "tests.bench.mock_model", str(port)], cwd=ROOT
        )
        self.callback(mock.wait)
        self.callback(mock.kill)
        wait_for(lambda: listens(port), "the mock model")
        return f"http://127.0.0.1:{port}/v1"

    @cached_property
    def postgres(self):
        return self.enter_context(Postgres(containers=False))

    @cached_property
    def redis(self):
        return self.enter_context(Redis(containers=False))

    @contextmanager
    def shell(self, database, commit_delay_ms=0):
        """A shell in an empty folder, with an empty database: `sqlite`, `postgres` or None."""
        with tempfile.TemporaryDirectory(prefix="onceward-bench-") as folder:
            url, servers = f"sqlite:///{folder}/bench.db" if database else "", ""
            if database == "postgres":
                url, servers = self.postgres.new_database(), str(self.postgres.backend.process.pid)
                # PostgreSQL then sleeps this long before each flush of its log, like a slower disk.
                name = url.rpartition("/")[2]
                query(url, f"ALTER DATABASE {name} SET commit_delay = {commit_delay_ms * 1000}")
                query(url, f"ALTER DATABASE {name} SET commit_siblings = 0")
            environment = {
                "PYTHONPATH": str(ROOT),
                "PYDANTIC_AI_HOME": folder,
                "OPENAI_BASE_URL": self.model_url,
                "OPENAI_API_KEY": "mock",
                "ONCEWARD_DATABASE_URL": url,
                "BENCH_DATABASE_URL": url,
                "BENCH_FOLDER": folder,
                "BENCH_SERVER_PIDS": servers,
            }
            with Shell(folder, **NO_TELEMETRY, **environment) as shell:
                yield shell

    def split(self, shell):
        """Starts an executor and a provider with tokens on, and points the shell at them."""
        token, environment = "bench-caller-token", shell.environment
        environment |= {
            "ONCEWARD_REDIS_URL": self.redis.emptied(),
            "ONCEWARD_SERVICE_TOKEN": "bench-service-token",
            "ONCEWARD_TOKENS": f'[{{"token": "{token}"}}]',
        }
        assert shell("db", "upgrade").code == 0
        spec = SPEC.parent / environment.get("BENCH_SPEC", SPEC)
        provider = shell.serve(spec, "--only", "provider")
        executor = shell.serve(
            spec, "--only", "executor", ONCEWARD_PROVIDER_ADDRESS=provider.address
        )
        environment |= {"ONCEWARD_ADDRESS": executor.address, "ONCEWARD_TOKEN": token}
        for process in (provider.popen, executor.popen, self.redis.backend.process):
            environment["BENCH_SERVER_PIDS"] += f" {process.pid}"
        return executor

    def restate(self, shell):
        restate_server.start(shell, PEERS_PYTHON)

    def temporal(self, shell):
        port, database = free_port(), Path(shell.folder, "bench.db")
        server = shell.start(
            *("server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port),
            *("--db-filename", database),
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
            program=[temporal_binary()],
        )
        address = f"127.0.0.1:{port}"
        check = ("operator", "namespace", "describe", "-n", "default", "--address", address)
        wait_for(lambda: listens(port), "Temporal")
        wait_for(
            lambda: not shell.start(*check, program=[temporal_binary()]).finish().code, "Temporal"
        )
        shell.environment |= {
            "BENCH_TEMPORAL_ADDRESS": address,
            "BENCH_SERVER_PIDS": str(server.popen.pid),
        }
