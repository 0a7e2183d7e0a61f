"""The fixtures. Scenarios ask for the `bench_` names, so a project's own `workspace` or `agent` does no harm."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_termbench.plugin.handles import AgentHandle, WorkspaceHandle
    from pytest_termbench.running.attempt import AttemptRun
    from pytest_termbench.values.evidence import Evidence


@pytest.fixture
def bench_attempt(request: pytest.FixtureRequest) -> AttemptRun | None:
    """Give the attempt that this test is, or None if it uses no agent. For pytest-termbench's own use."""
    from pytest_termbench.plugin.worker import RUNNING

    item: pytest.Item = request.node
    return item.stash.get(RUNNING, None)


@pytest.fixture
def bench_workspace(request: pytest.FixtureRequest, bench_attempt: AttemptRun | None) -> Iterator[WorkspaceHandle]:
    """Start a fresh Linux workspace, with `write`, `copy`, `read`, `text`, `run`, `start_service` and `reach`."""
    from pytest_termbench.plugin.handles import WorkspaceHandle

    if bench_attempt is None:
        from pytest_termbench.plugin.python_tests import bare_workspace
        from pytest_termbench.plugin.startup import start
        from pytest_termbench.plugin.worker import JOB

        if JOB in request.node.stash:
            pytest.fail("with --bench-jobs, name `workspace` among the fixture's arguments", pytrace=False)
        with bare_workspace(request.node, start(request.config)) as bare:
            yield WorkspaceHandle(bare, seed=0)
        return
    try:
        yield WorkspaceHandle(bench_attempt.start(), seed=bench_attempt.trial.seed, attempt=bench_attempt)
    finally:
        bench_attempt.finish()


@pytest.fixture
def bench_agent(bench_attempt: AttemptRun | None, bench_workspace: WorkspaceHandle) -> AgentHandle:
    """Give the model or agent under test: `agent.solve(prompt)` lets it work in the workspace."""
    from pytest_termbench.plugin.handles import AgentHandle

    if bench_attempt is None:
        pytest.fail("name `agent` among the test's arguments, so that it can be run for each variant", pytrace=False)
    return AgentHandle(bench_attempt, bench_workspace)


@pytest.fixture
def bench_evidence(bench_attempt: AttemptRun, bench_workspace: WorkspaceHandle) -> Evidence:
    """Let the agent work on a collected scenario, and give the end state. For pytest-termbench's own use."""
    return bench_attempt.work()


@pytest.fixture
def bench_job(request: pytest.FixtureRequest, bench_attempt: AttemptRun | None) -> None:
    """Wait for the job that makes a collected scenario's attempt, or else make it. For pytest-termbench's own use."""
    from pytest_termbench.plugin.worker import JOBS

    if bench_attempt is None:
        request.config.stash[JOBS].wait(request.node)
    else:
        request.getfixturevalue("bench_evidence")


@pytest.fixture
def workspace(bench_workspace: WorkspaceHandle) -> WorkspaceHandle:
    """Give `bench_workspace` by its short name."""
    return bench_workspace


@pytest.fixture
def agent(bench_agent: AgentHandle) -> AgentHandle:
    """Give `bench_agent` by its short name."""
    return bench_agent
