"""A running project's containers: their states, logs, commands and files."""

import contextlib
import hashlib
import io
import tarfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from docker.errors import APIError, NotFound

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.blame import KILLED
from pytest_termbench.workspace.docker.engine import ENGINE_ERRORS, Engine, explanation
from pytest_termbench.workspace.supervisor.wire import MAX_CONTENT_BYTES, MAX_ENTRIES

_LOG_LINES, _LOG_BYTES, _LOG_IN_ERROR = 200, 16 * 1024, 2000
_CANNOT_RUN = 126
_LARGEST_DOWNLOAD = 16 * MAX_CONTENT_BYTES
"""Read, with what is too large to keep."""


class Sidecars:
    def __init__(self, engine: Engine, project: str, main: str, output_limit: int) -> None:
        self._engine, self._project, self._main, self._output_limit = engine, project, main, output_limit
        self.containers: dict[str, str] = {}
        """Ids by service, the agent's among them. A service's further containers are NAME-2 and so on."""
        self._services: dict[str, str] = {}

    def find(self) -> None:
        """Ask the engine which containers Compose has made so far."""
        listed = self._engine.api.containers(all=True, filters={"label": f"com.docker.compose.project={self._project}"})
        counts: Counter[str] = Counter()
        for container in sorted(listed, key=lambda each: each["Names"]):
            if container["Id"] not in self._services and not self._exists(container["Id"]):
                continue  # The engine lists one that it is still making.
            counts[service := container["Labels"]["com.docker.compose.service"]] += 1
            self.containers[service if counts[service] == 1 else f"{service}-{counts[service]}"] = container["Id"]
            self._services[container["Id"]] = service

    def running(self, service: str) -> list[str]:
        return [each for each, its in self._services.items() if its == service and self._state(each)["Running"]]

    def any_unchecked(self) -> bool:
        """Say whether a sidecar is running that has no health check."""
        return any(state["Running"] and not _health(state) for _, state in self._states(with_main=False))

    def failures(self, *, with_main: bool) -> Iterator[str]:
        """Yield, with its log, each service that has ended badly or is unhealthy."""
        for name, state in self._states(with_main=with_main):
            if state["Status"] in ("exited", "dead") and state["ExitCode"]:
                memory = ", out of memory" if state.get("OOMKilled") else ""
                yield self._with_log(name, f"ended with status {state['ExitCode']}{memory}")
            elif state["Running"] and _health(state) == "unhealthy":
                yield self._with_log(name, f"is unhealthy{_last_check(state)}")

    def awaited(self, *, with_main: bool) -> Iterator[str]:
        """Yield, with its log, each service that is not ready yet."""
        for name, state in self._states(with_main=with_main):
            if state["Restarting"]:
                yield self._with_log(name, f"keeps ending with status {state['ExitCode']}")
            elif state["Running"] and _health(state) == "starting":
                yield self._with_log(name, f"is not healthy yet{_last_check(state)}")

    def check(self) -> None:
        with self._engine.doing("look at the sidecars", Stop.WORKSPACE_FAILED):
            for name, container in self._others.items():
                if cause := self._loss(container):
                    raise AttemptError(Stop.WORKSPACE_FAILED, f"the service {name} was lost: {cause}")

    def require_sound(self) -> None:
        """Raise if a sidecar has been lost, has ended badly or is unhealthy."""
        self.check()
        with self._engine.doing("look at the sidecars", Stop.WORKSPACE_FAILED):
            if problems := list(self.failures(with_main=False)):
                raise AttemptError(Stop.SETUP_FAILED, "\n".join(problems))

    def logs(self) -> dict[str, str]:
        found = {}
        for name, container in self._others.items():
            with contextlib.suppress(*ENGINE_ERRORS):
                found[name], state = self._log(container), self._state(container)
                if not state["Running"]:
                    found[name] += f"[it ended with status {state['ExitCode']}]\n"
        return found

    def run(self, service: str, command: str, timeout: float, user: str | None) -> CommandResult:
        api, container, began = self._engine.api, self._container(service), time.monotonic()
        kept, truncated, expired = (bytearray(), bytearray()), False, threading.Event()
        with self._engine.doing(f"run a command in the service {service}", Stop.WORKSPACE_FAILED):
            try:
                running = api.exec_create(container, ["sh", "-c", command], user=user or "")
                stream = api.exec_start(running, stream=True, demux=True)
            except APIError as error:
                self.check()
                return CommandResult(_CANNOT_RUN, stderr=f"cannot start the command: {explanation(error)}\n".encode())

            def give_up() -> None:
                expired.set()
                with contextlib.suppress(*ENGINE_ERRORS):
                    stream.close()

            timer = threading.Timer(timeout, give_up)
            timer.daemon = True
            timer.start()
            try:
                for pieces in stream:
                    for buffer, piece in zip(kept, pieces, strict=True):
                        buffer += piece or b""
                        truncated |= len(buffer) > self._output_limit
                        del buffer[: -self._output_limit]
                # It may have closed its streams and gone on.
                while (state := api.exec_inspect(running))["Running"] and not expired.wait(0.05):
                    pass
            finally:
                timer.cancel()
                with contextlib.suppress(*ENGINE_ERRORS, AttributeError):
                    stream._response.close()
        code = None if state["Running"] else state["ExitCode"]
        return CommandResult(code, bytes(kept[0]), bytes(kept[1]), code is None, truncated, time.monotonic() - began)

    def download(self, service: str, path: str) -> Tree:
        container = self._container(service)
        with self._engine.doing(f"download {path} from the service {service}", Stop.WORKSPACE_FAILED):
            try:
                pieces, _ = self._engine.api.get_archive(container, path)
            except APIError as error:
                self.check()
                if isinstance(error, NotFound) or "not a directory" in explanation(error):
                    return Tree()
                raise
            with contextlib.closing(self._engine.last_response):
                try:
                    return _tree(tarfile.open(fileobj=io.BufferedReader(_Pieces(pieces)), mode="r|"))
                except tarfile.TarError as error:
                    raise OSError(f"the engine's archive is damaged: {error}") from error

    @property
    def _others(self) -> dict[str, str]:
        return {name: container for name, container in self.containers.items() if name != self._main}

    def _container(self, service: str) -> str:
        if service not in self.containers:
            message = f"the Compose project has no service {service!r}, only {', '.join(self.containers)}"
            raise AttemptError(Stop.SETUP_FAILED, message)
        return self.containers[service]

    def _exists(self, container: str) -> bool:
        with contextlib.suppress(NotFound):
            return bool(self._state(container))
        return False

    def _state(self, container: str) -> Any:
        return self._engine.api.inspect_container(container)["State"]

    def _states(self, *, with_main: bool) -> Iterator[tuple[str, Any]]:
        return ((name, self._state(each)) for name, each in (self.containers if with_main else self._others).items())

    def _log(self, container: str) -> str:
        return str(self._engine.api.logs(container, tail=_LOG_LINES)[-_LOG_BYTES:].decode(errors="replace"))

    def _with_log(self, name: str, problem: str) -> str:
        log = "" if name == self._main else self._log(self.containers[name])[-_LOG_IN_ERROR:].strip()
        return f"the service {name} {problem}" + (f"\nIts log ends:\n{log}" if log else "")

    def _loss(self, container: str) -> str | None:
        """Return what was done to a container from outside. One that ended by itself may have been the agent's aim."""
        try:
            details = self._engine.api.inspect_container(container)
        except NotFound:
            return "its container was removed"
        state = details["State"]
        if state["Paused"]:
            return "its container is paused"
        if state["Running"] or state["Status"] == "created":
            return None
        if state["ExitCode"] == KILLED and not (state.get("OOMKilled") and details["HostConfig"].get("Memory")):
            return "it was killed from outside, by a user or because the host ran out of memory"
        ended = datetime.fromisoformat(state["FinishedAt"]).timestamp()
        filters = {"container": container, "event": "kill"}
        kills = list(self._engine.api.events(since=1, until=f"{ended:.6f}", filters=filters, decode=True))
        return "it was stopped from outside" if kills else None


