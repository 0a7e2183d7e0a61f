"""The agent's service. Its container runs our supervisor, which runs what the container was to run."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import runtime, supervised
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import WorkspaceSpec
from pytest_termbench.workspace.supervised import RUNTIME, Image

_SLEEP = ["sh", "-c", "sleep infinity"]
_OUTPUT = "/tmp/.termbench-command"
_ENDED = "termbench: it ended with status"
# The engine runs a health check as the container's user, with its variables. Those are the supervisor's.
_AS_SERVICE = """
import os, sys
sys.path.insert(0, {runtime!r})
from supervisor import accounts
account = accounts.find({user!r})
os.setgroups(account.groups), os.setgid(account.gid), os.setuid(account.uid)
kept = {{name: value for name, value in os.environ.items() if name not in {ours!r}}}
os.execvpe(sys.argv[1], sys.argv[1:], kept | {{"HOME": account.home}} | {theirs!r})
"""


class MainService:
    def __init__(
        self, service: Mapping[str, Any], spec: WorkspaceSpec, image: Image, image_command: Sequence[str]
    ) -> None:
        self._service, self._image = service, image
        own = {name: value for name, value in service.get("environment", {}).items() if value is not None}
        self._variables = {**own, **spec.env}
        entrypoint, command = service.get("entrypoint"), service.get("command")
        if command is None or (not command and entrypoint is None):
            command = image_command if entrypoint is None else ()
        self._entrypoint = [word for word in (image.entrypoint if entrypoint is None else entrypoint) if word]
        self._command = list(command)
        self._user = service.get("user") or image.user

    @property
    def words(self) -> list[str]:
        """What its container would run under Compose alone."""
        return self._entrypoint + self._command

    def image(self, proxies: Mapping[str, str]) -> Image:
        """Return the image as the service's settings change it. Its health check is the engine's to run."""
        named = {"HOSTNAME": self._service["hostname"]} if "hostname" in self._service else {}
        return replace(
            self._image,
            env={**named, **self._image.env, **proxies, **self._variables},
            user=self._user,
            workdir=self._service.get("working_dir") or self._image.workdir,
            entrypoint=self._wrapped() if self._has_own_command else tuple(self._entrypoint),
            healthcheck={},
        )

    def settings(self, usual: Mapping[str, Any], runtime_volume: str) -> dict[str, Any]:
        """Return the service's settings, given those that it would have as a sidecar."""
        mount = {"type": "volume", "source": runtime_volume, "target": RUNTIME, "read_only": True}
        needed = ["SYS_PTRACE", *(supervised.CAPABILITIES if usual.get("cap_drop") else ())]
        hooks = [{"user": self._user, **hook} for hook in usual.get("post_start", ())]
        return {
            **usual,
            "entrypoint": runtime.COMMAND,
            "command": [],
            "user": "0:0",
            "environment": {**usual["environment"], **self._variables, **runtime.ENVIRONMENT},
            "stdin_open": True,
            "tty": False,
            "init": False,
            "restart": "no",
            "logging": {"driver": "none"},
            "volumes": [*usual["volumes"], mount | {"volume": {"nocopy": True}}],
            "cap_add": list(dict.fromkeys([*usual.get("cap_add", ()), *needed])),
            "healthcheck": self._healthcheck(),
            **({"post_start": hooks} if hooks else {}),
        }

    def _output(self, workspace: Workspace) -> str:
        """Return the end of what the service's own command has printed, and remove its file."""
        if not self._has_own_command:
            return ""
        script = f'text=$(<{_OUTPUT}); ((${{#text}} > 2000)) && text=${{text: -2000}}; echo "$text"; rm -f {_OUTPUT}'
        return workspace.run(script, timeout=30, cwd="/", user="root").stdout.decode(errors="replace").strip()

    def check_command(self, workspace: Workspace, name: str) -> None:
        """Raise if the service's own command has failed, which under Compose alone would end its container."""
        said, ended, status = self._output(workspace).rpartition(_ENDED)
        if ended and status.strip() != "0":
            message = f"the command of the service {name} ended with status {status.strip()}\n{said}"
            raise AttemptError(Stop.SETUP_FAILED, message.strip())

    @property
    def _has_own_command(self) -> bool:
        """The supervisor gives an entry point the endless sleep by itself."""
        return self._command != _SLEEP and bool(self._entrypoint or self._command)

    def _wrapped(self) -> tuple[str, ...]:
        script = f'exec >>{_OUTPUT} 2>&1; (exec {shlex.join(self.words)}); echo "{_ENDED} $?"'
        return (*runtime.BASH, script)

    def _healthcheck(self) -> dict[str, Any]:
        own = self._service.get("healthcheck", {})
        kind, *words = own.get("test") or self._image.healthcheck.get("Test") or ["NONE"]
        if own.get("disable") or kind == "NONE":
            return {"disable": True}
        variables, ours = self.image({}).env, ["HOME", *runtime.ENVIRONMENT]
        theirs = {name: variables[name] for name in ours if name in variables}
        script = _AS_SERVICE.format(runtime=RUNTIME, user=self._user, ours=ours, theirs=theirs)
        command = ["/bin/sh", "-c", *words] if kind == "CMD-SHELL" else words
        return {**own, "test": ["CMD", *runtime.PYTHON, "-I", "-S", "-B", "-c", script, *command]}
