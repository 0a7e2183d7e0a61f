"""A short trial of any back end, through the seam alone, for `termbench doctor --workspace`."""

import hashlib
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import TypeVar

from pytest_termbench.values.errors import AttemptError, TermbenchError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.cache import Say
from pytest_termbench.workspace.doctor import Diagnosis
from pytest_termbench.workspace.protocol import Backend, Workspace
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import MIB, WorkspaceSpec
from pytest_termbench.workspace.supervised import SupervisedWorkspace

T = TypeVar("T")
_SECONDS = 60
_LARGE_FILES, _LARGE_FILE_MIB = 16, 4


class _WrongError(TermbenchError):
    pass


def prove(name: str, say: Say) -> Iterator[Diagnosis]:
    """Yield a diagnosis of each step as it ends. Nothing is sent to any address but the back end's own."""
    try:
        backend = create_backend(name, say)
    except AttemptError as error:
        yield Diagnosis("back end", False, str(error))
        return
    with closing(backend):
        started = time.monotonic()
        try:
            workspace = backend.start(WorkspaceSpec())
        except TermbenchError as error:
            yield Diagnosis("start", False, str(error))
            return
        with closing(workspace):
            seconds = time.monotonic() - started
            yield Diagnosis("start", True, f"{workspace.image} ran after {seconds:.1f} s, with any making of images")
            for subject, step in _STEPS.items():
                yield (diagnosis := _tried(subject, step, workspace))
                if not diagnosis.ok and not _tried(subject, _command, workspace).ok:
                    yield Diagnosis("the rest", False, "not tried, as the workspace runs no command")
                    return
        yield _tried("with a network", _with_network, backend)
        refuses = not _tried("", _command, workspace).ok
    if left := getattr(backend, "left_behind", ()):
        yield Diagnosis("removal", False, f"not removed: {', '.join(left)}")
    else:
        said = "the back end reports its workspaces gone" if refuses else "a closed workspace still runs commands"
        yield Diagnosis("removal", refuses, said)


def _tried(subject: str, step: Callable[[T], str], on: T) -> Diagnosis:
    try:
        return Diagnosis(subject, True, step(on))
    except TermbenchError as error:
        unchecked = isinstance(error, AttemptError) and error.stop_reason == Stop.UNSUPPORTED
        return Diagnosis(subject, False, f"not checked: {error}" if unchecked else str(error), essential=not unchecked)


def _output(workspace: Workspace, command: str) -> str:
    result = workspace.run(command, timeout=_SECONDS)
    if result.exit_code != 0:
        ending = "timed out" if result.timed_out else f"exited with {result.exit_code}"
        raise _WrongError(f"`{command}` {ending}: {result.output.strip()[-300:]}")
    return result.stdout.decode(errors="replace").strip()


def _command(workspace: Workspace) -> str:
    started = time.monotonic()
    if (said := _output(workspace, "echo $((6 * 7))")) != "42":
        raise _WrongError(f"bash gave {said[:100]!r} for 6 * 7")
    return f"answered in {(time.monotonic() - started) * 1000:.0f} ms"


def _first_process(workspace: Workspace) -> str:
    command = _output(workspace, r"tr '\0' ' ' < /proc/1/cmdline")
    if "; from supervisor." in command:
        return "the supervisor, in a process namespace of its own"
    if isinstance(workspace, SupervisedWorkspace):
        raise _WrongError(f"it is `{command[:100]}`, not the supervisor")
    raise AttemptError(Stop.UNSUPPORTED, f"this back end has no supervisor of ours, and runs `{command[:100]}`")


def _no_network(workspace: Workspace) -> str:
    script = "set -e; awk 'NR > 1 { print $1 }' /proc/net/route; cat /proc/net/if_inet6 2>&- | awk '{ print $NF }'"
    if devices := set(_output(workspace, script).split()) - {"lo"}:
        problem = f"it has {', '.join(sorted(devices))}, so only a rule outside it can keep it from the network"
        raise AttemptError(Stop.UNSUPPORTED, problem)
    return "it has no route and no address but loopback"


def _round_trip(workspace: Workspace) -> str:
    data = bytes(range(256)) + os.urandom(MIB)
    workspace.upload("sent", Tree({ROOT: Entry.file(data)}))
    entry = workspace.download("sent").entries.get(ROOT)
    echoed = workspace.run("cat", stdin=data, timeout=_SECONDS, output_limit=2 * len(data)).stdout
    if entry is None or entry.data != data or echoed != data:
        raise _WrongError(f"bytes were changed on their way through {'a file' if echoed == data else 'a command'}")
    return "1 MiB came back unchanged, as a file and through a command"


def _large_download(workspace: Workspace) -> str:
    make = (
        f"mkdir large; cd large; for n in $(seq {_LARGE_FILES}); do head -c {_LARGE_FILE_MIB}M /dev/urandom > $n; done"
    )
    wanted = dict(line.split()[::-1] for line in _output(workspace, f"{make}; sha256sum *").splitlines())
    started, size = time.monotonic(), _LARGE_FILES * _LARGE_FILE_MIB
    entries = workspace.download("large").entries
    seconds = time.monotonic() - started
    got = {name: hashlib.sha256(entry.data or b"").hexdigest() for name, entry in entries.items() if name != ROOT}
    if got != wanted:
        raise _WrongError(f"of {size} MiB in {len(wanted)} files, {len(got.items() & wanted.items())} files came whole")
    return f"{size} MiB came unchanged in {seconds:.1f} s"


def _tunnel(workspace: Workspace) -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(_SECONDS)

        def answer() -> None:
            with suppress(OSError), server.accept()[0] as connection, connection.makefile("rb") as lines:
                connection.sendall(lines.readline().upper())

        port = workspace.tunnel(server.getsockname()[1])
        threading.Thread(target=answer, daemon=True).start()
        if (said := _output(workspace, f"exec 3<>/dev/tcp/127.0.0.1/{port}; echo hello >&3; head -1 <&3")) != "HELLO":
            raise _WrongError(f"a server on this machine said HELLO, and the workspace heard {said[:100]!r}")
    return "the workspace reached a server on this machine, as an agent program reaches its model"


def _time_out(workspace: Workspace) -> str:
    if not workspace.run("sleep 47 & sleep 47", timeout=1).timed_out:
        raise _WrongError("a command ran past its time limit")
    if any(process.command == "sleep 47" for process in workspace.processes()):
        raise _WrongError("a command that timed out left a process running")
    return "a command was ended after 1 s, with all that it had started"


def _with_network(backend: Backend) -> str:
    with closing(backend.start(WorkspaceSpec(network=True))) as workspace:
        _command(workspace)
    return "such a workspace starts too; no address was tried"


_STEPS = {
    "command": _command,
    "PID 1": _first_process,
    "no network": _no_network,
    "binary data": _round_trip,
    "large download": _large_download,
    "tunnel": _tunnel,
    "time-out": _time_out,
}
