"""The running score, woven into pytest's own progress output."""

import math
import time

import pytest

from pytest_termbench.reporting.progress import RunningScore

_SECONDS_BETWEEN_LINES = 2.0


class Ticker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._shown_at = -math.inf
        self.stale = False
        """A result has come in since the score was last shown."""

    def show(self, score: RunningScore) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if not self.stale or not isinstance(terminal, pytest.TerminalReporter):
            return
        if terminal.showfspath and not terminal.showlongtestinfo:
            # Each scenario has a line already.
            terminal.write(f"  {score.line()}", cyan=True, flush=True)
            terminal.currentfspath = None
        elif time.monotonic() - self._shown_at < _SECONDS_BETWEEN_LINES:
            return
        elif terminal.showlongtestinfo:
            terminal.write_line(score.line(), cyan=True)
        else:
            terminal.write(f"  {score.line()}\n", cyan=True, flush=True)
        self.stale, self._shown_at = False, time.monotonic()
