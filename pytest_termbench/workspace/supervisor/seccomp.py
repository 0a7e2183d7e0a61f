"""Having the kernel hold chosen system calls until the supervisor has looked at them. It needs no privilege."""

from __future__ import annotations

import ctypes
import fcntl
import os
import select
import struct

from . import linux

# The audit architecture, and the numbers of the calls.
_MACHINES = {
    "x86_64": (0xC000003E, {
        "seccomp": 317, "execve": 59, "execveat": 322, "connect": 42, "sendto": 44, "sendmmsg": 307,
        "open": 2, "openat": 257, "openat2": 437, "creat": 85, "mkdir": 83, "mkdirat": 258, "mknod": 133,
        "mknodat": 259, "link": 86, "linkat": 265, "symlink": 88, "symlinkat": 266, "rename": 82, "renameat": 264,
        "renameat2": 316, "unlink": 87, "unlinkat": 263, "truncate": 76, "ftruncate": 77, "chmod": 90, "fchmod": 91,
        "fchmodat": 268, "fchmodat2": 452, "setxattr": 188, "lsetxattr": 189, "fsetxattr": 190,
    }),
    "aarch64": (0xC00000B7, {
        "seccomp": 277, "execve": 221, "execveat": 281, "connect": 203, "sendto": 206, "sendmmsg": 269,
        "openat": 56, "openat2": 437, "mkdirat": 34, "mknodat": 33, "linkat": 37, "symlinkat": 36, "renameat": 38,
        "renameat2": 276, "unlinkat": 35, "truncate": 45, "ftruncate": 46, "fchmod": 52, "fchmodat": 53,
        "fchmodat2": 452, "setxattr": 5, "lsetxattr": 6, "fsetxattr": 7,
    }),
}  # fmt: skip
OPEN_FLAGS = {"open": 1, "openat": 2}
"""Which argument has the flags. An open that only reads is not held."""
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OLDEST_KERNEL = [5, 8]  # The first that lets a held call go on, and says when the last process has gone.
_RECEIVE, _ANSWER, _STILL_HELD = 0xC0502100, 0xC0182101, 0x40082102
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_SET_FILTER, _NEW_LISTENER, _GO_ON = 1, 8, 1
_LONGEST_TEXT = 131_072  # The kernel's own limit on an argument.

_ARCHITECTURE, _NUMBERS = _MACHINES.get(os.uname().machine, (0, {}))
_NAMES = {number: name for name, number in _NUMBERS.items()}


def hold(calls: set[str]) -> int:
    """Have these calls of this process and all its descendants held, and return the listener. Else raise `OSError`."""
    version = [int(part) for part in os.uname().release.partition("-")[0].split(".")[:2] if part.isdigit()]
    if not _NUMBERS or version < _OLDEST_KERNEL:
        raise OSError("this kernel cannot hold system calls")
    load, jump_if_equal, jump_if_set, answer = 0x20, 0x15, 0x45, 0x06
    allow, notify = (answer, 0, 0, 0x7FFF0000), (answer, 0, 0, 0x7FC00000)
    steps = [(load, 0, 0, 4), (jump_if_equal, 1, 0, _ARCHITECTURE), allow, (load, 0, 0, 0)]
    for name in sorted(calls & _NUMBERS.keys()):
        then = [notify]
        if name in OPEN_FLAGS:
            then = [(load, 0, 0, 16 + 8 * OPEN_FLAGS[name]), (jump_if_set, 0, 1, _WRITING), notify, allow]
        steps += [(jump_if_equal, 0, len(then), _NUMBERS[name]), *then]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in [*steps, allow]))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps) + 1, ctypes.addressof(code)))
    return linux.system_call(_NUMBERS["seccomp"], _SET_FILTER, _NEW_LISTENER, ctypes.addressof(program))


class HeldCall:
    """A system call that has not yet taken effect. Reading from its process raises `OSError` if that is not allowed."""

    def __init__(self, listener: int) -> None:
        """Take the next one. Raise `EOFError` if no more can come, and `OSError` if its process has just died."""
        poll = select.poll()
        poll.register(listener, select.POLLIN)
        events = dict(poll.poll(0)).get(listener, 0)
        if not events & select.POLLIN:
            raise EOFError if events & select.POLLHUP else BlockingIOError
        notification = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, notification)
        self._listener, self._memory = listener, -1
        self._id, self.pid, _, number, _, _, *self.arguments = _NOTIFICATION.unpack(notification)
        self.name = _NAMES[number]

    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes of the process's memory: none at a bad address, where the call will fail too."""
        if self._memory < 0:
            with linux.AsOwnerOf(self.pid):
                self._memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""

    def text(self, address: int) -> str:
        text, end, _ = self.read(address, 256).partition(b"\0")
        return os.fsdecode(text if end else self.read(address, _LONGEST_TEXT).partition(b"\0")[0])

    def pointer(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def path(self, folder_argument: int | None, name_argument: int) -> str:
        """Return the absolute path that a name, and perhaps a folder's descriptor, stand for."""
        name = self.text(self.arguments[name_argument])
        if name.startswith(("/proc/self/", "/dev/fd/")):
            return f"/proc/{self.pid}/{name.removeprefix('/proc/self/').removeprefix('/dev/')}"
        if name.startswith("/"):
            return name
        folder = -1 if folder_argument is None else ctypes.c_int(self.arguments[folder_argument]).value
        with linux.AsOwnerOf(self.pid):
            start = os.readlink(f"/proc/{self.pid}/cwd" if folder < 0 else f"/proc/{self.pid}/fd/{folder}")
        return os.path.join(start, name) if name else start

    def is_still_held(self) -> bool:
        return self._tell(_STILL_HELD, struct.pack("Q", self._id))

    def release(self) -> None:
        """Let the call go on, as if it had never been held."""
        if self._memory >= 0:
            os.close(self._memory)
        self._tell(_ANSWER, _RESPONSE.pack(self._id, 0, 0, _GO_ON))

    def _tell(self, request: int, message: bytes) -> bool:
        try:
            fcntl.ioctl(self._listener, request, message)
        except OSError:
            return False  # A signal has ended the call.
        return True
