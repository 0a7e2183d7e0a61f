"""What runs in a Kubernetes pod before the supervisor does.

All that a container's first process prints lands in the pod's log, and what an `exec` prints does not. So the host
runs `lend_streams` by `exec` in a second container, out of the agent's reach, and the first process takes its streams.
"""

from __future__ import annotations

import _socket
import os
import select
import stat
import struct
import sys
import time

from . import main, memory, tun

_STREAMS = struct.Struct("3i")
_UNCLAIMED_SECONDS = 3600.0
"""Long, as the kubelet may still be pulling the images of the pod's other containers."""
_LISTENING_SECONDS = 60.0
_SAMPLE_SECONDS = 1.0


def _address(container: str) -> str:
    return f"\0termbench-{container}"


def supervise(container: str) -> None:
    """Take one set of standard streams, before any command can run here, and be the supervisor on them."""
    listener = _socket.socket(_socket.AF_UNIX)
    listener.bind(_address(container))
    listener.listen(1)
    listener.settimeout(_UNCLAIMED_SECONDS)
    # It stays open: its end tells the lender that this process has gone.
    lender = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    listener.close()
    _, attached, _, _ = lender.recvmsg(1, _socket.CMSG_SPACE(_STREAMS.size))
    for target, fd in enumerate(_STREAMS.unpack(attached[0][2])):
        os.dup2(fd, target)
        os.close(fd)
    counters = memory.open_counters()
    lender.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(counters)}i", *counters))])
    for fd in counters:
        os.close(fd)
    main.main()


def lend_streams(container: str) -> None:
    """Give this process's standard streams to a container's supervisor, and say at its end if memory caused that."""
    deadline = time.monotonic() + _LISTENING_SECONDS
    while (supervisor := _socket.socket(_socket.AF_UNIX)).connect_ex(_address(container)):
        if time.monotonic() > deadline:
            raise SystemExit(f"the container {container} does not ask for its stream")
        time.sleep(0.01)
    supervisor.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _STREAMS.pack(0, 1, 2))])
    _, attached, _, _ = supervisor.recvmsg(1, _socket.CMSG_SPACE(_STREAMS.size))
    counters = [fd for *_, data in attached for (fd,) in struct.iter_unpack("i", data)]
    # The cluster says only whether the container has ever had a kill for memory, not whether one has ended it.
    kills = [0, 0]
    try:
        while not select.select([supervisor], [], [], _SAMPLE_SECONDS)[0]:
            kills = [kills[1], memory.kills_in(counters)]
        os.write(2, memory.last_word(counters, kills[0]).encode())
    except OSError:
        supervisor.recv(1)  # The control group has gone, or cannot be read.


def cut_network() -> None:
    try:
        tun.remove_other_devices()
    except OSError as error:
        raise SystemExit(f"cannot remove the pod's network device: {error}") from None


def route() -> None:
    """Be the router of a network policy. A pod cannot ask for the TUN device, but most runtimes let it make one."""
    from . import router

    os.makedirs("/dev/net", exist_ok=True)
    if not os.path.exists("/dev/net/tun"):
        os.mknod("/dev/net/tun", stat.S_IFCHR | 0o600, os.makedev(10, 200))
    router.main()


def fill_volumes(*pairs: str) -> None:
    """Copy folders of the image into empty volumes, with their owners, as an engine does. Each source has a target."""
    import shutil

    for source, target in zip(pairs[::2], pairs[1::2], strict=True):
        if os.path.isdir(source) and not os.listdir(target):
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            for folder, folders, files in os.walk(source):
                for path in (f"{folder}/{name}" for name in (".", *folders, *files)):
                    status, copy = os.lstat(path), target + path.removeprefix(source)
                    os.lchown(copy, status.st_uid, status.st_gid)
                    shutil.copymode(path, copy, follow_symlinks=False)  # A new owner clears set-id bits.


def run() -> None:
    globals()[sys.argv[1]](*sys.argv[2:])
