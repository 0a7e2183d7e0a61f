"""The system calls that `os` lacks, and the supervisor's defences against the processes that it starts."""

from __future__ import annotations

import ctypes
import os
import struct

from .kernel_files import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as signal
else:
    import _signal as signal

_SET_DUMPABLE, _SET_NAME, _SET_SECCOMP, _CAPBSET_DROP = 4, 15, 22, 24
_CAP_SYS_PTRACE = 19
_CAPABILITY_VERSION = 0x20080522
_UNUSED_GROUP = 65533
_SCHED_SETATTR, _RESET_ON_FORK, _SLICE = {"x86_64": 314, "aarch64": 274}, 1, 300_000
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_SIGNAL_INFO = struct.Struct("IiiI112x")
_SENT_BY_KILL = 0
# prlimit64 by audit architecture: x86-64, x32, i386, AArch64 and Arm.
_PRLIMIT = ((0xC000003E, 302), (0xC000003E, 0x4000012E), (0x40000003, 340), (0xC00000B7, 261), (0x40000028, 369))

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, *arguments: int) -> None:
    _check(_libc.prctl(option, *(ctypes.c_ulong(value) for value in (*arguments, 0, 0, 0)[:4])))


def system_call(number: int, *arguments: int) -> int:
    result: int = _libc.syscall(ctypes.c_long(number), *map(ctypes.c_ulong, arguments))
    _check(result)
    return result


def _limit_capabilities(*, keep_own: bool) -> None:
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    sets = (ctypes.c_uint32 * 6)()  # Effective, permitted and inheritable, in two halves.
    if keep_own:
        _check(_libc.capget(header, sets))
        sets[2] = sets[5] = 0
    _check(_libc.capset(header, sets))


def protect_supervisor() -> None:
    """Put this process beyond the reach of its children, even those with its own uid.

    The kernel drops every signal that they send to a PID 1 with no handler. Not being dumpable closes ptrace and
    /proc/1; holding a capability that they cannot get closes renice and taskset. That leaves prlimit.
    """
    name = ctypes.create_string_buffer(b"init")
    _prctl(_SET_NAME, ctypes.addressof(name))
    if os.getuid() == 0:
        _prctl(_CAPBSET_DROP, _CAP_SYS_PTRACE)
        # prlimit wants the caller's group to equal all three of these.
        os.setresgid(0, 0, _UNUSED_GROUP)
    else:
        _forbid_prlimit_on_init()
    _limit_capabilities(keep_own=True)
    _prctl(_SET_DUMPABLE, 0)


class AsOwnerOf:
    """Lets a root that lacks SYS_PTRACE, as in a pod under Pod Security `baseline`, look into a user's process."""

    _needed: bool | None = None

    def __init__(self, pid: int) -> None:
        self._pid = pid

    def __enter__(self) -> None:
        if AsOwnerOf._needed is None:
            AsOwnerOf._needed = os.getuid() == 0 and not _held_capabilities() >> _CAP_SYS_PTRACE & 1
        if self._needed:
            try:
                owner = os.stat(f"/proc/{self._pid}")
            except OSError:
                return
            self._use_for_files(owner.st_uid, owner.st_gid)

    def __exit__(self, *_: object) -> None:
        if self._needed:
            self._use_for_files(0, 0)

    @staticmethod
    def _use_for_files(uid: int, gid: int) -> None:
        _libc.setfsgid(gid)
        _libc.setfsuid(uid)
        _prctl(_SET_DUMPABLE, 0)  # The change has reset it to the kernel's default.


def wake_promptly() -> None:
    """Ask for a short time slice, by which Linux 6.12 and later run this process ahead of a crowd. Children lose it."""
    request = ctypes.create_string_buffer(
        struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, _RESET_ON_FORK, 0, 0, _SLICE, 0, 0)
    )
    try:  # noqa: SIM105
        system_call(_SCHED_SETATTR[os.uname().machine], 0, ctypes.addressof(request), 0)
    except (OSError, KeyError):
        pass


def _held_capabilities() -> int:
    return int(read("/proc/self/status").partition(b"CapPrm:")[2].split()[0], 16)


def bound_capabilities() -> None:
    """Keep every child from gaining a capability that this process lacks, as engines do and bubblewrap does not."""
    held = _held_capabilities()
    for number in range(int(read("/proc/sys/kernel/cap_last_cap")) + 1):
        if not held >> number & 1:
            _prctl(_CAPBSET_DROP, number)


def _forbid_prlimit_on_init() -> None:
    load, jump_if_equal, answer = 0x20, 0x15, 0x06
    architecture, call, first_argument = 4, 0, 16
    refuse, allow = 0x00050001, 0x7FFF0000
    steps = []
    for machine, number in _PRLIMIT:
        steps += [(load, 0, 0, architecture), (jump_if_equal, 0, 5, machine)]
        steps += [(load, 0, 0, call), (jump_if_equal, 0, 3, number)]
        steps += [(load, 0, 0, first_argument), (jump_if_equal, 0, 1, 1), (answer, 0, 0, refuse)]
    steps.append((answer, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    _prctl(_SET_SECCOMP, 2, ctypes.addressof(program))


def open_ending_signals() -> int:
    """Block the signals that ask a process to end, and return a descriptor from which to read them."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    mask = ctypes.c_uint64(sum(1 << (number - 1) for number in _ENDING_SIGNALS))
    fd: int = _libc.signalfd(-1, ctypes.create_string_buffer(bytes(mask), 128), os.O_CLOEXEC | os.O_NONBLOCK)
    _check(fd)
    return fd


def read_signal_from_host(fd: int) -> int | None:
    """Return the next signal's number if it came from outside the workspace, where the sender has no pid of ours."""
    number, _, code, sender = _SIGNAL_INFO.unpack(os.read(fd, _SIGNAL_INFO.size))
    return int(number) if (code, sender) == (_SENT_BY_KILL, 0) else None


def become(uid: int, gid: int, groups: list[int]) -> None:
    """Change to a user, first in line for the out-of-memory killer. Only for a child that has closed the channel."""
    _prctl(_SET_DUMPABLE, 1)
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")
    except OSError:
        pass  # Some runtimes have no such file.
    if os.getuid() == 0:
        os.setgroups(groups)
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
    if uid != 0:
        _limit_capabilities(keep_own=False)
