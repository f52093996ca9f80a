"""The `onceward` command in real processes."""

import json
import os
import re
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.support.waiting import wait_for

ONCEWARD = [sys.executable, "-m", "onceward_services"]
ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def clean_environment():
    """Without the developer's own settings and model keys, and with bytecode cached."""
    ours = re.compile(
        r"ONCEWARD_(?!TEST_)|.*_API_(KEY|URL)$|.*_BASE_URL$|PYTHONDONTWRITE|PYTEST_ADDOPTS"
    )
    return {name: value for name, value in os.environ.items() if not ours.match(name)}


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, f"Nothing was printed. Exit code {self.code}: {self.err}"
        return json.loads(self.out)


class Process:
    """A command in the background. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, command, folder, environment):
        name = Path(folder, f".process-{uuid.uuid4().hex[:8]}")
        self._out, self._err = name.with_suffix(".out"), name.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.popen = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    @property
    def log(self):
        return self._err.read_text()

    @property
    def alive(self):
        return self.popen.poll() is None

    @property
    def address(self):
        """Waits until a server is ready."""

        def announced():
            assert self.alive, f"The server stopped: {self.log}"
            return re.search(r"Serving .* on (\S+:\d+)", self.log)

        return wait_for(announced, "the server to start")[1]

    def finish(self, seconds=120):
        return Finished(self.popen.wait(seconds), self._out.read_text(), self.log)

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Shell:
    """Runs commands in one folder. Keywords are environment variables."""

    def __init__(self, folder, **environment):
        self.folder = Path(folder)
        self.environment = clean_environment() | environment
        self.processes = []

    def __call__(self, *arguments, **environment):
        return self.start(*arguments, **environment).finish()

    def start(self, *arguments, program=ONCEWARD, **environment):
        command = [*program, *map(str, arguments)]
        self.processes.append(Process(command, self.folder, self.environment | environment))
        return self.processes[-1]

    def serve(self, *arguments, listen="127.0.0.1:0", **environment):
        return self.start("serve", *arguments, "--listen", listen, **environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
