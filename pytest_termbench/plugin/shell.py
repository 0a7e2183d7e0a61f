"""`--bench-shell`: a prompt in the workspace of an attempt that failed."""

from contextlib import ExitStack

import pytest

from pytest_termbench.workspace.interactive import interact
from pytest_termbench.workspace.protocol import Workspace


def open_shell(config: pytest.Config, workspace: Workspace, report: pytest.TestReport) -> None:
    with ExitStack() as restore:
        if capture := config.pluginmanager.get_plugin("capturemanager"):
            capture.suspend_global_capture(in_=True)
            restore.callback(capture.suspend_global_capture)
            restore.callback(capture.resume_global_capture)
        print(f"\n\n{report.longreprtext}\n")
        interact(workspace)
