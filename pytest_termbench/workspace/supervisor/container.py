"""Making a container for the supervisor on a machine that has no engine, such as a cloud sandbox.

It runs as the machine's root. One process stays outside and passes the streams on; its child becomes the supervisor.
"""

from __future__ import annotations

import json
import os
import resource
import socket
import sys

from . import accounts, container_files, container_limits, container_network
from .container_calls import NEW_IPC, NEW_MOUNTS, NEW_NAMES, NEW_PIDS, call
from .container_streams import Streams, read_plan
from .kernel_files import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RECORD = "/.termbench/image.json"
_OWN_FAILURE = 70
"""Not 1, which the host takes for a crash of the supervisor."""
_MOST_DESCRIPTORS = 1024 * 1024


def record_image() -> None:
    """Write down the user, the directory and the variables. It runs as a step of the image's build."""
    uid, gid = os.getuid(), os.getgid()
    account = accounts.find(str(uid))
    variables = [os.fsdecode(pair).partition("=") for pair in read("/proc/self/environ").split(b"\0") if pair]
    env = {name: value for name, _, value in variables}
    user = account.name if account.gid == gid else f"{uid}:{gid}"
    with open(RECORD, "w") as file:
        json.dump({"user": user, "workdir": os.getcwd(), "home": account.home, "env": env}, file)


def main() -> None:
    try:
        os._exit(_run())
    except BaseException as error:
        os.write(2, f"the container's process failed: {error!r}\n".encode())
        os._exit(_OWN_FAILURE)


def _run() -> int:
    _tell(read(RECORD))
    plan = json.loads(read_plan())
    try:
        container_files.make_stage()
        groups = container_limits.ControlGroups(plan["memory"], plan["processes"], plan["cpus"])
        call("unshare", NEW_PIDS)
    except OSError as error:
        _tell(json.dumps({"problem": str(error)}).encode())
        return _OWN_FAILURE
    pipes = [os.pipe() for _ in range(4)]
    (stdin, requests), (replies, stdout), (remarks, stderr), (outcome, report) = pipes
    if not (pid := os.fork()):
        for number, fd in enumerate((stdin, stdout, stderr)):
            os.dup2(fd, number)
        _become_supervisor(plan, groups, report)
    for fd in (stdin, stdout, stderr, report):
        os.close(fd)
    with open(outcome, "rb") as file:
        # A failure to execute comes after the notes.
        _tell(file.read().rstrip().rpartition(b"\n")[2] or b'{"problem": "its first process vanished"}')
    return Streams(pid, requests, replies, remarks, groups).serve()


def _become_supervisor(plan: dict[str, Any], groups: container_limits.ControlGroups, report: int) -> None:
    try:
        notes = [*groups.notes]
        groups.join()
        call("unshare", NEW_MOUNTS | NEW_NAMES | NEW_IPC)
        socket.sethostname(plan["hostname"])
        if plan["network"]:
            notes += container_network.share(groups.unified)
        else:
            container_network.leave()
        container_files.enter(plan)
        container_network.open_ports_from(plan["first_open_port"])
        container_files.protect_kernel_files()
        most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], _MOST_DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        container_limits.give_up_privileges(plan["capabilities"], may_gain=plan["may_gain_privileges"])
        if not plan["network"]:
            container_network.verify_none()
        os.write(report, json.dumps({"notes": notes}).encode() + b"\n")
        os.execve(plan["command"][0], plan["command"], plan["environment"])
    except BaseException as error:
        os.write(report, json.dumps({"problem": str(error) or repr(error)}).encode())
    finally:
        os._exit(_OWN_FAILURE)


def _tell(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
