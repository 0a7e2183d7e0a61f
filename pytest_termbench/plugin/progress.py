"""Our lines among pytest's own progress output."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pytest

_SECONDS_BETWEEN_SCORES = 2.0
_TICK = 0.5
_WRITING_SECONDS = 0.2
"""How long pytest may be writing after it has told us that it will."""
_SECONDS_BETWEEN_LOGGED_LINES = 10.0
# Make room below the cursor, write there without wrapping, and go back. The second erases from the cursor down.
_BELOW_THE_CURSOR = "\x1bD\x1bM\x1b7\r\n\x1b[?7l{}\x1b[K\x1b[?7h\x1b8"
_ERASE = "\x1b[J"


class Progress:
    """`line` says how the run stands."""

    def __init__(self, config: pytest.Config, line: Callable[[], str]) -> None:
        self._config, self._line = config, line
        self._stderr: int | None = None
        self._score_shown_at = self._written_at = -math.inf
        self._live_line, self._is_below_the_cursor = "", False
        self._lock = threading.RLock()
        self.line_is_open = False
        """While a test runs, pytest has not ended its own line."""
        self.has_news = False

    def open(self) -> None:
        """Keep hold of the real stderr, which pytest captures while an image is being built."""
        self._stderr = os.dup(2)

    def close(self) -> None:
        with self._lock:
            if self._stderr is not None:
                os.close(self._stderr)
                self._stderr = None

    def say(self, line: str) -> None:
        with self._lock:
            self.make_way()
            was_open, self.line_is_open = self.line_is_open, False
            self._write("\n" * was_open + f"termbench: {line}\n")

    def make_way(self) -> None:
        """Take away the line that is drawn below the cursor, as something is about to be written."""
        with self._lock:
            self._written_at = time.monotonic()
            if self._is_below_the_cursor:
                self._is_below_the_cursor = False
                self._write(_ERASE)

    def draw(self) -> None:
        """Draw the jobs' line below the cursor, if there is one and this is a terminal."""
        with self._lock:
            if self._live_line:
                self._is_below_the_cursor = True
                self._write(_BELOW_THE_CURSOR.format(self._live_line))

    def show_score(self) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if not self.has_news or not isinstance(terminal, pytest.TerminalReporter):
            return
        if terminal.showfspath and not terminal.showlongtestinfo:
            # Each scenario has a line already.
            terminal.write(f"  {self._line()}", cyan=True, flush=True)
            terminal.currentfspath = None
        elif time.monotonic() - self._score_shown_at < _SECONDS_BETWEEN_SCORES:
            return
        elif terminal.showlongtestinfo:
            terminal.write_line(self._line(), cyan=True)
        else:
            terminal.write(f"  {self._line()}\n", cyan=True, flush=True)
        self.has_news, self._score_shown_at = False, time.monotonic()

    @contextmanager
    def showing_jobs(self, jobs_are_at_work: Callable[[], bool]) -> Iterator[None]:
        """Show how the jobs stand: in place on a terminal, and now and then in a log."""
        in_place = os.isatty(self._stderr or 2) and os.environ.get("TERM") != "dumb"
        over, shown, due = threading.Event(), "", time.monotonic() + _SECONDS_BETWEEN_SCORES

        def show() -> None:
            nonlocal shown, due
            while not over.wait(_TICK):
                line, now = self._line() if jobs_are_at_work() else "", time.monotonic()
                with self._lock:
                    self._live_line = line if in_place else ""
                    if now - self._written_at > _WRITING_SECONDS:
                        self.draw()
                    if line and line != shown and now >= due and not in_place:
                        shown, due = line, now + _SECONDS_BETWEEN_LOGGED_LINES
                        self.say(line)

        thread = threading.Thread(target=show, name="termbench-progress", daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self._live_line = ""
            self.make_way()

    def _write(self, text: str) -> None:
        with suppress(OSError):  # The terminal may have hung up.
            os.write(self._stderr or 2, text.encode())
