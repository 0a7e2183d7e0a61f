"""The fixtures. Scenarios ask for the `bench_` names, so a project's own `workspace` or `agent` does no harm."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_termbench.plugin.handles import AgentHandle, WorkspaceHandle
    from pytest_termbench.plugin.job import Job
    from pytest_termbench.values.evidence import Evidence


@pytest.fixture
def bench_job(request: pytest.FixtureRequest) -> Job | None:
    """The attempt that this test is; None for a test that uses no agent. For pytest-termbench's own use."""
    from pytest_termbench.plugin.job import JOB

    item: pytest.Item = request.node
    return item.stash.get(JOB, None)


@pytest.fixture
def bench_workspace(request: pytest.FixtureRequest, bench_job: Job | None) -> Iterator[WorkspaceHandle]:
    """A fresh Linux workspace: `write`, `copy`, `read`, `text` and `run`."""
    from pytest_termbench.plugin.handles import WorkspaceHandle
    from pytest_termbench.plugin.python_tests import bare_workspace
    from pytest_termbench.plugin.startup import wake

    if bench_job is None:
        with bare_workspace(request.node, wake(request.config)) as bare:
            yield WorkspaceHandle(bare, seed=0)
        return
    with bench_job.open_stage() as stage:
        yield WorkspaceHandle(bench_job.staged(stage), seed=bench_job.trial.seed)


@pytest.fixture
def bench_agent(bench_job: Job | None, bench_workspace: WorkspaceHandle) -> AgentHandle:
    """The model or agent under test: `agent.solve(prompt)` lets it work in the workspace."""
    from pytest_termbench.plugin.handles import AgentHandle

    if bench_job is None:
        pytest.fail("name `agent` among the test's arguments, so that it can be run for each variant", pytrace=False)
    return AgentHandle(bench_job)


@pytest.fixture
def bench_evidence(bench_job: Job, bench_workspace: WorkspaceHandle) -> Evidence:
    """The end state of a collected scenario, after the agent has worked and been stopped."""
    assert bench_job.progress.stage is not None
    evidence: Evidence = bench_job.progress.stage.run()
    bench_job.progress.evidence = evidence
    return evidence


@pytest.fixture
def workspace(bench_workspace: WorkspaceHandle) -> WorkspaceHandle:
    """Short for `bench_workspace`."""
    return bench_workspace


@pytest.fixture
def agent(bench_agent: AgentHandle) -> AgentHandle:
    """Short for `bench_agent`."""
    return bench_agent
