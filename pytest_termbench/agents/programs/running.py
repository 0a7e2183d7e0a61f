"""Running a program: its clock, and its output as it comes."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from shlex import quote

from pytest_termbench.agents.programs.job import Job, Launch
from pytest_termbench.agents.relay.ledger import Ledger
from pytest_termbench.values.errors import TermbenchError, WorkspaceDestroyedError
from pytest_termbench.values.evidence import CommandResult

LONGEST_WAIT = 6 * 3600.0
"""The most that queueing and outages can add to an attempt."""

_TICK = 0.1
_GRACE = 10.0
_LONGEST_LINE = 16 * 1024 * 1024
_LONGEST_LOG = 64 * 1024 * 1024
_TAIL = 64 * 1024
# The program and its descendants, but for those that listen on TCP. A daemon has left that tree, so it lives on too,
# which `stop_agent` cannot promise.
_END = """\
listening=$(cat /proc/net/tcp /proc/net/tcp6 | while read -r _ _ _ state _ _ _ _ _ inode _; do
  [ "$state" != 0A ] || echo "socket:[$inode]"
done)
end() {{
  kill -STOP "$1"
  for status in $(grep -l "^PPid:.$1\\$" /proc/[0-9]*/status); do status=${{status%/*}}; end "${{status##*/}}"; done
  if [ "$1" != "$pid" ] && ls -l "/proc/$1/fd" | grep -qF "${{listening:-socket:none}}"; then kill -CONT "$1"
  else kill -KILL "$1"; fi
}}
read -r pid < {pid_file} && [ "$pid" -gt 1 ] && end "$pid"
"""


class Output:
    """Cuts the streams into lines, so that neither a secret nor a character is split."""

    def __init__(
        self, redact: Callable[[str], str], log: Callable[[str], None], on_line: Callable[[str], None] | None
    ) -> None:
        self.tails = {"stdout": "", "stderr": ""}
        self._redact, self._log, self._on_line = redact, log, on_line
        self._partial = {"stdout": bytearray(), "stderr": bytearray()}
        self._logged = 0

    def feed(self, stream: str, data: bytes) -> None:
        partial = self._partial[stream]
        partial += data
        if b"\n" in data or len(partial) > _LONGEST_LINE:
            self._pass_on(stream, partial.rfind(b"\n") + 1 or len(partial))

    def flush(self) -> None:
        for stream, partial in self._partial.items():
            if partial:
                self._pass_on(stream, len(partial))

    def _pass_on(self, stream: str, size: int) -> None:
        text = self._redact(self._partial[stream][:size].decode(errors="replace"))
        del self._partial[stream][:size]
        self.tails[stream] = (self.tails[stream] + text)[-_TAIL:]
        if self._logged <= _LONGEST_LOG:
            self._logged += len(text)
            self._log(text if self._logged <= _LONGEST_LOG else "[the log is full; the rest is left out]\n")
        if stream == "stdout" and self._on_line:
            for line in text.split("\n"):
                self._on_line(line)


@dataclass
class _Watch:
    """Ends the program when its time is up or the run has stopped. A workspace's own limit cannot be paused."""

    job: Job
    ledger: Ledger | None
    time_up: threading.Event
    pid_file: str
    expired: bool = False

    def keep(self, over: threading.Event) -> None:
        started, ledger = time.monotonic(), self.ledger
        while not (self.expired or (ledger and ledger.stopped)):
            if over.wait(_TICK):
                return
            spent = time.monotonic() - started - (ledger.waited if ledger else 0)
            self.expired = spent >= self.job.seconds or self.time_up.is_set()
        with suppress(TermbenchError):  # The blocked `run` meets the same fault, and reports it.
            while True:
                self.job.site.run(_END.format(pid_file=self.pid_file), timeout=_GRACE)
                if over.wait(2.0):
                    return
                self.job.site.stop_agent(keep_services=True)


def run_program(
    job: Job, launch: Launch, output: Output, ledger: Ledger | None, time_up: threading.Event
) -> CommandResult | None:
    """How the program ended, or None if the workspace did not outlive it."""
    watch, over = _Watch(job, ledger, time_up, quote(f"{job.scratch}/pid")), threading.Event()
    watcher = threading.Thread(target=watch.keep, args=(over,), daemon=True)
    watcher.start()
    try:
        result = job.site.run(
            f"echo $$ > {watch.pid_file}; {launch.command}",
            timeout=job.seconds + LONGEST_WAIT,
            env=launch.env,
            stdin=job.prompt.encode(errors="replace"),
            on_output=output.feed,
        )
    except WorkspaceDestroyedError:
        return None
    finally:
        over.set()
        watcher.join()
        output.flush()
    return replace(result, exit_code=None, timed_out=True) if watch.expired else result
