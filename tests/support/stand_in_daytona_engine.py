"""The images, sandboxes and processes of the stand-in for Daytona. They live on the local Docker engine."""

import contextlib
import io
import re
import string
import tarfile
import threading
import time

from docker.errors import APIError, NotFound
from docker.utils.socket import frames_iter

from pytest_termbench.workspace import runtime
from pytest_termbench.workspace.debian import OFFICIAL_IMAGE
from pytest_termbench.workspace.docker.dockerfiles import instructions

TOKEN = "stand-in-sandbox-token"
TOOLBOX_PORT = 2280
LOG_BYTES = 1024 * 1024
"""A process's log drops its oldest frames beyond this. The service's own figure is not known."""
# What a sandbox runs beside us. It has the token, and ends by itself if the tests are killed.
_TOOLBOX = f"""
import os, socket, time
os.makedirs("/run/daytona", exist_ok=True)
for path in ("/run/daytona/token", "/etc/daytona.env", "/dev/shm/token"):
    print(os.environ["DAYTONA_SANDBOX_TOKEN"], file=open(path, "w"), flush=True)
server = socket.create_server(("", {TOOLBOX_PORT}), family=socket.AF_INET6, dualstack_ipv6=True)
time.sleep(1800)
"""


class BuildFailedError(Exception):
    pass


class Engine:
    def __init__(self, docker):
        self.api, self._network = docker.containers.engine.api, docker.containers.engine.build_network
        root = docker.containers.images.debian().identity
        # Debian's own image has no user of ours.
        plain = f"FROM {root}\nRUN sed -i /^agent:/d /etc/passwd /etc/group /etc/shadow"
        self.registry = {OFFICIAL_IMAGE: self._build({"Dockerfile": plain}, None, [])}
        """The engine's image for each name that a build may start from. No other is ever asked for."""
        self.root = root

    def build(self, context, log):
        with tarfile.open(fileobj=io.BytesIO(context)) as archive:
            text = archive.extractfile("Dockerfile").read().decode()
        stages, values, lines = {"scratch"}, {}, text.split("\n")
        for step in instructions(text):
            words = [word for word in step.rest.split() if not word.startswith("--")]
            if step.keyword == "ARG" and len(stages) == 1:
                values |= {name: value.strip('"') for name, _, value in (word.partition("=") for word in words)}
            elif step.keyword == "FROM":
                name = string.Template(words[0]).substitute(values)
                if name not in stages and name not in self.registry:
                    raise BuildFailedError(f"{name}: not found")
                lines[step.line - 1] = " ".join(["FROM", self.registry.get(name, name), *words[1:]])
                stages |= {*words[2:], str(len(stages))}
            elif (source := re.search(r"--from=(\S+)", step.rest)) and not (source[1].isdigit() or source[1] in stages):
                raise BuildFailedError(f"{source[1]}: not found")
        return self._build({"Dockerfile": "\n".join(lines)}, context, log)

    def run(self, image):
        """Start a sandbox. It never has a network, so nothing that it does with its capabilities meets the host's."""
        settings = self.api.create_host_config(
            network_mode="none",
            cap_add=["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"],
            security_opt=["apparmor=unconfined"],  # That profile forbids all mounts.
            auto_remove=True,
            mem_limit="4g",
            pids_limit=10_000,
        )
        container = self.api.create_container(
            image,
            entrypoint=[*runtime.PYTHON, "-IS", "-c", _TOOLBOX],
            environment={"DAYTONA_SANDBOX_TOKEN": TOKEN},
            labels={"termbench-stand-in": "daytona"},
            host_config=settings,
            use_config_proxy=False,
        )["Id"]
        self.api.start(container)
        return container

    def output(self, container, command):
        """Run a command in the sandbox itself, outside the workspace."""
        return self.api.exec_start(self.api.exec_create(container, ["bash", "-c", command])).decode()

    def remove(self, container):
        with contextlib.suppress(NotFound, APIError):
            self.api.kill(container)

    def _build(self, texts, context, log):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            for name, text in texts.items():
                member = tarfile.TarInfo(name)
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
            if context:
                with tarfile.open(fileobj=io.BytesIO(context)) as given:
                    for member in given:
                        if member.name not in texts:
                            archive.addfile(member, given.extractfile(member) if member.isfile() else None)
        packed.seek(0)
        image = None
        options = {"network_mode": self._network, "forcerm": True, "rm": True, "decode": True, "timeout": 600}
        for event in self.api.build(fileobj=packed, custom_context=True, **options):
            log.append(event.get("stream", ""))
            image = event.get("aux", {}).get("ID", image)
            if "error" in event:
                raise BuildFailedError(event["error"])
        return image


class Process:
    def __init__(self, api, container, request):
        self._api = api
        options = {"user": request.user, "environment": request.env, "workdir": request.cwd}
        self._id = api.exec_create(container, request.argv, stdin=True, **options)["Id"]
        self._stream = api.exec_start(self._id, socket=True)
        self._socket = self._stream._sock
        self._socket.settimeout(None)
        self.changed = threading.Condition()
        self.frames, self.first, self.end, self._size = {}, 0, 0, 0
        self.exit_code = None
        threading.Thread(target=self._collect, daemon=True).start()

    def write(self, data):
        self._socket.sendall(data)

    def drop_frames(self, keep=0):
        while self._size > keep:
            self._size -= len(self.frames.pop(self.first)[1])
            self.first += 1

    def _collect(self):
        with contextlib.suppress(OSError):
            for stream, data in frames_iter(self._stream, tty=False):
                with self.changed:
                    self.frames[self.end] = ("stdout" if stream == 1 else "stderr", data)
                    self.end, self._size = self.end + 1, self._size + len(data)
                    self.drop_frames(LOG_BYTES)
                    self.changed.notify_all()
        code = None
        with contextlib.suppress(APIError):
            while (code := self._api.exec_inspect(self._id)["ExitCode"]) is None:
                time.sleep(0.01)
        self._stream._response.close()
        self._socket.close()
        with self.changed:
            self.exit_code = 137 if code is None else code
            self.changed.notify_all()
