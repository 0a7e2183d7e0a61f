"""A user's Python test that takes `agent` is a scenario too: run for each variant and attempt, and recorded."""

import hashlib
import inspect
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic
import pytest

from pytest_termbench.agents.protocol import Agent
from pytest_termbench.formats.protocol import Example
from pytest_termbench.plugin.bench import Bench
from pytest_termbench.plugin.job import Job
from pytest_termbench.plugin.markers import adopt
from pytest_termbench.values.scenario import Mode, PackInfo, ScenarioInfo
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.trial import Trial
from pytest_termbench.workspace.protocol import Backend, Workspace
from pytest_termbench.workspace.spec import DebianRoot, NamedImage, WorkspaceSpec


class Marker(pydantic.BaseModel, frozen=True, extra="forbid", defer_build=True):
    """The arguments of `@pytest.mark.termbench`."""

    pack: str = "python"
    category: str = "general"
    mode: Mode = "multiround"
    packages: tuple[str, ...] = ()

    @classmethod
    def on(cls, node: pytest.Item) -> "Marker":
        given = {
            key: value for mark in reversed([*node.iter_markers("termbench")]) for key, value in mark.kwargs.items()
        }
        try:
            return cls(**given)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise pytest.UsageError(f"{node.nodeid}: termbench({first['loc'][0]}=...): {first['msg']}") from None

    def spec(self, settings: Settings) -> WorkspaceSpec:
        image = settings.conditions.image
        return WorkspaceSpec(image=NamedImage(image) if image else DebianRoot(self.packages))


@dataclass(frozen=True)
class EmptyStage:
    """The test itself seeds the workspace, sets the agent to work and judges."""

    workspace: Workspace

    def run(self) -> Any:
        raise TypeError("a Python test gets its evidence from agent.solve()")


@dataclass(frozen=True)
class PythonTask:
    scenario: ScenarioInfo
    pack: PackInfo
    source: tuple[Path, int]
    marker: Marker

    @contextmanager
    def stage(self, trial: Trial, agent: Agent, backend: Backend) -> Iterator[EmptyStage]:
        with closing(backend.start(agent.equip(self.marker.spec(trial.settings)))) as workspace:
            yield EmptyStage(workspace)

    def grade(self, evidence: Any) -> Any:
        raise TypeError("a Python test grades itself")

    def examples(self) -> Sequence[Example]:
        return ()


def parametrize(metafunc: pytest.Metafunc, bench: Bench) -> None:
    if len(repeats := bench.repeats) > 1:
        metafunc.parametrize("bench_job", range(len(repeats)), ids=[label for *_, label in repeats], indirect=True)


def adopt_python_test(item: pytest.Function, bench: Bench) -> None:
    repeats = bench.repeats
    index = item.callspec.params["bench_job"] if len(repeats) > 1 else 0
    assert isinstance(index, int)
    name = item.nodeid
    if len(repeats) > 1:
        # Our parameter is the last; the scenario's id is what the test would be called without it.
        own = item.callspec.id[: -len(repeats[index][2].encode("unicode_escape"))].removesuffix("-")
        name = name.removesuffix(f"[{item.callspec.id}]") + (f"[{own}]" if own else "")
    marker = Marker.on(item)
    scenario = ScenarioInfo(
        pack=marker.pack,
        id=name,
        title=(inspect.getdoc(item.function) or "").partition("\n")[0],
        category=marker.category,
        mode=marker.mode,
        digest=hashlib.sha256(inspect.getsource(item.function).encode()).hexdigest(),
    )
    task = PythonTask(scenario, PackInfo(name=marker.pack), (item.path, (item.location[1] or 0) + 1), marker)
    trial = Trial(scenario, *repeats[index][:2], bench.settings) if repeats else None
    adopt(item, Job(bench, task, trial))


def bare_workspace(item: pytest.Item, bench: Bench) -> closing[Workspace]:
    """For a test that takes `workspace` and no agent."""
    return closing(bench.backend.start(Marker.on(item).spec(bench.settings)))
