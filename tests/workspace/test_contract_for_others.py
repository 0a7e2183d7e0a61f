"""The contract suite as another package uses it."""

import contextlib
import threading

from pytest_termbench.testing.helpers import echo, serving

SUITE = """
import pytest
from pytest_termbench import AttemptError
from pytest_termbench.testing import WorkspaceContract
from pytest_termbench.workspace.registry import create_backend

class Flawed:
    '''Has no tunnels, no watching and no choice of spec, and loses standard error.'''

    def __init__(self):
        self.local = create_backend("local", print)

    def start(self, spec):
        if spec != type(spec)():
            raise AttemptError("unsupported", "one size only")
        workspace = self.local.start(spec)
        shell = workspace.shell
        workspace.shell = lambda command, timeout: shell(f"exec 2>&-; {command}", timeout=timeout)
        workspace.tunnel, workspace.start_watching = self.refuse, None
        return workspace

    def refuse(self, port):
        raise AttemptError("unsupported", "no tunnels")

class TestFlawed(WorkspaceContract):
    @pytest.fixture
    def backend(self):
        backend = Flawed()
        yield backend
        backend.local.close()
"""


def test_one_fixture_runs_it_refusals_skip_and_a_flaw_explains_itself(local, pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(SUITE)
    chosen = "streams_are_bytes or promised_tools or a_single_file or server_that_has_gone or caps_hold"
    chosen += " or held_full or outlasts_time_outs or seen_whole"
    result = pytester.runpytest_subprocess("-Werror", "--strict-markers", "-rs", "-k", chosen)
    result.assert_outcomes(passed=2, failed=1, skipped=6)
    result.stdout.fnmatch_lines(["E * At index 1 diff: b'' != b'no newline'"])
    reasons = ["no tunnels", "one size only", "Flawed*`user: root`*", "Flawed*`services`*", "no start_watching*"]
    result.stdout.fnmatch_lines_random([f"SKIPPED*refuses this: *{reason}" for reason in reasons])


def test_a_test_that_is_skipped_or_fails_leaves_no_server_running():
    earlier = set(threading.enumerate())

    with contextlib.suppress(ZeroDivisionError), serving(echo):
        (thread,) = (each for each in set(threading.enumerate()) - earlier if "serve_forever" in each.name)
        raise ZeroDivisionError

    thread.join(10)
    assert not thread.is_alive()
