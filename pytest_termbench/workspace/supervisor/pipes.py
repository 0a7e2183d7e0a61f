"""Pipes to and from commands that never make the supervisor wait."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .loop import Loop

_CHUNK = 65536
_LARGEST_PIPE = 16 * _CHUNK


def _pipe() -> tuple[int, int]:
    ends = os.pipe()
    os.fchmod(ends[0], 0o666)  # Or another user could not open /dev/stderr.
    return ends


class Outlet:
    """Reads what children write until the last of them has gone, so that a background job never stalls on it."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._fd, self.far_end = _pipe()
        self.sink: Callable[[bytes], None] | None = None
        os.set_blocking(self._fd, False)
        loop.when_readable(self._fd, lambda: self.drain(_CHUNK))

    def drain(self, most: int = _LARGEST_PIPE) -> None:
        """Take what is there now. The bound is for a writer that never stops."""
        while most > 0 and self._fd >= 0:
            try:
                data = os.read(self._fd, _CHUNK)
            except BlockingIOError:
                return
            if not data:
                self._loop.close(self._fd)
                self._fd = -1
            elif self.sink:
                self.sink(data)
            most -= len(data)


class Inlet:
    """Writes to a child as fast as it reads."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self.far_end, self._fd = _pipe()
        self._pending = bytearray()
        self._last = False
        os.set_blocking(self._fd, False)

    def write(self, data: bytes, *, last: bool = False) -> None:
        if self._fd >= 0:
            self._pending += data
            self._last = last
            self._loop.when_writable(self._fd, self._flush)

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.close(self._fd)
            self._fd = -1

    def _flush(self) -> None:
        try:
            del self._pending[: os.write(self._fd, self._pending)]
        except BlockingIOError:
            return
        except OSError:
            self.close()
            return
        if not self._pending:
            self._loop.when_writable(self._fd, None)
            if self._last:
                self.close()
