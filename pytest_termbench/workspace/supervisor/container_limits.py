"""What a container may use and do: control groups, capabilities and system calls."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from .container_calls import BIND, NEW_GROUPS, NEW_USERS, STAGE, call, mount, write
from .container_files import GROUPS
from .kernel_files import counter, read
from .memory import ControlGroup

_GROUP = "termbench"
_PERIOD = 100_000
_SET_SECCOMP, _CAPBSET_DROP, _NO_NEW_PRIVILEGES = 22, 24, 38
_CAPABILITIES = {
    "CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "FSETID": 4, "KILL": 5, "SETGID": 6, "SETUID": 7, "SETPCAP": 8,
    "NET_BIND_SERVICE": 10, "NET_RAW": 13, "SYS_CHROOT": 18, "SYS_PTRACE": 19, "MKNOD": 27, "AUDIT_WRITE": 29,
    "SETFCAP": 31,
}  # fmt: skip
# By audit architecture (x86-64, i386, AArch64): socket, clone and unshare, then the calls that are refused outright.
# Those are syslog, add_key, request_key, keyctl, bpf, perf_event_open and userfaultfd.
_CALLS = {
    0xC000003E: (41, 56, 272, (103, 248, 249, 250, 321, 298, 323)),
    0x40000003: (359, 120, 310, (103, 286, 287, 288, 357, 336, 374)),
    0xC00000B7: (198, 220, 97, (116, 217, 218, 219, 280, 241, 282)),
}
_UNKNOWN_CALLS = (425, 435)
"""io_uring_setup and clone3, whose arguments no filter can see. Programs fall back on the older calls."""
_X32, _VSOCK = 0x40000000, 40


class ControlGroups:
    """Makes the container's groups. A limit that the machine cannot set is named in `notes`."""

    def __init__(self, memory: int | None, processes: int | None, cpus: float | None) -> None:
        self.notes: list[str] = []
        self.unified: str | None = None
        """The container's group in version 2, which holds no limits on a machine that uses version 1."""
        self._folders: list[str] = []
        lines = read("/proc/self/cgroup").decode().splitlines()
        old = {name: names for line in lines for names in [line.split(":")[1]] for name in names.split(",")}
        is_old = "memory" in old
        quota = cpus and max(1000, int(cpus * _PERIOD))
        settings = {
            "memory": ("memory.limit_in_bytes" if is_old else "memory.max", memory, "memory"),
            "pids": ("pids.max", processes, "processes"),
            "cpu": ("cpu.cfs_quota_us" if is_old else "cpu.max", quota, "processors"),
        }
        try:
            if is_old:
                call("unshare", NEW_GROUPS)  # What is mounted from now on starts at our own groups.
            self.unified = self._make("cgroup2", "")
            if not is_old:
                mount(self.unified, GROUPS, flags=BIND)
        except OSError:
            pass  # What needs it says so.
        for controller, (name, value, what) in settings.items():
            if not value:
                continue
            try:
                folder = self._old_group(controller, old.get(controller, controller)) if is_old else _enable(controller)
                write(f"{folder}/{name}", value)
                swap, most = ("memory.memsw.limit_in_bytes", value) if is_old else ("memory.swap.max", 0)
                if controller == "memory" and os.path.exists(f"{folder}/{swap}"):
                    write(f"{folder}/{swap}", most)
            except OSError as error:
                self.notes.append(
                    f"the limit on {what} is not kept, as no control group can be made ({error.strerror})"
                )
        self._kills = f"{GROUPS}/memory/memory.oom_control" if is_old else f"{GROUPS}/memory.events"
        self.memory = ControlGroup(memory, GROUPS)

    def join(self) -> None:
        for folder in self._folders:
            write(f"{folder}/cgroup.procs", 0)
        write("/proc/self/oom_score_adj", max(0, int(read("/proc/self/oom_score_adj") or 0)))

    def kills(self) -> int:
        """Return how many of its processes have been killed for memory."""
        return counter(self._kills, b"oom_kill")

    def _old_group(self, controller: str, mounted_with: str) -> str:
        os.mkdir(shown := f"{GROUPS}/{controller}")
        mount(self._make("cgroup", mounted_with), shown, flags=BIND)
        return shown

    def _make(self, kind: str, options: str) -> str:
        os.mkdir(top := f"{STAGE}/{kind}{options}")
        mount(kind, top, kind, options=options)
        os.makedirs(folder := f"{top}/{_GROUP}", exist_ok=True)
        self._folders.append(folder)
        return folder


def _enable(controller: str) -> str:
    top = f"{STAGE}/cgroup2"
    if os.path.exists(f"{top}/cgroup.type"):
        # This is not the true root, so it may have controllers for its children only while it has no process.
        os.makedirs(f"{top}/others", exist_ok=True)
        for pid in read(f"{top}/cgroup.procs").split():
            write(f"{top}/others/cgroup.procs", pid.decode())
    write(f"{top}/cgroup.subtree_control", f"+{controller}")
    return GROUPS


def give_up_privileges(capabilities: list[str], *, may_gain: bool) -> None:
    """Leave the next program only these capabilities, and none of the calls that lead around them."""
    _filter_calls()
    kept = {_CAPABILITIES[name] for name in capabilities}
    for number in range(int(read("/proc/sys/kernel/cap_last_cap")) + 1):
        if number not in kept:
            call("prctl", _CAPBSET_DROP, number, 0, 0, 0)
    header, sets = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), (ctypes.c_uint32 * 6)()
    call("capget", ctypes.addressof(header), ctypes.addressof(sets))
    sets[2] = sets[5] = 0  # What is inheritable would outlast the bounding set.
    call("capset", ctypes.addressof(header), ctypes.addressof(sets))
    if not may_gain:
        call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def _filter_calls() -> None:
    """Refuse new user namespaces, the socket to a virtual machine's host, and calls that no namespace divides."""
    load, mask, jump_if_equal, jump_if_set, answer = 0x20, 0x54, 0x15, 0x45, 0x06
    architecture, number, first_argument = ((load, 0, 0, offset) for offset in (4, 0, 16))
    allow, refuse, unknown = ((answer, 0, 0, it) for it in (0x7FFF0000, 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS))
    steps = []
    for machine, (socket, clone, unshare, refused) in _CALLS.items():
        rules = {each: [refuse] for each in refused} | {each: [unknown] for each in _UNKNOWN_CALLS}
        rules[socket] = [first_argument, (jump_if_equal, 0, 1, _VSOCK), refuse, allow]
        rules[clone] = rules[unshare] = [first_argument, (jump_if_set, 0, 1, NEW_USERS), refuse, allow]
        part = [number, (mask, 0, 0, 0xFFFFFFFF ^ _X32)]
        for each, then in rules.items():
            part += [(jump_if_equal, 0, len(then), each), *then]
        steps += [architecture, (jump_if_equal, 0, len(part) + 1, machine), *part, allow]
    steps.append(unknown)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    call("prctl", _SET_SECCOMP, 2, ctypes.addressof(program), 0, 0, subject="seccomp")
