"""Namespaces in the cluster of scripts/test-cluster.sh, each with a user who has only the shipped Role."""

import contextlib
import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml

from pytest_termbench.testing.helpers import wait_until
from pytest_termbench.workspace.kubernetes.settings import ROLE
from pytest_termbench.workspace.registry import create_backend

FOLDER = Path(os.environ.get("TERMBENCH_TEST_CLUSTER", "/nonexistent"))


def kubectl(*words, stdin=None):
    done = subprocess.run([FOLDER / "kubectl", *words], input=stdin, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def node_process(name):
    """Return the pid of one of the cluster's own programs, which its control group tells from any other's."""
    group = next(line for line in (FOLDER / "cgroups").read_text().split() if "/memory/" in line)
    pids = Path(group, "cgroup.procs").read_text().split()
    return next(int(pid) for pid in pids if Path(f"/proc/{pid}/comm").read_text().strip() == name)


def on_the_node(*command):
    """Return a command that runs in the node's network."""
    return ["nsenter", "--net", f"--target={node_process('kubelet')}", *map(str, command)]


class Namespace:
    def __init__(self, folder, *, level="privileged", role=True):
        self.name, self.said = f"test-{uuid.uuid4().hex[:8]}", []
        self.kubeconfig, self._template = folder / f"{self.name}.kubeconfig", folder / f"{self.name}.yaml"
        binding = {
            "roleRef": {"kind": "Role", "name": "termbench"},
            "subjects": [{"kind": "ServiceAccount", "name": "user"}],
        }
        labels = {"pod-security.kubernetes.io/enforce": level}
        self.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, "labels": labels}},
            thing("ServiceAccount", "user"),
            yaml.safe_load(ROLE.read_text()),
            *([thing("RoleBinding", "user", "rbac.authorization.k8s.io/v1", **binding)] if role else []),
        )
        wait_until(lambda: len(self.get("serviceaccounts")) == 2)
        config = yaml.safe_load((FOLDER / "kubeconfig").read_text())
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", "user")}
        config["contexts"][0]["context"]["namespace"] = self.name
        self.kubeconfig.write_text(json.dumps(config))

    def kubectl(self, *words, stdin=None):
        return kubectl(f"--namespace={self.name}", *words, stdin=stdin)

    def create(self, *things):
        self.kubectl("create", "--validate=false", "--filename=-", stdin="\n".join(map(json.dumps, things)))

    def get(self, kinds, *words):
        return json.loads(self.kubectl("get", kinds, "--output=json", *words))["items"]

    def set_quota(self, **hard):
        self.create(thing("ResourceQuota", "quota", spec={"hard": hard}))
        wait_until(lambda: self.get("resourcequotas")[0]["status"].get("used"))

    def evict(self, pod):
        eviction = json.dumps(thing("Eviction", pod, "policy/v1"))
        kubectl("create", f"--raw=/api/v1/namespaces/{self.name}/pods/{pod}/eviction", "--filename=-", stdin=eviction)

    @contextlib.contextmanager
    def in_use(self, template=None, **variables):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KUBECONFIG", str(self.kubeconfig))
            self._template.write_text(json.dumps(template or {}))
            for name, value in {"POD_TEMPLATE": self._template, **variables}.items():
                patch.setenv(f"TERMBENCH_{name.upper()}", str(value))
            yield

    @contextlib.contextmanager
    def backend(self, template=None, **variables):
        with self.in_use(template, **variables):
            backend = create_backend("kubernetes", self.said.append)
        with contextlib.closing(backend):
            yield backend


def thing(kind, name, version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def pod_of(workspace):
    return workspace._client._channel._pod.name
