"""pytest's exit status, once the gate has had its say."""

from dataclasses import dataclass
from typing import ClassVar

import pytest

ExitCode = pytest.ExitCode

UNDECIDED = 3


@dataclass
class Tally:
    ORDINARY: ClassVar = (ExitCode.OK, ExitCode.TESTS_FAILED, ExitCode.NO_TESTS_COLLECTED)

    gate_code: int | None = None
    judged_by_gate: int = 0
    """Failed reports of attempts. These are all that a gate may forgive."""
    all_passed: bool = False
    whole_run: bool = False
    """The status speaks for results that this invocation did not produce: a resumed run's, or an empty shard's."""
    nothing_selected: bool = False
    internal_error: bool = False
    undelivered: bool = False
    """A result or a report could not be written or uploaded."""

    def exit_status(self, session: pytest.Session, gated: bool) -> int:
        status = session.exitstatus
        if self.internal_error:
            return ExitCode.INTERNAL_ERROR  # Under xdist, pytest may exit 0 after one.
        if gated and self.nothing_selected:
            return UNDECIDED
        if self.gate_code is not None and status in (*self.ORDINARY, ExitCode.INTERRUPTED):
            # pytest-cov, for one, gives its verdict by raising this count.
            others_failed = session.testsfailed > self.judged_by_gate
            status = ExitCode.TESTS_FAILED if others_failed else self.gate_code
        elif self.whole_run and status in (ExitCode.OK, ExitCode.NO_TESTS_COLLECTED):
            status = ExitCode.OK if self.all_passed else ExitCode.TESTS_FAILED
        if self.undelivered and (status == ExitCode.OK or (gated and self.gate_code is None)):
            return UNDECIDED
        return status
