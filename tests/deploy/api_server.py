"""A real Kubernetes API server on loopback. It judges objects, and runs no pods."""

import json
import secrets
import subprocess

import trustme

from tests.deploy.chart import NAMESPACE, program
from tests.e2e.production.certificates import issue
from tests.support.servers import free_port
from tests.support.waiting import wait_for


class ApiServer:
    def __init__(self, shell):
        self._shell = shell
        etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        port, token = free_port(), secrets.token_hex(16)
        files = issue(trustme.CA(key_type=trustme.KeyType.RSA), shell.folder)
        (shell.folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        shell.start(
            *("--data-dir=etcd", "--unsafe-no-fsync", f"--initial-cluster=default={peers}"),
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            program=[program("etcd")],
        )
        server = shell.start(
            *(f"--etcd-servers={etcd}", f"--secure-port={port}", "--token-auth-file=tokens.csv"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
            *("--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"),
            *("--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key"),
            f"--service-account-issuer=https://127.0.0.1:{port}",
            program=[program("kube-apiserver")],
        )
        self._kubectl = [
            *(program("kubectl"), "--kubeconfig=/dev/null", f"--cache-dir={shell.folder}/cache"),
            *(f"--server=https://127.0.0.1:{port}", f"--token={token}"),
            f"--certificate-authority={files['tls_ca']}",
        ]

        def ready():
            assert server.alive, server.log
            return self.kubectl("get", "--raw=/readyz").returncode == 0

        wait_for(ready, "the API server", 120)
        restricted = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        metadata = {"name": NAMESPACE, "labels": restricted}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        assert self.kubectl("create", "-f", "-", input=json.dumps(namespace)).returncode == 0

    def kubectl(self, *arguments, **options):
        return subprocess.run(
            [*self._kubectl, *arguments], capture_output=True, text=True, **options
        )

    def objections(self, objects):
        """What it says against them, warnings included. Empty if it would take them all."""
        strictly = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        answer = self.kubectl("apply", *strictly, "-f", "-", input=listed)
        if answer.returncode == 0:
            assert answer.stdout.count("(server dry run)") == len(objects)
        return answer.stderr
