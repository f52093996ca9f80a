"""PostgreSQL and Redis for tests: containers where Docker runs, else local binaries."""

import asyncio
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import asyncpg
import redis

from tests.support.waiting import wait_for

# Starting PostgreSQL as another user forks this process, and gRPC's threads would crash the child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"


class Missing(Exception):
    """Says what to install."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@cache
def docker_runs():
    docker = shutil.which("docker")
    return bool(docker) and subprocess.run([docker, "info"], capture_output=True).returncode == 0


class Container:
    def __init__(self, image, inner_port, port, command=None, **environment):
        from testcontainers.core.container import DockerContainer

        self.container = DockerContainer(image, command=command, env=environment)
        self.container.with_bind_ports(inner_port, ("127.0.0.1", port)).start()

    def start(self):
        self.container.get_wrapped_container().start()

    def kill(self):
        self.container.get_wrapped_container().kill()

    def remove(self):
        self.container.stop()


class Binary:
    def __init__(self, command, folder, crash_signal, **options):
        self.command, self.folder, self.options = command, folder, options
        self.crash_signal = crash_signal
        self.start()

    def start(self):
        with Path(self.folder, "server.log").open("a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=log, stderr=log, **self.options
            )

    def kill(self):
        self.process.send_signal(self.crash_signal)
        self.process.wait()

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class Server:
    """Listens on a free port of its own, and keeps it across restarts."""

    def __init__(self, *, containers=True):
        self.port = free_port()
        self.backend = self.in_container() if containers and docker_runs() else self.from_binary()
        wait_for(self.answers, f"{type(self).__name__} to start")

    def kill(self):
        self.backend.kill()

    def start(self):
        self.backend.start()
        wait_for(self.answers, f"{type(self).__name__} to restart")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.backend.remove()


class Postgres(Server):
    def in_container(self):
        return Container("postgres:17-alpine", 5432, self.port, POSTGRES_HOST_AUTH_METHOD="trust")

    def from_binary(self):
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        if not found:
            raise Missing("Start Docker, or install PostgreSQL: apt-get install postgresql")
        folder = tempfile.mkdtemp(prefix="onceward-postgres-")
        user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid}
        options = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([found, *options], cwd=folder, check=True, capture_output=True, **user)
        postgres = Path(found).with_name("postgres")
        command = [postgres, "-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        # SIGQUIT is PostgreSQL's own crash: it recovers from its log at the next start.
        return Binary([*command, "-N", "300"], folder, signal.SIGQUIT, **user)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def answers(self):
        try:
            return bool(query(self.url(), "SELECT 1"))
        except (OSError, asyncpg.PostgresError):
            return False

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    """Saves nothing, so it comes back empty."""

    def in_container(self):
        return Container("redis:7-alpine", 6379, self.port, ["redis-server", "--save", ""])

    def from_binary(self):
        if not shutil.which("redis-server"):
            raise Missing("Start Docker, or install Redis: apt-get install redis-server")
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return Binary(command, tempfile.mkdtemp(prefix="onceward-redis-"), signal.SIGKILL)

    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def answers(self):
        try:
            with redis.from_url(self.url()) as client:
                return client.ping()
        except redis.RedisError:
            return False

    def emptied(self):
        with redis.from_url(self.url()) as client:
            client.flushall()
        return self.url()


def query(url, sql, *arguments):
    """Runs SQL on PostgreSQL. It has a loop of its own, so async tests can call it too."""

    async def fetch():
        connection = await asyncpg.connect(url, timeout=5)
        try:
            return await connection.fetch(sql, *arguments)
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, fetch()).result()