def _health(state: Mapping[str, Any]) -> str:
    return str((state.get("Health") or {}).get("Status", ""))


def _last_check(state: Mapping[str, Any]) -> str:
    checks = state["Health"].get("Log") or ()
    return "".join(
        f": its health check gave status {each['ExitCode']}\n{each['Output'][-500:]}".rstrip() for each in checks[-1:]
    )


class _Pieces(io.RawIOBase):
    """The client's generator as a file."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def _tree(archive: tarfile.TarFile) -> Tree:
    """Read an archive whose first member is the path that was asked for."""
    entries: dict[str, Entry] = {}
    room, top = MAX_CONTENT_BYTES, None
    for member in archive:
        top = top or member.name
        name = ROOT if member.name == top else member.name.removeprefix(f"{top}/").lstrip("/")
        if name != ROOT and {"", ".", ".."} & set(name.split("/")):
            continue
        mode, changed = member.mode & 0o7777, int(member.mtime * 1e9)
        if member.islnk() and (first := entries.get(member.linkname.removeprefix(f"{top}/"))):
            entries[name] = first
        elif member.isfile() and member.size <= room and (file := archive.extractfile(member)):
            data, room = file.read(), room - member.size
            entries[name] = Entry("file", mode, len(data), changed, hashlib.sha256(data).hexdigest(), data=data)
        elif member.isfile():
            entries[name] = Entry("file", mode, member.size, changed)
        elif member.issym():
            entries[name] = Entry("link", mode, 0, changed, target=member.linkname)
        else:
            entries[name] = Entry("dir" if member.isdir() else "other", mode, 0, changed)
        if len(entries) >= MAX_ENTRIES or member.offset_data + member.size > _LARGEST_DOWNLOAD:
            return Tree(entries, truncated=True)
    return Tree(entries)
