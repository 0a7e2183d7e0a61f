"""A command's time and peak memory, sampled cheaply enough to leave it the two cores. Linux only."""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.measuring import environment

_MB = 1e6
_TICK_SECONDS = 0.1
_SHARE_OF_A_CORE = 0.02
_HIGH_WATER_MARK = re.compile(r"^VmHWM:\s*(\d+) kB", re.MULTILINE)


@dataclass
class Cost:
    """Memory is in MB. A page that processes share is divided among them (PSS), except in `own`."""

    seconds: float = 0.0
    own: float = 0.0
    """The command's own peak resident set, as the kernel keeps it."""
    descendants: float = 0.0
    tree: float = 0.0


def sampled(command: list[str], folder: Path, *, env: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end. One that fails has measured nothing."""
    cost, next_walk = Cost(), 0.0
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen(
            command, cwd=folder, env=environment() | dict(env or {}), stdout=log, stderr=subprocess.STDOUT
        )
        while process.poll() is None:
            if found := _HIGH_WATER_MARK.search(Path(f"/proc/{process.pid}/status").read_text()):
                cost.own = int(found[1]) * 1024 / _MB
            if time.perf_counter() >= next_walk:
                # The kernel goes through every page for this, so the more processes there are, the less often we ask.
                before = time.thread_time()
                descendants = sum(map(_proportional, process.children(recursive=True)))
                cost.descendants = max(cost.descendants, descendants)
                cost.tree = max(cost.tree, descendants + _proportional(process))
                next_walk = time.perf_counter() + (time.thread_time() - before) / _SHARE_OF_A_CORE
            time.sleep(_TICK_SECONDS)
        cost.seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} exited {process.returncode}:\n{log.read()[-3000:]}")
    return cost


def _proportional(process: psutil.Process) -> float:
    with contextlib.suppress(psutil.NoSuchProcess):
        try:
            return float(process.memory_full_info().pss / _MB)
        except psutil.AccessDenied:  # Its resident set, which anyone may read, is never the smaller.
            return float(process.memory_info().rss / _MB)
    return 0.0
