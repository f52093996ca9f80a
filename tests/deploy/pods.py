"""Runs the chart's workloads as processes, with their rendered commands, variables and probes.

It stands in for a kubelet. Each pod gets a loopback address of its own in place of `0.0.0.0`,
mounts become folders, and names are asked of `Names`.
"""

import asyncio
import itertools
import random
import signal
import socket
from dataclasses import dataclass

import aiohttp

from tests.conftest import lacking
from tests.deploy.chart import NAMESPACE, by_component
from tests.e2e.production.outcomes import fetch
from tests.support.processes import ONCEWARD, Process
from tests.support.waiting import eventually


@dataclass
class Pod:
    service: str
    ip: str
    container: dict
    process: Process

    def url(self, port, path):
        (number,) = (p["containerPort"] for p in self.container["ports"] if p["name"] == port)
        return f"http://{self.ip}:{number}{path}"

    async def passes(self, probe):
        assert self.process.alive, self.process.log
        try:
            return (await fetch(self.url(**self.container[probe]["httpGet"])))[0] == 200
        except aiohttp.ClientError:
            return False


class Cluster:
    def __init__(self, shell, names, objects, secrets):
        self.pods = []
        self.deployments = by_component(objects, "Deployment")
        self._shell, self._names, self._objects, self._secrets = shell, names, objects, secrets
        network = f"127.{random.randint(1, 254)}.{random.randint(0, 254)}"
        self._ips = (f"{network}.{number}" for number in itertools.count(1))
        try:
            socket.create_server((next(self._ips), 0)).close()
        except OSError:
            lacking("This system has only one loopback address.")
        for name, text in by_component(objects, "ConfigMap")["spec"]["data"].items():
            (shell.folder / "spec").mkdir(exist_ok=True)
            (shell.folder / "spec" / name).write_text(text)

    def name_of(self, service):
        name = by_component(self._objects, "Service")[service]["metadata"]["name"]
        return f"{name}.{NAMESPACE}.svc"

    def address_of(self, service):
        return self._here(f"dns:///{self.name_of(service)}:7433", "")

    def migrate(self):
        (job,) = by_component(self._objects, "Job").values()
        finished = self._run(job, next(self._ips))[1].finish()
        assert finished.code == 0, finished.err

    async def start(self, service):
        ip = next(self._ips)
        pod = Pod(service, ip, *self._run(self.deployments[service], ip))
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            await eventually(lambda probe=probe: pod.passes(probe), f"{service}'s {probe}", 120)
        self._names.addresses[self.name_of(service)].append(ip)
        self.pods.append(pod)
        return pod

    async def stop(self, pod):
        self._names.addresses[self.name_of(pod.service)].remove(pod.ip)
        self.pods.remove(pod)
        await asyncio.sleep(pod.container["lifecycle"]["preStop"]["sleep"]["seconds"])
        pod.process.popen.send_signal(signal.SIGTERM)
        await eventually(lambda: not pod.process.alive, f"{pod.service} to drain")
        assert pod.process.finish().code == 0, pod.process.log

    def _run(self, workload, ip):
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        assert container["command"] == ["onceward"]
        variables = {}
        for each in container["env"]:
            if "value" in each:
                variables[each["name"]] = self._here(each["value"], ip)
            elif (ref := each["valueFrom"]["secretKeyRef"])["key"] in self._secrets:
                variables[each["name"]] = self._secrets[ref["key"]]
            else:
                assert ref["optional"], f"The Secret lacks {ref['key']}."
        arguments = [self._here(argument, ip) for argument in container["args"]]
        return container, self._shell.start(*arguments, program=ONCEWARD, **variables)

    def _here(self, text, ip):
        resolver = "{}:{}".format(*self._names.server_address)
        text = text.replace("0.0.0.0", ip).replace("dns:///", f"dns://{resolver}/")
        return text.replace("/etc/onceward", str(self._shell.folder))
